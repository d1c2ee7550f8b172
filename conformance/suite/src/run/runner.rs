//! Plays the selected cases of any suite, within the run's budgets.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, Outcome, Verdict};
use super::failure::Failure;
use super::reduce::Reduction;
use super::scoring::Run;
use super::suite::{Attempt, Kind, Plan, Suite, shortened};
use crate::console::show_progress;

/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 6;
/// The least time that a failure is shrunk for, as a share of `--shrink-time`, once that is used up.
const SHRINK_RESERVE: u32 = 10;

/// Plays the cases that `run` wants, and records each in it.
pub fn run_cases<S: Suite>(suite: &mut S, plan: &Plan<S>, run: &mut Run) -> Result<()> {
    let mut runner = Runner { shrink_time: run.options.shrink_time, hangs: 0, suite, run };
    for group in plan.0.chunk_by(|(_, left), (_, right)| is_search(left) && is_search(right)) {
        if is_search(&group[0].1) {
            runner.suite.before_search(runner.run);
        }
        runner.take_turns(group)?;
    }
    Ok(())
}

/// Whether playing it again may find more.
fn is_search<S: Suite>(kind: &Kind<S>) -> bool {
    matches!(kind, Kind::Generated(_) | Kind::Race(_))
}

struct Runner<'r, S> {
    suite: &'r mut S,
    run: &'r mut Run,
    /// How many cases have run into a timeout that was not expected.
    hangs: u32,
    /// What is left of it.
    shrink_time: Duration,
}

/// A case that has no verdict yet.
struct Progress<'p, S: Suite> {
    case: &'p Case,
    kind: &'p Kind<S>,
    round: usize,
    operations: u64,
    elapsed: Duration,
}

impl<S: Suite> Progress<'_, S> {
    /// How many rounds it must have, and how many it usually has.
    fn rounds(&self) -> [usize; 2] {
        if let Kind::Generated(it) = self.kind { [it.fewest_rounds, it.rounds] } else { [1, 1] }
    }

    /// The case that has done least goes next, so that a slow target still gets all the cheap
    /// histories. Counting time instead of operations would make the order differ between runs.
    fn effort(&self) -> (usize, u64) {
        let Kind::Generated(generator) = self.kind else { return (self.round, u64::MAX) };
        let trips = self.operations / generator.operations_a_trip;
        (self.round / generator.rounds, trips + self.round as u64)
    }
}

impl<S: Suite> Runner<'_, S> {
    /// Gives the cases of `group` a round at a time, until each has failed or had its share.
    fn take_turns(&mut self, group: &[(Case, Kind<S>)]) -> Result<()> {
        let mut open = Vec::from_iter(group.iter().filter(|(case, _)| self.run.wants(case)).map(
            |(case, kind)| Progress {
                case,
                kind,
                round: 0,
                operations: 0,
                elapsed: Duration::ZERO,
            },
        ));
        let soak = self.run.options.duration.filter(|_| is_search(&group[0].1));
        let mut end = Instant::now() + soak.unwrap_or(self.run.options.time_limit);
        while !self.run.is_stopped() {
            let started = Instant::now();
            let has_more = |(_, progress): &(usize, &Progress<'_, S>)| {
                let [fewest, usual] = progress.rounds().map(|rounds| progress.round < rounds);
                fewest || started < end && (usual || soak.is_some())
            };
            let next = open.iter().enumerate().filter(has_more).min_by_key(|(_, it)| it.effort());
            let Some((index, _)) = next else { break };
            let progress = &mut open[index];
            let Outcome(verdict, operations) = self.play(progress, end)?;
            (progress.round, progress.operations) =
                (progress.round + 1, progress.operations + operations);
            progress.elapsed += started.elapsed();
            let goes_on = match progress.kind {
                Kind::Generated(_) => {
                    matches!(verdict, Verdict::Passed | Verdict::Allowed(_) | Verdict::CutShort)
                }
                // A soak may be ended by hand, and what it had checked by then stands.
                Kind::Race(_) if progress.round > 1 => {
                    matches!(verdict, Verdict::Passed | Verdict::CutShort)
                }
                _ => soak.is_some() && matches!(verdict, Verdict::Passed),
            };
            if goes_on && self.run.loss().is_none() {
                let all: u64 = open.iter().map(|progress| progress.operations).sum();
                let left = end.saturating_duration_since(started).as_secs();
                show_progress(&format!("{all} generated operations, {left} s left"));
            } else {
                let found = Instant::now();
                self.conclude(open.remove(index), verdict);
                end += found.elapsed();
            }
            self.suite.hopeless().into_iter().for_each(|reason| self.run.stop(reason));
        }
        let [done, usual] = open.iter().fold([0, 0], |[done, usual], progress| {
            [done + progress.round, usual + progress.rounds()[1]]
        });
        if done < usual && soak.is_none() && !self.run.is_stopped() {
            self.run.report.notes.push(format!(
                "time allowed {done} of the usual {usual} generated histories; --time-limit gives them longer"
            ));
        }
        open.into_iter()
            .filter(|it| it.round > 0)
            .for_each(|it| self.conclude(it, Verdict::Passed));
        Ok(())
    }

    /// Plays the next round of a case. One that is not among its first may be cut short at `end`.
    fn play(&mut self, progress: &Progress<'_, S>, end: Instant) -> Result<Outcome> {
        let Progress { case, kind, round, .. } = *progress;
        let (seed, is_live) = (self.run.seed, self.suite.is_live());
        let mut attempt = Attempt::new(S::timeout(&self.run.options));
        attempt.seed = seed.wrapping_add(round as u64);
        if self.hangs > 0 || self.run.is_known_failure(case) {
            attempt.timeout = shortened(attempt.timeout, S::SHORT_TIMEOUT);
        }
        let script = match kind {
            Kind::Race(program) | Kind::Program(program) => {
                return Ok(program(self.suite, attempt));
            }
            Kind::Vector(vector) if vector.is_disposable && is_live => None,
            Kind::Vector(vector) => Some(S::read(vector)?),
            Kind::Generated(generator) => {
                attempt.deadline =
                    if round < generator.fewest_rounds { attempt.deadline } else { end };
                (generator.draw)(seed, round, is_live).map(|history| self.suite.script(&history))
            }
        };
        Ok(script.map_or(Outcome(Verdict::left_out(), 0), |it| self.suite.play(&it, attempt)))
    }

    fn conclude(&mut self, progress: Progress<'_, S>, verdict: Verdict) {
        let started = Instant::now();
        let verdict = match verdict {
            Verdict::Failed(failure) if self.run.loss().is_none() => {
                self.follow_up(&progress, *failure).into()
            }
            other => other,
        };
        let time = progress.elapsed + started.elapsed();
        self.run.record(progress.case, Outcome(verdict, progress.operations), time);
        if self.hangs >= MAX_HANGS && !self.run.options.update_known_failures {
            self.run.stop(format!(
                "the target timed out in {MAX_HANGS} cases; --skip or --known-failures gets past them"
            ));
        }
    }

    /// Gives a vector's failure its place, and makes a history's small.
    fn follow_up(&mut self, progress: &Progress<'_, S>, failure: Failure) -> Failure {
        let is_new = !self.run.is_known_failure(progress.case);
        self.hangs += u32::from(failure.is_hang && is_new);
        match progress.kind {
            Kind::Vector(vector) if failure.line > 0 => {
                Failure { location: Some(format!("{}:{}", vector.file, failure.line)), ..failure }
            }
            Kind::Generated(generator) if is_new => {
                let (started, round) = (Instant::now(), progress.round - 1);
                let reserve = self.run.options.shrink_time / SHRINK_RESERVE;
                let deadline = started + (self.shrink_time / 2).max(reserve);
                let (suite, run, case) = (&mut *self.suite, &*self.run, progress.case);
                let failure =
                    Reduction { suite, run, case, generator, round, deadline }.report(failure);
                self.shrink_time = self.shrink_time.saturating_sub(started.elapsed());
                failure
            }
            _ => failure,
        }
    }
}
