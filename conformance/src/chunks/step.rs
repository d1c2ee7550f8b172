//! A call with the answers that it may get, and their spelling in vectors and reports.

use lockstep_model::chunks::Rows;
use lockstep_model::commands::md5_hex;

use super::protocol::{Answer, Call};
use crate::namespace::Namespace;
use crate::text::{describe, printable};

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub call: Call,
    /// Any one of these is right.
    pub allowed: Vec<Allowed>,
    /// Where it stands in its file, if it has one.
    pub line: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Allowed {
    Exactly(Answer),
    Invalid,
    Corrupted,
    /// Any definite failure.
    Refused,
    /// What the last acknowledged set or delete of the key left.
    Last,
    /// Rows that are too many to list.
    Digest {
        count: usize,
        md5: String,
    },
}

impl Step {
    pub fn new(call: Call, allowed: impl Into<Vec<Allowed>>) -> Self {
        Self { call, allowed: allowed.into(), line: None }
    }

    pub fn ok(call: Call) -> Self {
        Self::new(call, [Allowed::Exactly(Answer::Ok)])
    }
}

impl Allowed {
    pub fn admits(&self, answer: &Answer, namespace: &Namespace) -> bool {
        match (self, answer) {
            (Self::Exactly(expected), _) => expected == answer,
            (Self::Digest { .. }, Answer::Rows(rows)) => *self == Self::digest(rows, namespace),
            (Self::Invalid, Answer::Invalid(_))
            | (Self::Corrupted, Answer::Corrupted(_))
            | (Self::Refused, Answer::Invalid(_) | Answer::TooLarge { .. } | Answer::Error(_)) => {
                true
            }
            _ => false,
        }
    }

    /// The MD5 of each row's key, without the prefix, and value, each after its 32-bit length.
    pub fn digest(rows: &Rows, namespace: &Namespace) -> Self {
        let mut bytes = Vec::new();
        for (key, value) in rows {
            for field in [key.trim_prefix(namespace.prefix.as_bytes()), value] {
                bytes.extend((field.len() as u32).to_be_bytes());
                bytes.extend(field);
            }
        }
        Self::Digest { count: rows.len(), md5: md5_hex(&bytes) }
    }
}

/// Keys that nothing else uses. The prefix has 12 bytes, few enough that one transaction takes 65,538 chunks under it.
pub(super) fn fresh_namespace() -> Namespace {
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
    Namespace { prefix: format!("ls{random}:"), ..Namespace::fresh() }
}

/// Every row of a case.
pub(super) fn all_rows(namespace: &Namespace) -> Call {
    Call::Rows { begin: namespace.key(b""), end: namespace.key(b"\xff") }
}

pub(super) fn clear_row(key: Vec<u8>) -> Call {
    Call::Clear { end: [&key[..], &[0]].concat(), begin: key }
}

/// Writes steps as a vector would.
#[derive(Clone, Copy)]
pub(super) struct Speller<'a>(pub &'a Namespace);

impl Speller<'_> {
    pub fn bytes(self, bytes: &[u8]) -> String {
        if bytes.is_empty() { "<x>".to_owned() } else { describe(bytes, self.0) }
    }

    pub fn call(self, call: &Call) -> String {
        match call {
            Call::Set { key, value, chunk_size, via } => {
                format!("set {via} {chunk_size} {} {}", self.bytes(key), self.bytes(value))
            }
            Call::Get { key, snapshot } => {
                format!("{} {}", if *snapshot { "snapshot" } else { "get" }, self.bytes(key))
            }
            Call::Delete { key } => format!("delete {}", self.bytes(key)),
            Call::Put { key, value } => format!("put {} {}", self.bytes(key), self.bytes(value)),
            Call::Clear { begin, .. } => format!("clear {}", self.bytes(begin)),
            Call::Rows { .. } if *call == all_rows(self.0) => "rows".to_owned(),
            Call::Rows { begin, .. } => format!("rows {}", self.bytes(begin)),
        }
    }

    pub fn answer(self, answer: &Answer) -> String {
        match answer {
            Answer::Ok => "ok".to_owned(),
            Answer::Missing => "missing".to_owned(),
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
            Allowed::Digest { count, md5 } => format!("digest {count} {md5}"),
        }
    }
}
