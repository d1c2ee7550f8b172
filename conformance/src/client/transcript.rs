//! What happened in a case, on both sides of the client, as the lines of a failure.

use super::protocol::{Answer, Call};
use crate::namespace::Namespace;
use crate::text::{abbreviate, describe};
use crate::wire::spell::Speller;

const SHOWN_LINES: usize = 18;
const LINE_CHARACTERS: usize = 160;

/// Bytes are spelled only once there is a failure to show.
#[derive(Debug)]
pub(super) enum Entry {
    Call(Call),
    Answer(Answer),
    Request {
        connection: usize,
        payload: Vec<u8>,
    },
    /// What the server did, and the bytes that it did it with.
    Server {
        connection: usize,
        deed: String,
        bytes: Vec<u8>,
    },
}

pub(super) fn spell(bytes: &[u8], namespace: &Namespace) -> String {
    abbreviate(&describe(bytes, namespace), LINE_CHARACTERS)
}

pub(super) fn spell_request(payload: &[u8], namespace: &Namespace) -> String {
    abbreviate(&Speller::new(namespace).request(payload), LINE_CHARACTERS)
}

pub(super) fn spell_answer(answer: &Answer, namespace: &Namespace) -> String {
    abbreviate(&answer.spelled(|value| describe(value, namespace)), LINE_CHARACTERS)
}

/// The end of `entries`.
pub(super) fn lines(entries: &[Entry], namespace: &Namespace) -> Vec<String> {
    let line = |entry: &Entry| match entry {
        Entry::Call(call) => {
            let (name, arguments) = call.words();
            let add = |line: String, text: &&[u8]| line + " " + &spell(text, namespace);
            arguments.iter().fold(format!("call {name}"), add)
        }
        Entry::Answer(answer) => format!("  result: {}", spell_answer(answer, namespace)),
        Entry::Request { connection, payload } => {
            format!("  connection {connection}: client sends {}", spell_request(payload, namespace))
        }
        Entry::Server { connection, deed, bytes } => {
            let line = format!("  connection {connection}: {deed} {}", spell(bytes, namespace));
            line.trim_end().to_owned()
        }
    };
    let hidden = entries.len().saturating_sub(SHOWN_LINES);
    let earlier = (hidden > 0).then(|| format!("({hidden} earlier steps)"));
    earlier.into_iter().chain(entries[hidden..].iter().map(line)).collect()
}
