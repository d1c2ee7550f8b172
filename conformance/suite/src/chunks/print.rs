//! Steps as the lines of a vector, for saved failures and for reports.

use super::protocol::{Answer, Call};
use super::step::{Allowed, Step, Swapped, all_rows};
use crate::namespace::Namespace;
use crate::text::{describe_word, printable};

#[derive(Clone, Copy)]
pub(super) struct Printer<'a>(pub &'a Namespace);

impl Printer<'_> {
    pub fn lines(self, step: &Step) -> Vec<String> {
        let expectation = |allowed: &Allowed| match allowed {
            Allowed::Exactly(Answer::Ok) if step.allowed.len() == 1 => Vec::new(),
            Allowed::Rows(rows, swapped) => {
                let swapped = swapped.iter().map(|Swapped { chunk_size, key, value }| {
                    format!("swapped {chunk_size} {}", self.pair(key, value))
                });
                rows.iter()
                    .map(|(key, it)| format!("row {}", self.pair(key, it)))
                    .chain(swapped)
                    .collect()
            }
            other => vec![format!("expect {}", self.allowed(other))],
        };
        [self.call(&step.call)]
            .into_iter()
            .chain(step.allowed.iter().flat_map(expectation))
            .collect()
    }

    pub fn bytes(self, bytes: &[u8]) -> String {
        if bytes.is_empty() { "<x>".to_owned() } else { describe_word(bytes, self.0) }
    }

    pub fn pair(self, key: &[u8], value: &[u8]) -> String {
        format!("{} {}", self.bytes(key), self.bytes(value))
    }

    pub fn call(self, call: &Call) -> String {
        match call {
            Call::Set { key, value, chunk_size, via } => {
                format!("set {via} {chunk_size} {}", self.pair(key, value))
            }
            Call::SetBoth { keys: [first, second], value } => {
                format!("set-both {} {}", self.bytes(first), self.pair(second, value))
            }
            Call::Get { key, snapshot: false } => format!("get {}", self.bytes(key)),
            Call::Get { key, snapshot: true } => format!("snapshot {}", self.bytes(key)),
            Call::Delete { key } => format!("delete {}", self.bytes(key)),
            Call::Put { key, value } => format!("put {}", self.pair(key, value)),
            Call::Clear { begin, .. } => format!("clear {}", self.bytes(begin)),
            Call::Rows { .. } if *call == all_rows(self.0) => "rows".to_owned(),
            Call::Rows { begin, .. } => format!("rows {}", self.bytes(begin)),
        }
    }

    pub fn answer(self, answer: &Answer) -> String {
        match answer {
            Answer::Ok => "ok".to_owned(),
            Answer::Missing => "missing".to_owned(),
            Answer::Unsupported => "unsupported".to_owned(),
            Answer::Value(value) => format!("value {}", self.bytes(value)),
            Answer::Rows(rows) => self.allowed(&Allowed::digest(rows, self.0)),
            Answer::TooLarge { value_size, max_size } => {
                format!("too-large {value_size} {max_size}")
            }
            Answer::Invalid(message) => format!("invalid: {}", printable(message)),
            Answer::Corrupted(message) => format!("corrupted: {}", printable(message)),
            Answer::Unknown(message) => format!("unknown: {}", printable(message)),
            Answer::Error(message) => format!("error: {}", printable(message)),
        }
    }

    pub fn allowed(self, allowed: &Allowed) -> String {
        match allowed {
            Allowed::Exactly(answer) => self.answer(answer),
            Allowed::Invalid => "invalid".to_owned(),
            Allowed::Corrupted => "corrupted".to_owned(),
            Allowed::Refused => "refused".to_owned(),
            Allowed::Last => "last".to_owned(),
            Allowed::Rows(..) => "rows".to_owned(),
            Allowed::Digest { count, md5 } => format!("digest {count} {md5}"),
        }
    }
}
