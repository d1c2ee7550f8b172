//! Plays the selected cases of any suite. The work is fixed by the seed, and not by the clock.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, Outcome, Verdict};
use super::failure::Failure;
use super::inquiry::Inquiry;
use super::reduce::Reduction;
use super::scoring::Run;
use super::suite::{Attempt, Kind, Plan, Suite, shortened, situations_up_to};
use crate::console::show_progress;
use crate::interrupt;

/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 6;
/// The least time that a failure is shrunk for, as a share of `--shrink-time`, once that is used up.
const SHRINK_RESERVE: u32 = 10;
/// A case that still fails when it avoids so many new situations is listed by its name instead.
const MAX_LESSONS: usize = 8;

/// Plays the cases that `run` wants, and records each in it.
pub fn run_cases<S: Suite>(suite: &mut S, plan: &Plan<S>, run: &mut Run) -> Result<()> {
    let (shrink_time, inquiry) = (run.options.shrink_time, Inquiry::default());
    let mut runner = Runner { shrink_time, hangs: 0, inquiry, suite, run };
    for group in plan.0.chunk_by(|(_, left), (_, right)| left.is_search() == right.is_search()) {
        if group[0].1.is_search() {
            runner.suite.before_search(runner.run);
        }
        runner.play_group(group)?;
    }
    runner.inquiry.name_causes(runner.suite, runner.run);
    Ok(())
}

struct Runner<'r, S: Suite> {
    suite: &'r mut S,
    run: &'r mut Run,
    inquiry: Inquiry<'r, S>,
    /// How many cases have run into a timeout that was not expected.
    hangs: u32,
    /// What is left of it.
    shrink_time: Duration,
}

/// A case under way.
struct Progress<'p, S: Suite> {
    case: &'p Case,
    kind: &'p Kind<S>,
    is_over: bool,
    /// How many of its rounds have passed.
    rounds: usize,
    operations: u64,
    elapsed: Duration,
    /// The first of its failures that an avoided situation has explained.
    excused: Option<Failure>,
    lessons: usize,
}

impl<'r, S: Suite> Runner<'r, S> {
    /// Plays every round of these cases. A soak then goes on with new ones until its time is up.
    fn play_group(&mut self, group: &'r [(Case, Kind<S>)]) -> Result<()> {
        let wanted = group.iter().filter(|(case, _)| self.run.wants(case));
        let mut all = Vec::from_iter(wanted.map(|(case, kind)| Progress {
            case,
            kind,
            is_over: false,
            rounds: 0,
            operations: 0,
            elapsed: Duration::ZERO,
            excused: None,
            lessons: 0,
        }));
        let soak = self.run.options.duration.filter(|_| group[0].1.is_search());
        let (started, limit) = (Instant::now(), soak.or(self.run.options.time_limit));
        let is_late = || limit.is_some_and(|limit| started.elapsed() >= limit);
        for lap in (0..).take_while(|lap| *lap == 0 || soak.is_some() && !is_late()) {
            let mut turns = Vec::new();
            for (index, Progress { kind, .. }) in all.iter().enumerate().filter(|it| !it.1.is_over)
            {
                let rounds = lap * kind.rounds()..(lap + 1) * kind.rounds();
                turns.extend(rounds.map(|round| (index, round)));
            }
            if turns.is_empty() || self.run.is_stopped() {
                break;
            }
            for turns in turns.chunks(self.suite.lanes()) {
                let is_due = |(index, _): &(usize, usize)| {
                    let is_limited =
                        soak.is_none() && matches!(all[*index].kind, Kind::Generated(_));
                    !(all[*index].is_over || (lap > 0 || is_limited) && is_late())
                };
                let turns = Vec::from_iter(turns.iter().copied().filter(is_due));
                self.take_turns(&mut all, &turns, soak.is_some())?;
            }
        }
        for progress in all.iter_mut().filter(|progress| !progress.is_over) {
            let missing = progress.kind.rounds().saturating_sub(progress.rounds);
            if missing == 0 {
                self.conclude(progress, Verdict::Passed);
            } else if !self.run.is_stopped() {
                let name = &progress.case.name;
                let reason =
                    format!("not finished: --time-limit left {name} {missing} histories short");
                self.conclude(progress, Verdict::Unknown(reason));
            }
        }
        Ok(())
    }

    /// Plays these rounds of these cases: side by side if the suite can, and else one by one.
    fn take_turns(
        &mut self,
        all: &mut [Progress<'r, S>],
        turns: &[(usize, usize)],
        is_soak: bool,
    ) -> Result<()> {
        let (mut passed, started) = (Vec::new(), Instant::now());
        if turns.len() > 1 && !self.run.is_stopped() {
            let script = |&(index, round): &(usize, usize)| self.script(all[index].kind, round);
            let scripts = turns.iter().map(script).collect::<Result<Vec<_>>>()?;
            passed = self.suite.pass_together(&scripts, self.attempt(0));
        }
        let (share, mut passed) =
            (started.elapsed() / turns.len().max(1) as u32, passed.into_iter());
        for &(index, round) in turns {
            let (progress, started, passed) = (&mut all[index], Instant::now(), passed.next());
            if progress.is_over || self.run.is_stopped() {
                continue;
            }
            let Outcome(verdict, operations) = match passed.flatten() {
                Some(operations) => Outcome(Verdict::Passed, operations),
                None => self.play(progress, round)?,
            };
            progress.operations += operations;
            progress.elapsed += share + started.elapsed();
            let is_passed = match verdict {
                Verdict::Allowed(_) => progress.kind.is_search(),
                _ => matches!(verdict, Verdict::Passed),
            };
            if is_passed && self.run.loss().is_none() {
                progress.rounds += 1;
                self.inquiry.note_pass(progress.case, progress.kind, round);
                if !is_soak && progress.rounds == progress.kind.rounds() {
                    self.conclude(progress, Verdict::Passed);
                }
            // A soak may be ended by hand, and what it had checked by then stands.
            } else if !interrupt::requested() || !matches!(verdict, Verdict::CutShort) {
                self.conclude(progress, verdict);
            }
            if let Some(reason) = self.suite.hopeless().filter(|_| !interrupt::requested()) {
                self.run.stop(reason);
            }
        }
        let histories: usize = all.iter().map(|progress| progress.rounds).sum();
        show_progress(&format!("{} cases done, {histories} scripts", self.run.report.cases.len()));
        Ok(())
    }

    fn script(&self, kind: &Kind<S>, round: usize) -> Result<Option<S::Script>> {
        kind.script(self.suite, self.run.seed, round, &self.inquiry.avoided)
    }

    fn attempt(&self, round: usize) -> Attempt {
        let seed = self.run.seed.wrapping_add(round as u64);
        Attempt { seed, ..Attempt::new(S::timeout(&self.run.options)) }
    }

    /// Plays a round, and plays it again whenever an accepted fault turns out to be in its way.
    fn play(&mut self, progress: &mut Progress<'r, S>, round: usize) -> Result<Outcome> {
        let Progress { case, kind, .. } = *progress;
        loop {
            let (script, mut attempt) = (self.script(kind, round)?, self.attempt(round));
            if self.hangs > 0 || self.run.known.expects_hang(case) {
                attempt.timeout = shortened(attempt.timeout, S::SHORT_TIMEOUT);
            }
            let (mut failure, operations) = match self.play_once(kind, script.as_ref(), attempt) {
                // Ctrl-C may have reached the target too.
                Outcome(Verdict::Failed(_), operations) if interrupt::requested() => {
                    return Ok(Outcome(Verdict::CutShort, operations));
                }
                Outcome(Verdict::Failed(it), done) if self.run.loss().is_none() => (*it, done),
                outcome => return Ok(outcome),
            };
            if let Some(script) = &script {
                failure.situations = situations_up_to::<S>(script, failure.line);
            }
            if let (Kind::Vector(vector), line @ 1..) = (kind, failure.line) {
                failure.location = Some(format!("{}:{line}", vector.file));
            }
            if !kind.is_search() {
                failure.situations.insert(case.requirement.name.clone(), 0);
                return Ok(Outcome(failure.into(), operations));
            }
            if let Some(failure) = self.search_on(progress, round, failure) {
                return Ok(Outcome(failure.into(), operations));
            }
        }
    }

    fn play_once(
        &mut self,
        kind: &Kind<S>,
        script: Option<&S::Script>,
        attempt: Attempt,
    ) -> Outcome {
        match (kind, script) {
            (Kind::Race(race), _) => (race.play)(self.suite, attempt, &self.inquiry.avoided),
            (Kind::Program(program), _) => program(self.suite, attempt),
            (_, Some(script)) => self.suite.play(script, attempt),
            (_, None) => Outcome(Verdict::left_out(), 0),
        }
    }

    /// Gives the failure of a history or a race as its case reports it, or else avoids its cause.
    fn search_on(
        &mut self,
        progress: &mut Progress<'r, S>,
        round: usize,
        mut failure: Failure,
    ) -> Option<Failure> {
        let Progress { case, kind, .. } = *progress;
        let is_updating = self.run.options.update_known_failures;
        if self.inquiry.avoid_known(self.suite, self.run, kind, &mut failure) {
            progress.excused =
                progress.excused.take().or(failure.excuse.is_some().then_some(failure));
            return None;
        }
        if !is_updating && self.run.known.accepts(case, &failure).is_some() {
            return Some(failure);
        }
        if let Kind::Generated(generator) = kind {
            let (started, reserve) =
                (Instant::now(), self.run.options.shrink_time / SHRINK_RESERVE);
            let deadline = started + (self.shrink_time / 2).max(reserve);
            let (suite, run, avoided) = (&mut *self.suite, &*self.run, &self.inquiry.avoided);
            failure =
                Reduction { suite, run, case, generator, round, avoided, deadline }.report(failure);
            self.shrink_time = self.shrink_time.saturating_sub(started.elapsed());
        }
        failure.avoided = self.inquiry.avoid_suspect(self.suite, self.run, &failure);
        if !is_updating || failure.avoided.is_none() || progress.lessons == MAX_LESSONS {
            return Some(Failure { avoided: None, ..failure });
        }
        progress.lessons += 1;
        let excuse = Some(failure.summary.clone());
        progress.excused.get_or_insert_with(|| Failure { excuse, ..failure.clone() });
        self.run.learn(case, failure);
        None
    }

    fn conclude(&mut self, progress: &mut Progress<'r, S>, verdict: Verdict) {
        let verdict = match (verdict, progress.excused.take()) {
            (Verdict::Passed | Verdict::Skipped(_), Some(excused)) => excused.into(),
            (verdict, _) => verdict,
        };
        if let Verdict::Failed(failure) = &verdict {
            let is_new = self.run.known.accepts(progress.case, failure).is_none();
            self.hangs += u32::from(failure.is_hang && is_new);
        }
        progress.is_over = true;
        self.run.record(progress.case, Outcome(verdict, progress.operations), progress.elapsed);
        if self.hangs >= MAX_HANGS && !self.run.options.update_known_failures {
            self.run.stop(format!(
                "the target timed out in {MAX_HANGS} cases; --skip or --known-failures gets past them"
            ));
        }
    }
}
