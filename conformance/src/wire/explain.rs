//! A deviation in words: what was asked, what was due, and what came.

use lockstep_model::request::{Request, interpret};
use lockstep_wire::frame;

use super::play::{Deviation, Outcome};
use super::script::{Action, Event, Expectation, FIRST_CONNECTION, Step};
use super::spell::Speller;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::text::{abbreviate, describe};

const EXCHANGE_STEPS: usize = 16;
/// Longer lines of a report lose their middle.
pub const LINE_CHARACTERS: usize = 180;
/// How many bytes are shown on each side of the first difference between long replies.
const CONTEXT_BYTES: usize = 20;

/// Describes `deviation`, which is one of `outcome`'s.
pub fn explain(outcome: &Outcome<'_>, deviation: &Deviation, namespace: &Namespace) -> Failure {
    let played = &outcome.played[..=deviation.index];
    let expectations = played[deviation.index].1.action.expectations();
    let request = unanswered_request(played);
    let is_probe = outcome.probes_from.is_some_and(|start| deviation.index >= start);
    let subject = if is_probe {
        "the check that the connection is still in step".to_owned()
    } else {
        subject(request.as_deref())
    };

    let mut failure = Failure::new(summary(&expectations, &deviation.event, &subject));
    let mut speller = Speller::new(namespace);
    failure.exchange =
        exchange(&played[..deviation.index + usize::from(expectations.is_empty())], &mut speller);
    let request = request.map(|payload| abbreviate(&speller.request(&payload), LINE_CHARACTERS));
    if let Some(request) = request.filter(|request| failure.exchange.last() != Some(request)) {
        failure.detail("request", request);
    }
    compare(&expectations, &deviation.event, namespace, &mut failure);
    failure
}

/// Adds to `failure` what was due, what came, and where they part.
pub fn compare(
    expectations: &[&Expectation],
    event: &Event,
    namespace: &Namespace,
    failure: &mut Failure,
) {
    for (index, expectation) in expectations.iter().enumerate() {
        failure
            .detail(if index == 0 { "expected" } else { "or" }, expected(expectation, namespace));
    }
    failure.detail("actual", actual(event, namespace));
    if let ([Expectation::Reply(due), ..], Event::Reply(came)) = (expectations, event) {
        failure.detail("differs", first_difference(due, came, namespace));
    }
}

/// The payload of the earliest request on the last step's connection that had no reply before that step.
pub fn unanswered_request(played: &[(&str, &Step)]) -> Option<Vec<u8>> {
    unanswered_requests(played).into_iter().next()
}

/// That request, and those that were sent after it.
pub fn unanswered_requests(played: &[(&str, &Step)]) -> Vec<Vec<u8>> {
    let Some(((connection, last), earlier)) = played.split_last() else { return Vec::new() };
    let (mut stream, mut answered) = (Vec::new(), 0);
    for (_, step) in earlier.iter().filter(|(name, _)| name == connection) {
        step.action.append_sent(&mut stream);
        answered += usize::from(matches!(step.action, Action::Expect(Expectation::Reply(_))));
        if step.action.ends_connection() {
            (stream, answered) = (Vec::new(), 0);
        }
    }
    last.action.append_sent(&mut stream);
    let mut rest = &stream[..];
    std::iter::from_fn(|| frame::take(&mut rest, usize::MAX).ok()?)
        .filter(|payload| *payload != frame::PING)
        .skip(answered)
        .map(<[u8]>::to_vec)
        .collect()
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

fn exchange(played: &[(&str, &Step)], speller: &mut Speller<'_>) -> Vec<String> {
    let shown = &played[played.len().saturating_sub(EXCHANGE_STEPS)..];
    let mut lines = Vec::new();
    if shown.len() < played.len() {
        lines.push(format!("({} earlier steps)", played.len() - shown.len()));
    }
    let mut current = FIRST_CONNECTION;
    for (connection, step) in
        shown.iter().filter(|(_, step)| !matches!(step.action, Action::On(_) | Action::Either(_)))
    {
        if std::mem::replace(&mut current, connection) != *connection {
            lines.push(format!("on {connection}"));
        }
        let indent = if matches!(step.action, Action::Expect(_)) { "  " } else { "" };
        lines.push(format!("{indent}{}", abbreviate(&speller.line(&step.action), LINE_CHARACTERS)));
    }
    lines
}

fn bytes(payload: &[u8], namespace: &Namespace) -> String {
    if payload.is_empty() {
        "an empty frame".to_owned()
    } else {
        abbreviate(&describe(payload, namespace), LINE_CHARACTERS)
    }
}

/// An expectation in words.
pub fn expected(expectation: &Expectation, namespace: &Namespace) -> String {
    match expectation {
        Expectation::Reply(payload) => bytes(payload, namespace),
        Expectation::Closed => "the connection closes".to_owned(),
        Expectation::Refused => "the connection closes, with or without `bad request`".to_owned(),
        Expectation::Quiet => "nothing yet".to_owned(),
    }
}

/// An event in words.
pub fn actual(event: &Event, namespace: &Namespace) -> String {
    let partial = |start: &[u8], ending: &str| {
        let claim = frame::claimed_length(start).map_or("part of a header".to_owned(), |length| {
            format!("the start of a frame of {length} bytes")
        });
        format!("{claim}, then {ending}: {}", bytes(start, namespace))
    };
    match event {
        Event::Reply(payload) => bytes(payload, namespace),
        Event::Closed => "the connection closed".to_owned(),
        Event::Silence => "nothing, until the timeout".to_owned(),
        Event::Stalled(start) => partial(start, "nothing until the timeout"),
        Event::Truncated(start) => partial(start, "a close"),
        Event::Garbage(start) => {
            format!("bytes with no possible length field: {}", bytes(start, namespace))
        }
        Event::NotReading => "the request could not be sent before the timeout".to_owned(),
        Event::Unreachable(cause) => cause.clone(),
        Event::Withheld(_) => "nothing was sent".to_owned(),
    }
}

/// Where two payloads part, with their surroundings if they are long.
pub fn first_difference(due: &[u8], came: &[u8], namespace: &Namespace) -> String {
    let offset = due.iter().zip(came).take_while(|(left, right)| left == right).count();
    let is_long = due.len().max(came.len()) > 3 * CONTEXT_BYTES;
    let around = |payload: &[u8]| {
        let window = if is_long {
            offset.saturating_sub(CONTEXT_BYTES)..offset + CONTEXT_BYTES
        } else {
            offset..offset + 1
        };
        match &payload[window.start..window.end.min(payload.len())] {
            [] => "the end".to_owned(),
            shown => format!("`{}`", describe(shown, namespace)),
        }
    };
    let lengths = if due.len() == came.len() {
        String::new()
    } else {
        format!(" ({} bytes against {})", due.len(), came.len())
    };
    format!("from byte {offset}{lengths}: {} against {}", around(due), around(came))
}
