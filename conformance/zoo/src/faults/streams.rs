//! Faults in framing, pipelines, refusals and the ends of connections.

use std::mem;

use lockstep_model::commands::Command::Get;
use lockstep_model::commands::{NULL, TRUE};
use lockstep_wire::frame::{self, HEADER_BYTES, PING};
use lockstep_wire::{Command, Decoder};

use super::{Fault, contains, damage, sequential};
use crate::session::Event::{Closed, Flush, Frame, Opened, Read, Refused};
use crate::session::Hook::{Event, Step};

pub(super) const FAULTS: &[Fault] = &[
    sequential(
        "header-after-frame-dropped",
        "part of a header that follows a whole frame in one read is dropped",
        Event(|session, event| {
            if matches!(event, Frame(_)) && session.input.len() - session.consumed < HEADER_BYTES {
                session.input.truncate(session.consumed);
            }
        }),
    ),
    sequential(
        "lone-last-byte-lost",
        "a frame whose last byte comes alone is parsed without it",
        Event(|session, event| {
            if matches!(event, Read(1))
                && frame::claimed_length(&session.input) == Some(session.input.len())
            {
                session.input.pop();
                session.input.push(0);
            }
        }),
    ),
    sequential(
        "split-ping-refused",
        "a ping is recognised only if it comes in one read",
        Event(|session, event| {
            if matches!(event, Read(..8)) && session.input.get(HEADER_BYTES..) == Some(PING) {
                session.input[HEADER_BYTES] = b'?';
            }
        }),
    ),
    sequential(
        "ping-ends-the-read",
        "frames behind a ping wait for the next read",
        Event(|session, event| {
            session.is_paused |= matches!(event, Frame(payload) if payload == PING);
        }),
    ),
    sequential(
        "ping-inside-request",
        "a request that holds the string \"ping\" is taken for one",
        Event(|_, event| {
            if let Frame(payload) = event
                && contains(payload, b"s:4:\"ping\";")
            {
                *payload = PING.into();
            }
        }),
    ),
    sequential(
        "full-read-buffer-stalls",
        "a frame of exactly 8192 bytes waits for more",
        Event(|session, event| {
            session.is_paused |= matches!(event, Read(_))
                && session.input.len() == 8192
                && frame::claimed_length(&session.input) == Some(8192);
        }),
    ),
    sequential(
        "frame-limit-8-mib",
        "frames over 8 MiB close the connection",
        Event(|session, event| {
            session.is_closing |=
                matches!(event, Read(_)) && frame::claimed_length(&session.input) > Some(8 << 20);
        }),
    ),
    sequential(
        "256-frames-a-read",
        "after 256 frames of one read, the rest wait for the next",
        Event(|session, event| {
            session.is_paused |= matches!(event, Frame(_)) && session.replies.len() == 255;
        }),
    ),
    sequential(
        "small-replies-overtake",
        "replies over 32 KiB are sent after the small ones of their batch",
        Event(|session, event| {
            if matches!(event, Flush) {
                session.replies.sort_by_key(|reply| reply.len() > 32 << 10);
            }
        }),
    ),
    sequential(
        "second-large-reply-damaged",
        "two replies over 64 KiB in one batch share a buffer",
        Event(|session, event| {
            let mut large = session.replies.iter_mut().filter(|reply| reply.len() > 64 << 10);
            if matches!(event, Flush)
                && let Some(second) = large.nth(1)
            {
                damage(second);
            }
        }),
    ),
    sequential(
        "gets-in-a-batch-merged",
        "a get reuses the answer to an earlier one in its batch, across a write",
        Step(|step| {
            if step.session.replies.is_empty() {
                step.session.memo.clear();
            }
            if *step.command == Get {
                step.reply = step
                    .session
                    .memo
                    .entry(step.key.into())
                    .or_insert(mem::take(&mut step.reply))
                    .clone();
            }
        }),
    ),
    sequential(
        "closes-after-10000-frames",
        "a connection is closed after 10,000 frames",
        Event(|session, event| {
            session.is_closing |= matches!(event, Flush) && session.frames >= 10_000;
        }),
    ),
    sequential(
        "refusal-drops-earlier-replies",
        "a refusal discards the unsent replies before it",
        Event(|session, event| {
            if matches!(event, Refused) {
                session.replies.drain(..session.replies.len().saturating_sub(1));
            }
        }),
    ),
    sequential(
        "runs-past-a-refusal",
        "a set behind a refused frame is applied, unanswered",
        Event(|session, event| {
            if matches!(event, Refused)
                && let Ok(Some(next)) =
                    frame::take(&mut &session.input[session.consumed..], usize::MAX)
                && let Some((key, value)) = as_set(next)
            {
                session.shared.lock().put(&key, value);
            }
        }),
    ),
    sequential(
        "refusal-undoes-last-set",
        "a refusal deletes the key that its connection last set",
        Event(|session, event| match event {
            Frame(payload) => {
                if let Some(set) = as_set(payload) {
                    session.memo = [set].into();
                }
            }
            Refused => {
                session.memo.keys().for_each(|key| session.shared.lock().put(key, NULL.into()))
            }
            _ => {}
        }),
    ),
    sequential(
        "cut-off-set-applied",
        "a set that lacks only its last byte is applied at the disconnect",
        Event(|session, event| {
            if matches!(event, Closed)
                && let Some(payload) = session.input.get(HEADER_BYTES..)
                && frame::claimed_length(&session.input) == Some(session.input.len() + 1)
                && let Some((key, value)) = as_set(&[payload, b"}"].concat())
            {
                session.shared.lock().put(&key, value);
            }
        }),
    ),
    sequential(
        "half-frame-inherited",
        "a new connection gets the half frame that a closed one left",
        Event(|session, event| match event {
            Closed if !session.is_closing && !session.input.is_empty() => {
                session.shared.lock().memo = mem::take(&mut session.input);
            }
            Opened => session.input = mem::take(&mut session.shared.lock().memo),
            _ => {}
        }),
    ),
    sequential(
        "add-ends-with-connection",
        "a key that a connection's last request added goes when it closes",
        Event(|session, event| match event {
            Frame(payload) => {
                let request = Decoder::default().decode(payload).ok();
                let added = request.filter(|request| matches!(request.command, Command::Add(_)));
                session.memo =
                    added.map(|request| (request.key.into(), TRUE.into())).into_iter().collect();
            }
            Closed => {
                session.memo.keys().for_each(|key| session.shared.lock().put(key, NULL.into()))
            }
            _ => {}
        }),
    ),
];

fn as_set(payload: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let request = Decoder::default().decode(payload).ok()?;
    let Command::Set(value) = request.command else { return None };
    Some((request.key.into(), value.into()))
}
