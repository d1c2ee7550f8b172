//! Faults in framing, pipelines, refusals and the ends of connections.

use std::mem;

use lockstep_model::commands::Command::{Add, Get, Set};
use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::frame::Framing::V1;
use lockstep_model::frame::{HEADER_BYTES, PING};
use lockstep_model::request::{Request, interpret};

use super::{Fault, contains, damage, sequential};
use crate::connection::Event::{Closed, Flush, Frame, Opened, Read, Refused};
use crate::connection::Hook::{Event, Step};

pub(super) const FAULTS: &[Fault] = &[
    sequential(
        "header-after-frame-dropped",
        "part of a header that follows a whole frame in one read is dropped",
        Event(|connection, event| {
            if matches!(event, Frame(_))
                && connection.input.len() - connection.consumed < HEADER_BYTES
            {
                connection.input.truncate(connection.consumed);
            }
        }),
    ),
    sequential(
        "lone-last-byte-lost",
        "a frame whose last byte comes alone is parsed without it",
        Event(|connection, event| {
            if matches!(event, Read(1))
                && V1.claimed_length(&connection.input) == Some(connection.input.len())
            {
                connection.input.pop();
                connection.input.push(0);
            }
        }),
    ),
    sequential(
        "split-ping-refused",
        "a ping is recognised only if it comes in one read",
        Event(|connection, event| {
            if matches!(event, Read(..8)) && connection.input.get(HEADER_BYTES..) == Some(PING) {
                connection.input[HEADER_BYTES] = b'?';
            }
        }),
    ),
    sequential(
        "ping-ends-the-read",
        "frames behind a ping wait for the next read",
        Event(|connection, event| {
            connection.is_paused |= matches!(event, Frame(payload) if payload == PING);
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
        Event(|connection, event| {
            connection.is_paused |= matches!(event, Read(_))
                && connection.input.len() == 8192
                && V1.claimed_length(&connection.input) == Some(8192);
        }),
    ),
    sequential(
        "frame-limit-8-mib",
        "frames over 8 MiB close the connection",
        Event(|connection, event| {
            connection.is_closing |=
                matches!(event, Read(_)) && V1.claimed_length(&connection.input) > Some(8 << 20);
        }),
    ),
    sequential(
        "256-frames-a-read",
        "after 256 frames of one read, the rest wait for the next",
        Event(|connection, event| {
            connection.is_paused |= matches!(event, Frame(_)) && connection.replies.len() == 255;
        }),
    ),
    sequential(
        "small-replies-overtake",
        "replies over 32 KiB are sent after the small ones of their batch",
        Event(|connection, event| {
            if matches!(event, Flush) {
                connection.replies.sort_by_key(|reply| reply.len() > 32 << 10);
            }
        }),
    ),
    sequential(
        "second-large-reply-damaged",
        "two replies over 64 KiB in one batch share a buffer",
        Event(|connection, event| {
            let mut large = connection.replies.iter_mut().filter(|reply| reply.len() > 64 << 10);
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
            if step.connection.replies.is_empty() {
                step.connection.memo.clear();
            }
            if *step.command == Get {
                step.reply = step
                    .connection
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
        Event(|connection, event| {
            connection.is_closing |= matches!(event, Flush) && connection.frames >= 10_000;
        }),
    ),
    sequential(
        "refusal-drops-earlier-replies",
        "a refusal discards the unsent replies before it",
        Event(|connection, event| {
            if matches!(event, Refused) {
                connection.replies.drain(..connection.replies.len().saturating_sub(1));
            }
        }),
    ),
    sequential(
        "runs-past-a-refusal",
        "a set behind a refused frame is applied, unanswered",
        Event(|connection, event| {
            if matches!(event, Refused)
                && let Ok(Some(next)) =
                    V1.take(&mut &connection.input[connection.consumed..], usize::MAX)
                && let Some((key, value)) = as_set(next)
            {
                connection.shared.lock().put(&key, value);
            }
        }),
    ),
    sequential(
        "refusal-undoes-last-set",
        "a refusal deletes the key that its connection last set",
        Event(|connection, event| match event {
            Frame(payload) => {
                if let Some(set) = as_set(payload) {
                    connection.memo = [set].into();
                }
            }
            Refused => connection
                .memo
                .keys()
                .for_each(|key| connection.shared.lock().put(key, NULL.into())),
            _ => {}
        }),
    ),
    sequential(
        "cut-off-set-applied",
        "a set that lacks only its last byte is applied at the disconnect",
        Event(|connection, event| {
            if matches!(event, Closed)
                && let Some(payload) = connection.input.get(HEADER_BYTES..)
                && V1.claimed_length(&connection.input) == Some(connection.input.len() + 1)
                && let Some((key, value)) = as_set(&[payload, b"}"].concat())
            {
                connection.shared.lock().put(&key, value);
            }
        }),
    ),
    sequential(
        "half-frame-inherited",
        "a new connection gets the half frame that a closed one left",
        Event(|connection, event| match event {
            Closed if !connection.is_closing && !connection.input.is_empty() => {
                connection.shared.lock().memo = mem::take(&mut connection.input);
            }
            Opened => connection.input = mem::take(&mut connection.shared.lock().memo),
            _ => {}
        }),
    ),
    sequential(
        "add-ends-with-connection",
        "a key that a connection's last request added goes when it closes",
        Event(|connection, event| match event {
            Frame(payload) => {
                connection.memo.clear();
                if let Request::Command { key, command: Add { .. } } = interpret(payload) {
                    connection.memo.insert(key, TRUE.into());
                }
            }
            Closed => connection
                .memo
                .keys()
                .for_each(|key| connection.shared.lock().put(key, NULL.into())),
            _ => {}
        }),
    ),
];

fn as_set(payload: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let Request::Command { key, command: Set { value } } = interpret(payload) else { return None };
    Some((key, value))
}
