//! `lockstep diff`: the same scripts on two servers, reply against reply.

use std::time::Instant;

use anyhow::{Result, anyhow};
use lockstep_wire::Framing;

use super::check::{CheckOptions, LEFT_OUT, prepare};
use super::explain::{actual, expected, explain, first_difference};
use super::generated::lower::Lowered;
use super::generated::search::{self, Finding, Judge, Purpose};
use super::play::{Deviation, Rules};
use super::script::{Event, Step};
use super::session::{Session, Trial};
use super::v2;
use crate::namespace::Namespace;
use crate::report::{Failure, Report};
use crate::source::CaseText;
use crate::suite::{CaseInfo, Run, Verdict};
use crate::target::Target;
use crate::target::guard::Breach;

const SIDES: [&str; 2] = ["A", "B"];

/// Every case of `diff`, given its vectors.
pub fn catalogue(options: &CheckOptions, vectors: &[CaseText]) -> Vec<CaseInfo> {
    vectors
        .iter()
        .map(CaseInfo::from)
        .chain(search::catalogue().filter(|_| options.vectors.is_empty()))
        .collect()
}

/// Compares two targets. A case fails where they differ in a way that its requirement does not allow.
pub fn diff(targets: [&mut Target; 2], options: &CheckOptions) -> Result<Report> {
    let vectors = options.load_vectors()?;
    let [a, b] = targets.each_ref().map(|target| target.spec().to_string());
    let command: Vec<String> = ["lockstep", "diff", &a, &b]
        .map(str::to_owned)
        .into_iter()
        .chain(options.rerun_words())
        .collect();
    let mut run = Run::start(
        command.clone(),
        format!("A = {a}, B = {b}"),
        &options.suite,
        catalogue(options, &vectors),
    )?;
    let [first, second] = targets;
    let mut pair =
        Pair { sessions: [greeted(first, options)?, greeted(second, options)?], command, options };
    pair.sessions.iter().for_each(|session| run.watch(session.target().guard()));
    for case in &vectors {
        let (info, started) = (CaseInfo::from(case), Instant::now());
        if run.wants(&info) {
            let (verdict, operations) = pair.run_vector(case, run.is_known_failure(&info))?;
            run.record(&info, verdict, operations, started.elapsed());
            pair.hopeless().into_iter().for_each(|reason| run.stop(reason));
        }
    }
    if options.vectors.is_empty() {
        search::search(&mut run, &mut pair, &options.search);
    }
    pair.sessions.into_iter().for_each(|session| session.close_into(&mut run));
    run.finish()
}

fn greeted<'t>(target: &'t mut Target, options: &CheckOptions) -> Result<Session<'t>> {
    let mut session = Session::open(target, &options.session)?;
    session.greet().map_err(|failure| {
        anyhow!("{}: {}; `lockstep check` shows more", session.target().spec(), failure.summary)
    })?;
    Ok(session)
}

struct Pair<'p> {
    sessions: [Session<'p>; 2],
    command: Vec<String>,
    options: &'p CheckOptions,
}

enum Comparison {
    Same,
    /// They took different branches of an `either`.
    Allowed(String),
    Differs(Box<Finding>),
}

impl Pair<'_> {
    fn run_vector(&mut self, case: &CaseText, expects_failure: bool) -> Result<(Verdict, u64)> {
        let Some(prepared) = prepare(case, self.is_live())? else {
            return Ok((Verdict::Skipped(LEFT_OUT.to_owned()), 0));
        };
        let purpose = if expects_failure { Purpose::Confirm } else { Purpose::Search(None) };
        let (operations, comparison) =
            match self.compare(&prepared.steps, &prepared.written, &prepared.namespace, purpose) {
                Ok(compared) => compared,
                Err(breach) => return Ok((Verdict::Skipped(breach.left_out()), 0)),
            };
        let verdict = match comparison {
            Comparison::Same => Verdict::Passed,
            Comparison::Allowed(how) => Verdict::Allowed(how),
            Comparison::Differs(finding) => Verdict::Failed(Box::new(Failure {
                location: Some(format!("{}:{}", case.file, finding.culprit.min(last_line(case)))),
                ..finding.failure
            })),
        };
        Ok((verdict, operations))
    }

    /// One target runs the whole script and is cleaned up before the other starts, so they may share a store.
    fn compare(
        &mut self,
        steps: &[Step],
        written: &[Vec<u8>],
        namespace: &Namespace,
        purpose: Purpose,
    ) -> Result<(u64, Comparison), Breach> {
        self.sessions.iter().try_for_each(|session| session.rehearse(steps))?;
        let probes = self.sessions.each_ref().map(Session::probe);
        let mut trial = |side: usize| {
            let session = &mut self.sessions[side];
            let rules = Rules { play_on: true, ..session.rules_for(purpose) };
            session.trial(steps, &probes[side], written, rules)
        };
        let trials = [trial(0)?, trial(1)?];
        let operations = trials[0].outcome.operations.min(trials[1].outcome.operations);
        let Some(side) = first_to_part(&trials) else {
            return Ok((operations, branches_taken(&trials, namespace)));
        };
        if let (Purpose::Search(_), Some(event)) = (purpose, trials[side].event()) {
            self.sessions[side].note_failure(event);
        }
        Ok((operations, Comparison::Differs(Box::new(difference(&trials, side, namespace)))))
    }
}

fn last_line(case: &CaseText) -> usize {
    case.steps.last().map_or(case.line, |line| line.number)
}

/// How many deviations, from the first, the two have in common.
fn shared_deviations([a, b]: &[Trial<'_>; 2]) -> usize {
    let is_same = |(left, right): &(&Deviation, &Deviation)| {
        left == right
            || (left.index == right.index
                && matches!(
                    (&left.event, &right.event),
                    (Event::Unreachable(_), Event::Unreachable(_))
                ))
    };
    a.outcome.deviations.iter().zip(&b.outcome.deviations).take_while(is_same).count()
}

/// The side that first did something wrong that the other did not.
fn first_to_part(trials: &[Trial<'_>; 2]) -> Option<usize> {
    let shared = shared_deviations(trials);
    let place = |side: usize| {
        let other = &trials[1 - side].outcome;
        // Past the point where the other ran out of time there is nothing to compare with.
        trials[side].outcome.deviations.get(shared).map(|deviation| deviation.index).filter(
            |index| !(other.is_unfinished || other.is_refused) || *index < other.played.len(),
        )
    };
    let fell_over_alone =
        |side: &usize| trials[*side].aftermath.is_some() && trials[1 - side].aftermath.is_none();
    (0..2)
        .filter(|side| place(*side).is_some())
        .min_by_key(|side| place(*side))
        .or_else(|| (0..2).find(fell_over_alone))
}

fn branches_taken([a, b]: &[Trial<'_>; 2], namespace: &Namespace) -> Comparison {
    if a.outcome.is_refused != b.outcome.is_refused {
        return Comparison::Allowed(format!(
            "{}: {}",
            SIDES[usize::from(b.outcome.is_refused)],
            v2::REFUSED
        ));
    }
    let parting = a
        .outcome
        .played
        .iter()
        .zip(&b.outcome.played)
        .find(|(left, right)| left.1.line != right.1.line);
    let did = |step: &Step| {
        step.action
            .expectations()
            .first()
            .map(|expectation| expected(expectation, namespace))
            .unwrap_or_default()
    };
    parting.map_or(Comparison::Same, |(left, right)| {
        Comparison::Allowed(format!("A: {}; B: {}", did(left.1), did(right.1)))
    })
}

fn difference(trials: &[Trial<'_>; 2], side: usize, namespace: &Namespace) -> Finding {
    let (trial, shared) = (&trials[side], shared_deviations(trials));
    let Some(deviation) = trial.outcome.deviations.get(shared) else {
        let summary = format!("{} failed right after this case", SIDES[side]);
        return Finding {
            kind: summary.clone(),
            is_hang: trial.event().is_some_and(Event::is_timeout),
            culprit: usize::MAX,
            failure: Failure { log: trial.log.clone(), ..Failure::new(summary) },
        };
    };
    let mut failure =
        Failure { log: trial.log.clone(), ..explain(&trial.outcome, deviation, namespace) };
    let step = trial.outcome.played[deviation.index].1;
    let other = trials[1 - side]
        .outcome
        .deviations
        .get(shared)
        .filter(|other| other.index == deviation.index);
    let standing = if other.is_some() {
        "neither agrees with the model".to_owned()
    } else {
        format!("{} agrees with the model", SIDES[1 - side])
    };
    failure.summary = format!("{}: {}; {standing}", SIDES[side], failure.summary);
    for (label, _) in &mut failure.details {
        match label.as_str() {
            "expected" => *label = "model".to_owned(),
            "actual" => *label = SIDES[side].to_owned(),
            _ => {}
        }
    }
    failure.detail(
        SIDES[1 - side],
        other.map_or("as the model".to_owned(), |other| actual(&other.event, namespace)),
    );
    if let (Event::Reply(own), Some(Event::Reply(others))) =
        (&deviation.event, other.map(|other| &other.event))
    {
        failure.detail("between", first_difference(own, others, namespace));
    }
    // The type of what came instead tells a lost value from a mangled string from a misprinted float.
    let tag =
        if let Event::Reply(payload) = &deviation.event { payload.first().copied() } else { None };
    failure.cause = Some(format!("{} {tag:?}", failure.summary));
    Finding {
        kind: failure.summary.clone(),
        is_hang: deviation.event.is_timeout(),
        culprit: if step.line == 0 { usize::MAX } else { step.line },
        failure,
    }
}

impl Judge for Pair<'_> {
    fn attempt(
        &mut self,
        lowered: &Lowered,
        namespace: &Namespace,
        purpose: Purpose,
    ) -> Result<(u64, Option<Finding>), Breach> {
        let (operations, comparison) =
            self.compare(&lowered.steps, &lowered.written, namespace, purpose)?;
        Ok((
            operations,
            if let Comparison::Differs(finding) = comparison { Some(*finding) } else { None },
        ))
    }

    fn framing(&self) -> Framing {
        self.options.session.framing
    }

    fn is_live(&self) -> bool {
        self.sessions.iter().any(Session::is_live)
    }

    fn hopeless(&self) -> Option<String> {
        self.sessions.iter().zip(SIDES).find_map(|(session, side)| {
            Some(format!("{side}: {}", self.options.hopeless(session)?))
        })
    }

    fn replay_command(&self, file: String) -> Vec<String> {
        self.command.iter().cloned().chain(["--vectors".to_owned(), file]).collect()
    }
}
