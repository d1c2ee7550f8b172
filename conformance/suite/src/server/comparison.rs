//! The same script on two servers, reply against reply.

use std::time::Instant;

use super::explain::{actual, expected, explain};
use super::play::{Deviation, Rules};
use super::script::{Script, Step};
use super::supervisor::{Supervisor, Trial};
use super::v2;
use crate::namespace::Namespace;
use crate::run::{Attempt, Fact, Failure, Outcome, Role, Verdict};
use crate::target::Event;
use crate::target::guard::Breach;

pub const SIDES: [&str; 2] = ["A", "B"];

/// One server runs the whole script and is cleaned up before the other starts, so they may share a store.
pub fn compare(
    servers: [&mut Supervisor; 2],
    script: &Script,
    attempt: Attempt,
) -> Result<Outcome, Breach> {
    let Script { namespace, steps, written } = script;
    servers.iter().try_for_each(|server| server.rehearse(script))?;
    let probes = servers.each_ref().map(|server| server.probe.clone());
    let time = attempt.deadline.saturating_duration_since(Instant::now());
    let mut trial = |side: usize| {
        let rules =
            Rules { timeout: attempt.timeout, deadline: Instant::now() + time, play_on: true };
        servers[side].trial(steps, &probes[side], written, rules)
    };
    let trials = [trial(0)?, trial(1)?];
    let verdict = match first_to_part(&trials) {
        Some(side) => difference(&trials, side, namespace).into(),
        None if trials.iter().any(|trial| trial.playback.is_unfinished) => Verdict::CutShort,
        None => branches_taken(&trials, namespace),
    };
    Ok(Outcome(verdict, trials[0].playback.operations.min(trials[1].playback.operations)))
}

/// How many deviations, from the first, the two have in common.
fn shared_deviations([a, b]: &[Trial<'_>; 2]) -> usize {
    let is_same = |(left, right): &(&Deviation, &Deviation)| {
        let is_unreachable = |it: &Deviation| matches!(it.event, Event::Unreachable(_));
        left == right || left.index == right.index && is_unreachable(left) && is_unreachable(right)
    };
    a.playback.deviations.iter().zip(&b.playback.deviations).take_while(is_same).count()
}

/// The side that first did something wrong that the other did not.
fn first_to_part(trials: &[Trial<'_>; 2]) -> Option<usize> {
    let shared = shared_deviations(trials);
    let place = |side: usize| {
        let other = &trials[1 - side].playback;
        // Past the point where the other ran out of time there is nothing to compare with.
        trials[side].playback.deviations.get(shared).map(|deviation| deviation.index).filter(
            |index| !(other.is_unfinished || other.is_refused) || *index < other.played.len(),
        )
    };
    let fell_over_alone =
        |side: &usize| trials[*side].aftermath.is_bad() && !trials[1 - side].aftermath.is_bad();
    (0..2)
        .filter(|side| place(*side).is_some())
        .min_by_key(|side| place(*side))
        .or_else(|| (0..2).find(fell_over_alone))
}

fn branches_taken(trials: &[Trial<'_>; 2], namespace: &Namespace) -> Verdict {
    let [a, b] = trials.each_ref().map(|trial| &trial.playback);
    if a.is_refused != b.is_refused {
        return Verdict::Allowed(format!(
            "{}: {}",
            SIDES[usize::from(b.is_refused)],
            v2::REFUSED_BY_2X
        ));
    }
    let did =
        |step: &Step| step.action.expectations().first().map(|it| expected(it, namespace).text);
    let parting = a.played.iter().zip(&b.played).find(|(left, right)| left.1.line != right.1.line);
    parting.map_or(Verdict::Passed, |(left, right)| {
        let [left, right] = [left, right].map(|(_, step)| did(step).unwrap_or_default());
        Verdict::Allowed(format!("A: {left}; B: {right}"))
    })
}

fn difference(trials: &[Trial<'_>; 2], side: usize, namespace: &Namespace) -> Failure {
    let (trial, shared) = (&trials[side], shared_deviations(trials));
    let (own_name, other_name) = (SIDES[side], SIDES[1 - side]);
    let Some(own) = trial.playback.deviations.get(shared) else {
        let is_hang = trial.event().is_some_and(Event::is_timeout);
        let failure = Failure::new(format!("{own_name} failed right after this case"));
        return trial.aftermath.added_to(Failure { is_hang, ..failure });
    };
    let mut failure = trial.aftermath.added_to(explain(&trial.playback, own, namespace, false));
    let other = trials[1 - side].playback.deviations.get(shared).filter(|it| it.index == own.index);
    let agreeing = if other.is_some() { "neither" } else { other_name };
    failure.summary = format!("{own_name}: {}; {agreeing} agrees with the model", failure.summary);
    for (role, label) in [(Role::Expected, "model"), (Role::Actual, own_name)] {
        failure
            .details
            .iter_mut()
            .filter(|fact| fact.1 == role)
            .take(1)
            .for_each(|it| it.0 = label);
    }
    let others = other.map_or("as the model".into(), |other| actual(&other.event, namespace));
    failure.details.push(Fact(other_name, Role::Remark, others));
    match (&own.event, other.map(|other| &other.event)) {
        (Event::Reply(own), Some(Event::Reply(others))) => {
            failure.parting("between", [own, others], namespace)
        }
        _ => failure,
    }
}
