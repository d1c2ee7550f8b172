//! A call with the answers that it may get.

use lockstep_model::chunks::{self as model, Rows};
use lockstep_model::commands::md5_hex;

use super::protocol::{Answer, Call};
use crate::namespace::Namespace;

pub struct Script {
    pub namespace: Namespace,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub call: Call,
    /// Any one of these is right.
    pub allowed: Vec<Allowed>,
    /// The line of its vector or the number of its move, from 1. 0 if it has neither.
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Allowed {
    Exactly(Answer),
    Invalid,
    Corrupted,
    /// Any definite failure.
    Refused,
    /// What the last acknowledged set or delete of the key left.
    Last,
    /// These rows, and those of these values.
    Rows(Rows, Vec<Swapped>),
    /// Rows that are too many to list.
    Digest {
        count: usize,
        md5: String,
    },
}

/// A value that was swapped in over leftovers. A library may then choose any generation, and may
/// spare the others for a writer that it takes to be alive.
#[derive(Clone, Debug, PartialEq)]
pub struct Swapped {
    pub chunk_size: usize,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl Script {
    /// Calls that remove what it may write outside its namespace. No client can write from `ff` on.
    pub fn clearing_outside(&self) -> Vec<Call> {
        let inside = self.namespace.key(b"")..self.namespace.key(b"\xff");
        let is_outside = |key: &Vec<u8>| !inside.contains(key) && key.first() != Some(&0xff);
        let clearing = |step: &Step| match &step.call {
            Call::Set { key, .. } | Call::Delete { key } if is_outside(key) => {
                let range = model::namespace(key);
                Some(Call::Clear { begin: range.start, end: range.end })
            }
            Call::Put { key, .. } | Call::Clear { begin: key, .. } if is_outside(key) => {
                Some(clear_row(key.clone()))
            }
            _ => None,
        };
        self.steps.iter().filter_map(clearing).collect()
    }
}

impl Step {
    pub fn new(call: Call, allowed: impl Into<Vec<Allowed>>) -> Self {
        Self { call, allowed: allowed.into(), line: 0 }
    }

    pub fn ok(call: Call) -> Self {
        Self::new(call, [Allowed::Exactly(Answer::Ok)])
    }

    pub fn get(key: &[u8], allowed: impl Into<Vec<Allowed>>) -> Self {
        Self::new(Call::Get { key: key.to_vec(), snapshot: false }, allowed)
    }
}

impl Allowed {
    pub fn admits(&self, answer: &Answer, namespace: &Namespace) -> bool {
        match (self, answer) {
            (Self::Exactly(expected), _) => expected == answer,
            (Self::Rows(rows, swapped), Answer::Rows(actual)) => {
                due_rows(rows, swapped, actual) == *actual
            }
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

/// `rows`, and those of `swapped` as a library that chose as in `actual` must have them.
pub fn due_rows(rows: &Rows, swapped: &[Swapped], actual: &Rows) -> Rows {
    let mut due = rows.clone();
    for Swapped { chunk_size, key, value } in swapped {
        let chosen = model::active_generation(actual, key).unwrap_or(0);
        let active = model::generation_range(key, chosen);
        let spared = actual.range(model::namespace(key)).filter(|(row, _)| !active.contains(*row));
        due.extend(spared.map(|(row, value)| (row.clone(), value.clone())));
        due.extend(model::rows_of(key, value, *chunk_size, chosen));
    }
    due
}

/// Keys that nothing else uses. The prefix has 12 bytes, few enough that one transaction takes 65,538 chunks under it.
pub fn fresh_namespace() -> Namespace {
    let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
    Namespace { prefix: format!("ls{random}:"), ..Namespace::fresh() }
}

/// Every row of a case.
pub fn all_rows(namespace: &Namespace) -> Call {
    Call::Rows { begin: namespace.key(b""), end: namespace.key(b"\xff") }
}

pub fn clear_row(key: Vec<u8>) -> Call {
    Call::Clear { end: [&key[..], &[0]].concat(), begin: key }
}
