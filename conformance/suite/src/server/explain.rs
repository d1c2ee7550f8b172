//! A deviation in words: what was asked, what was due, and what came.

use lockstep_model::frame::Framing;
use lockstep_model::request::{Request, interpret};

use super::mistakes;
use super::play::{Deviation, Playback, unanswered_requests};
use super::print::Printer;
use super::script::{Action, Expectation, FIRST_CONNECTION, Step};
use crate::namespace::Namespace;
use crate::run::{Failure, Shown, Turn};
use crate::target::Event;
use crate::text::describe;

/// Describes `deviation`, which is one of `playback`'s.
pub fn explain(
    playback: &Playback<'_>,
    deviation: &Deviation,
    namespace: &Namespace,
    is_brief: bool,
) -> Failure {
    let (played, event) = (&playback.played[..=deviation.index], &deviation.event);
    let expectations = played[deviation.index].1.action.expectations();
    let request = unanswered_requests(played).into_iter().next();
    let subject = match playback.probes_from {
        Some(start) if deviation.index >= start => {
            "the check that the connection is still in step".to_owned()
        }
        _ => subject(request.as_deref()),
    };
    let mut failure = Failure::new(summary(&expectations, event, &subject));
    failure.line = played.iter().map(|(_, step)| step.line).rfind(|line| *line > 0).unwrap_or(0);
    failure.is_hang = event.is_timeout();
    if is_brief {
        return failure;
    }
    let mut printer = Printer::new(namespace);
    let before = &played[..deviation.index + usize::from(expectations.is_empty())];
    failure.exchange = exchange(before, &mut printer);
    let request = request.map(|payload| printer.request(&payload));
    if let Some(request) =
        request.filter(|it| failure.exchange.last().is_none_or(|last| last.1 != *it))
    {
        failure = failure.detail("request", request);
    }
    let failure = compare(failure, &expectations, event, namespace);
    let failure =
        other_branches(played, namespace).fold(failure, |it, other| it.detail("or", other));
    // In a long script, which reply is the first to go wrong may depend on timing.
    match event {
        _ if playback.played.len() > 200 => failure,
        Event::Reply(payload) => failure.answering(describe(payload, namespace)),
        Event::Closed => failure.answering("a close".to_owned()),
        _ => failure,
    }
}

/// What else would have passed, at each `either` that the last of `played` stands in a branch of.
fn other_branches(played: &[(&str, &Step)], namespace: &Namespace) -> impl Iterator<Item = String> {
    fn holds(steps: &[Step], wanted: &Step) -> bool {
        steps.iter().any(|step| match &step.action {
            _ if std::ptr::eq(step, wanted) => true,
            Action::Either(branches) => branches.iter().any(|branch| holds(branch, wanted)),
            _ => false,
        })
    }
    let (mut others, last) = (Vec::new(), played[played.len() - 1].1);
    for (index, (_, step)) in played.iter().enumerate() {
        if let Action::Either(branches) = &step.action
            && branches.iter().any(|branch| holds(branch, last))
        {
            let request =
                subject(unanswered_requests(&played[..=index]).first().map(Vec::as_slice));
            for branch in branches.iter().filter(|branch| !holds(branch, last)) {
                let due = expected(branch[0].action.expectations()[0], namespace).text;
                others.push(format!("already in answer to {request}: {due}"));
            }
        }
    }
    others.into_iter()
}

/// Adds what was due, what came, and where they part.
pub fn compare(
    failure: Failure,
    due: &[&Expectation],
    event: &Event,
    namespace: &Namespace,
) -> Failure {
    let failure =
        due.iter().fold(failure, |failure, due| failure.expected(expected(due, namespace)));
    let failure = failure.actual(actual(event, namespace));
    match (due, event) {
        ([Expectation::Reply(due), ..], Event::Reply(came)) => {
            let mistake = mistakes::of_reply(due, came);
            Failure { mistake, ..failure }.parting("differs", [due, came], namespace)
        }
        _ => failure,
    }
}

/// What a request is called: its command, if it has one.
pub fn subject(payload: Option<&[u8]>) -> String {
    match payload.map(interpret) {
        Some(Request::Command { command, .. }) => format!("`{}`", command.name()),
        Some(_) => "an invalid request".to_owned(),
        None => "the last bytes sent".to_owned(),
    }
}

/// What went wrong, in one line.
pub fn summary(expectations: &[&Expectation], event: &Event, subject: &str) -> String {
    let wants_reply = expectations
        .iter()
        .any(|expectation| matches!(expectation, Expectation::Reply(_) | Expectation::Refused));
    match event {
        Event::Reply(_) if wants_reply => format!("wrong reply to {subject}"),
        Event::Reply(_) => format!("a reply to {subject}, where none is due"),
        Event::Closed if wants_reply => {
            format!("the connection closed, with no reply to {subject}")
        }
        Event::Closed => "the connection closed".to_owned(),
        Event::Silence if wants_reply => format!("no reply to {subject} in time"),
        Event::Silence => "the connection stayed open".to_owned(),
        Event::Stalled(_) | Event::Truncated(_) => {
            format!("only part of a frame in reply to {subject}")
        }
        Event::Garbage(_) => format!("the reply to {subject} is not a frame of this protocol"),
        Event::NotReading => "the target stopped reading".to_owned(),
        Event::Unreachable(_) => "the target takes no new connection".to_owned(),
        Event::Withheld(breach) => breach.left_out(),
    }
}

fn exchange(played: &[(&str, &Step)], printer: &mut Printer<'_>) -> Vec<Turn> {
    let (mut current, mut turns) = (FIRST_CONNECTION, Vec::new());
    for &(connection, Step { action, .. }) in played {
        if !matches!(action, Action::On(_) | Action::Either(_)) {
            turns.extend(
                (std::mem::replace(&mut current, connection) != connection)
                    .then_some(Err(connection)),
            );
            turns.push(Ok(action));
        }
    }
    Turn::last_of(&turns, |turn| {
        turn.map_or_else(|it| Turn::remark(format!("on {it}")), |it| printer.turn(it))
    })
}

fn bytes(payload: &[u8], namespace: &Namespace) -> Shown {
    if payload.is_empty() { "an empty frame".into() } else { Shown::bytes(payload, namespace) }
}

/// An expectation in words.
pub fn expected(expectation: &Expectation, namespace: &Namespace) -> Shown {
    match expectation {
        Expectation::Reply(payload) => bytes(payload, namespace),
        Expectation::Closed => "the connection closes".into(),
        Expectation::Refused => "the connection closes, with or without `bad request`".into(),
        Expectation::Quiet => "nothing yet".into(),
    }
}

/// An event in words.
pub fn actual(event: &Event, namespace: &Namespace) -> Shown {
    let partial = |start: &[u8], ending: &str| {
        let claim = Framing::V1
            .claimed_length(start)
            .map(|it| format!("the start of a frame of {it} bytes"));
        let claim = claim.as_deref().unwrap_or("part of a header");
        bytes(start, namespace).after(&format!("{claim}, then {ending}:"))
    };
    match event {
        Event::Reply(payload) => bytes(payload, namespace),
        Event::Closed => "the connection closed".into(),
        Event::Silence => "nothing, until the timeout".into(),
        Event::Stalled(start) => partial(start, "nothing until the timeout"),
        Event::Truncated(start) => partial(start, "a close"),
        Event::Garbage(start) => {
            bytes(start, namespace).after("bytes with no possible length field:")
        }
        Event::NotReading => "the request could not be sent before the timeout".into(),
        Event::Unreachable(cause) => cause.into(),
        Event::Withheld(_) => "nothing was sent".into(),
    }
}
