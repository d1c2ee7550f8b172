//! What the connections send. Each workload piles them onto one kind of race.
//!
//! Written values and sums are unique, so a reply names the write that it saw. That is what lets
//! the checker prove a violation, and decide quickly.

use std::time::Duration;

use fastrand::Rng;
use lockstep_model::commands::{Command, NULL, md5_hex};
use lockstep_php::{Number, Scalar};

use super::call::Call;
use super::padding::{UNIT_BYTES, padded};

pub(super) const COMMANDS: [&str; 6] = ["get", "set", "add", "increment", "cas", "delete"];

/// A way of racing.
#[derive(Debug, Clone)]
pub struct Workload {
    /// The case's name, after `concurrent/`.
    pub name: &'static str,
    /// How many connections race.
    pub connections: usize,
    /// The most requests that one sends before it reads. Their replies must stay under 1 MiB, past
    /// which the originals drop them.
    pub(super) pipeline: usize,
    /// How many times each does so, in a recording of fixed size.
    pub(super) batches: usize,
    pub(super) keys: Keys,
    /// The least time from one batch to the next.
    pub(super) pace: Duration,
    pub(super) values: Values,
    /// The weights of [`COMMANDS`].
    pub(super) mix: [u32; 6],
}

/// What is written, and what is added.
#[derive(Debug, Clone, Copy)]
pub(super) enum Values {
    /// Integers and short strings.
    Plain,
    Floats,
    /// Arrays and numeric strings, and integers and floats in turn.
    Assorted,
    /// Strings of so many bytes, give or take so many.
    Long(usize, usize),
}

impl Values {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Values::Plain => None,
            Values::Floats => Some("floats"),
            Values::Assorted => Some("assorted-values"),
            Values::Long(..) => Some("long-values"),
        }
    }

    /// About how many plain values one of these costs.
    pub fn weight(self) -> usize {
        if let Values::Long(bytes, _) = self { 1 + bytes / 4000 } else { 1 }
    }
}

impl Workload {
    pub(super) fn with_plain_values(&self) -> Self {
        Workload { values: Values::Plain, ..self.clone() }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Keys {
    /// This many, for everyone.
    Hot(usize),
    /// Everyone tries to create the next few that do not exist yet.
    Frontier,
    /// Each connection keeps making its own, and goes back to earlier ones.
    Private,
}

const fn racing(
    name: &'static str,
    connections: usize,
    pipeline: usize,
    keys: Keys,
    mix: [u32; 6],
) -> Workload {
    Workload {
        name,
        connections,
        pipeline,
        batches: 60,
        keys,
        pace: Duration::ZERO,
        values: Values::Plain,
        mix,
    }
}

/// Every workload that runs flat out. Those with few commands come first: they name a fault best.
pub const WORKLOADS: &[Workload] = &[
    racing("counter", 8, 16, Keys::Hot(1), [2, 0, 1, 12, 0, 0]),
    racing("cas", 8, 8, Keys::Hot(1), [3, 0, 0, 0, 6, 0]),
    racing("overwrite", 6, 12, Keys::Hot(2), [3, 1, 0, 0, 0, 0]),
    racing("lock", 6, 8, Keys::Hot(1), [2, 0, 6, 0, 0, 2]),
    racing("counter-and-delete", 6, 12, Keys::Hot(1), [3, 0, 3, 8, 0, 2]),
    racing("first-write", 8, 8, Keys::Frontier, [1, 0, 6, 0, 2, 0]),
    racing("private-keys", 8, 12, Keys::Private, [6, 4, 1, 0, 1, 1]),
    racing("all-commands", 12, 1, Keys::Hot(1), [7, 3, 2, 3, 4, 1]),
    racing("pipelined", 6, 16, Keys::Hot(3), [7, 3, 2, 3, 4, 1]),
    Workload {
        values: Values::Floats,
        ..racing("float-counter", 6, 12, Keys::Hot(1), [2, 0, 1, 12, 1, 0])
    },
    Workload {
        values: Values::Assorted,
        ..racing("assorted-values", 8, 10, Keys::Hot(1), [5, 2, 2, 4, 5, 1])
    },
    Workload {
        values: Values::Long(5000, 4800),
        ..racing("medium-values", 8, 4, Keys::Hot(1), [4, 2, 2, 0, 4, 1])
    },
    Workload {
        values: Values::Long(20_000, 0),
        ..racing("equal-values", 8, 2, Keys::Hot(1), [4, 2, 0, 0, 4, 0])
    },
    Workload {
        values: Values::Long(150_000, 0),
        batches: 40,
        ..racing("large-values", 6, 2, Keys::Hot(1), [5, 3, 0, 0, 2, 0])
    },
];

/// A few requests every 2 ms for 4.5 s, for faults that strike while a timer does its work.
pub const STEADY: Workload = Workload {
    batches: 2250,
    pace: Duration::from_millis(2),
    ..racing("steady", 3, 3, Keys::Hot(1), [2, 1, 1, 10, 2, 0])
};

/// The workloads for servers that are made to fail. Their pipelines are short, since every request
/// that is left with no reply makes the check harder.
pub const FAULT_WORKLOADS: &[Workload] = &[
    racing("counter", 6, 2, Keys::Hot(3), [2, 0, 1, 12, 0, 0]),
    racing("all-commands", 6, 2, Keys::Hot(4), [7, 3, 2, 3, 4, 1]),
    racing("first-write", 6, 2, Keys::Frontier, [1, 0, 6, 0, 2, 0]),
    Workload {
        values: Values::Long(8_000_000, 400_000),
        batches: 4,
        ..racing("around-the-atomic-cap", 3, 1, Keys::Hot(1), [4, 3, 1, 0, 2, 1])
    },
];

/// The latest that any connection has heard, so that several aim at the same value at once.
#[derive(Debug, Default)]
pub(super) struct Gossip {
    /// Of each hot key.
    values: Vec<Vec<u8>>,
    /// The first key that nobody is known to have created.
    frontier: usize,
}

impl Gossip {
    pub fn hear(&mut self, keys: Keys, key: usize, value: &[u8]) {
        match keys {
            Keys::Hot(count) => {
                self.values.resize_with(count, || NULL.to_vec());
                value.clone_into(&mut self.values[key]);
            }
            Keys::Frontier if value != NULL => self.frontier = self.frontier.max(key + 1),
            Keys::Frontier | Keys::Private => {}
        }
    }
}

/// The requests of one connection.
pub(super) struct Source<'w> {
    workload: &'w Workload,
    connection: usize,
    rng: Rng,
    issued: usize,
}

impl<'w> Source<'w> {
    pub fn new(workload: &'w Workload, connection: usize, rng: Rng) -> Self {
        Source { workload, connection, rng, issued: 0 }
    }

    pub fn batch(&mut self, gossip: &Gossip) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        for position in 0..self.rng.usize(1..=self.workload.pipeline) {
            self.issued += 1;
            let key = match self.workload.keys {
                Keys::Hot(count) => self.rng.usize(..count),
                Keys::Frontier => gossip.frontier + position,
                Keys::Private => {
                    let own = (self.issued / 3).saturating_sub(self.rng.usize(..4));
                    own * self.workload.connections + self.connection
                }
            };
            // A cas hopes that the writes before it in the batch went through.
            let hoped = calls.iter().rev().filter(|call| call.key == key).find_map(Call::value);
            let believed = hoped.or(gossip.values.get(key).map(Vec::as_slice)).unwrap_or(NULL);
            calls.push(self.call(key, believed));
        }
        calls
    }

    fn call(&mut self, key: usize, believed: &[u8]) -> Call {
        let mix = self.workload.mix;
        let mut ticket = self.rng.u32(..mix.iter().sum::<u32>());
        let drawn = mix
            .iter()
            .position(|&weight| ticket.checked_sub(weight).map(|rest| ticket = rest).is_none());
        let command = match drawn {
            Some(0) => Command::Get,
            Some(1) => Command::Set { value: self.value() },
            Some(2) => Command::Add { value: self.value() },
            Some(3) => Command::Increment { step: Some(self.step()) },
            Some(4) => Command::Cas { md5: Some(md5_hex(believed).into()), value: self.value() },
            _ => Command::Delete,
        };
        let old = matches!(command, Command::Cas { .. }).then(|| believed.to_vec());
        Call { key, command, old }
    }

    /// Halves add up exactly, in any order.
    fn step(&mut self) -> Number {
        let whole = self.rng.i64(1..1_000_000);
        match self.workload.values {
            Values::Floats => Number::Float(whole as f64 + 0.5),
            Values::Assorted if whole % 4 == 0 => Number::Float(whole as f64 + 0.5),
            Values::Assorted if whole % 4 == 1 => Number::Int(-whole),
            _ => Number::Int(whole),
        }
    }

    fn value(&mut self) -> Vec<u8> {
        /// Leaves each integer room for increments.
        const SPACING: i64 = 1_000_000_000;
        let serial = self.issued * self.workload.connections + self.connection;
        let name = || format!("{:.<UNIT_BYTES$}", format!("v{serial}"));
        let number = serial as i64 * SPACING;
        match (self.workload.values, self.rng.u8(..4)) {
            (Values::Long(bytes, spread), _) => {
                padded(name().as_bytes(), self.rng.usize(bytes - spread..=bytes + spread))
            }
            (Values::Floats, _) | (Values::Assorted, 0) => {
                Scalar::Float(number as f64 + 0.5).serialize()
            }
            (Values::Assorted, 1) => Scalar::string(number.to_string().as_bytes()).serialize(),
            (Values::Assorted, _) => format!("a:2:{{i:0;i:{serial};s:1:\"n\";i:{serial};}}").into(),
            (Values::Plain, 0) => Scalar::string(format!("v{serial}").as_bytes()).serialize(),
            (Values::Plain, _) => Scalar::Int(number).serialize(),
        }
    }
}
