//! The list of faults.

mod data;
mod ports;
mod pressure;
mod races;
mod sequences;
mod streams;
mod time;

use std::sync::LazyLock;

use crate::connection::Hook;

/// What it takes to see a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The right requests, on connections that take turns.
    Sequential,
    /// Requests that overlap in time.
    Concurrent,
    /// The passing of time, or requests that come at the right moment.
    Timed,
    /// Pressure on its resources.
    Pressure,
}

/// One way of being wrong.
#[derive(Debug)]
pub struct Fault {
    /// What [`find`](crate::find) and the binary know it by.
    pub name: &'static str,
    /// What it takes to see it.
    pub kind: Kind,
    /// What goes wrong, in a line.
    pub description: &'static str,
    pub(crate) hook: Hook,
}

/// Every fault.
pub static FAULTS: LazyLock<Vec<&Fault>> = LazyLock::new(|| {
    [
        ports::FAULTS,
        data::FAULTS,
        sequences::FAULTS,
        streams::FAULTS,
        time::FAULTS,
        races::FAULTS,
        pressure::FAULTS,
    ]
    .into_iter()
    .flatten()
    .collect()
});

/// No fault: a suite must pass it. It is not in [`FAULTS`].
pub static CORRECT: Fault = Fault {
    name: "correct",
    kind: Kind::Sequential,
    description: "no fault: a thread for each connection, and replies cut at odd places",
    hook: Hook::Fragments,
};

const fn sequential(name: &'static str, description: &'static str, hook: Hook) -> Fault {
    Fault { name, kind: Kind::Sequential, description, hook }
}

const fn concurrent(name: &'static str, description: &'static str, hook: Hook) -> Fault {
    Fault { name, kind: Kind::Concurrent, description, hook }
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

fn replace_first(bytes: &mut Vec<u8>, from: &[u8], to: &[u8]) {
    if let Some(at) = memchr::memmem::find(bytes, from) {
        bytes.splice(at..at + from.len(), to.iter().copied());
    }
}

/// Damages the last byte of a string's content, and leaves the value well formed.
fn damage(value: &mut [u8]) {
    if let Some(end) = memchr::memmem::rfind(value, b"\";") {
        value[end.saturating_sub(1)] ^= 1;
    }
}
