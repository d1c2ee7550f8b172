//! Histories in symbols. A move such as "cas with the current value" still makes sense after
//! shrinking has removed the moves before it.

use std::cell::RefCell;
use std::rc::Rc;

use proptest::strategy::ValueTree;

use super::keys::KeySpec;
use super::values::ValueSpec;
use crate::server::situations::{IN_PIECES, PIPELINE};

pub type History = crate::run::History<Move, Setting>;
pub type MoveTree = Box<dyn ValueTree<Value = Move>>;

#[derive(Clone)]
pub struct Setting {
    /// Moves name these by index, modulo their number.
    pub keys: Vec<KeySpec>,
    /// It is for a live target, so its calls that are not ordinary are passed over.
    pub is_live: bool,
    /// It may increment strings that only PHP's `is_numeric` can tell from numbers.
    pub is_lenient: bool,
    /// How each move was drawn, and so how it can be made simpler.
    pub trees: Rc<RefCell<Vec<MoveTree>>>,
}

/// One step of a history.
#[derive(Debug, Clone, PartialEq)]
pub enum Move {
    /// A command on a key.
    Call { key: usize, operation: Operation, spelling: Spelling, delivery: Delivery },
    /// The same command `count` times over, pipelined.
    Repeat { key: usize, operation: Operation, count: usize },
    /// A command on `count` numbered keys from `first`, pipelined.
    Spread { first: usize, count: usize, operation: Operation },
    /// Creates the first `count` numbered keys, or deletes them. After every `every`th it gives any
    /// command to another, and at the end it reads all that such a command could have met.
    Resize {
        grows: bool,
        count: usize,
        every: usize,
        seed: u64,
        /// The commands to choose from, and whether they pass over missing keys.
        others: (Vec<Operation>, bool),
    },
    /// So many pings.
    Ping(usize),
    /// Go on with another connection.
    Switch(u8),
    /// Open so many more connections, use each once, and leave them open.
    Crowd(usize),
    /// Close the connection and open a new one.
    Reconnect,
    /// Something that must be refused, and behind it a write that must not run.
    Offend { key: usize, offence: Offence },
}

/// A command.
#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    Get,
    Set(ValueSpec),
    Add(ValueSpec),
    /// The step is serialized text.
    Increment(Vec<u8>),
    Cas(Guess, ValueSpec),
    Delete,
}

impl Move {
    /// Keeps out of `situation` where that takes only a part of this move.
    pub fn evade(&mut self, situation: &str) {
        let command = situation.trim_prefix("failed-").split('-').next().unwrap_or_default();
        match self {
            Move::Call { delivery, .. } if [PIPELINE, IN_PIECES].contains(&situation) => {
                *delivery = Delivery::Awaited;
            }
            Move::Resize { others, .. } if situation.ends_with("-on-missing") => others.1 = true,
            Move::Resize { others, .. }
                if situation.contains("-after-") || situation.ends_with("-on-integer") =>
            {
                others.0.retain(|other| other.name() != command || *other == Operation::Get);
            }
            _ => {}
        }
    }
}

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Operation::Get => "get",
            Operation::Set(_) => "set",
            Operation::Add(_) => "add",
            Operation::Increment(_) => "increment",
            Operation::Cas(..) => "cas",
            Operation::Delete => "delete",
        }
    }

    pub fn one_of_each() -> [Operation; 6] {
        [
            Operation::Get,
            Operation::Increment(b"i:1;".into()),
            Operation::Set(ValueSpec::Fresh),
            Operation::Cas(Guess::Current, ValueSpec::Fresh),
            Operation::Add(ValueSpec::Fresh),
            Operation::Delete,
        ]
    }
}

/// Which digest a `cas` sends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Guess {
    /// That of the key's value.
    Current,
    /// That of null.
    Missing,
    /// That of the value which the key held so many changes ago.
    Earlier(usize),
    /// That of another key's value.
    OtherKey(usize),
    /// That of the key's value with one byte changed, at this fraction of 65536.
    NearValue(u16),
    /// The right one, with this digit changed.
    NearDigest(usize),
    /// The right one, in upper case.
    UpperCase,
    /// The first so many digits of the right one.
    Truncated(usize),
}

/// How a request's envelope is written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelling {
    /// As the stock client writes it.
    Stock,
    /// With its fields in another order.
    Rotated(usize),
    /// With the fields of other commands too.
    ExtraFields,
    /// With one field twice, the first time with another value.
    Duplicated(usize),
    /// With field names as `S:` strings.
    Escaped,
    /// With bytes after it.
    Trailing,
    /// Without its `value`, `step` or `md5`.
    Incomplete,
}

/// How a request's bytes travel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Whole, and then all replies are read.
    Awaited,
    /// Whole, together with what follows.
    Pipelined,
    /// In two pieces, each together with its neighbour.
    Cut(Offset),
    /// In two pieces. The second follows when the connection is next used.
    Held(Offset),
    /// Only the first piece, and then the connection closes.
    Abandoned(Offset),
}

/// A place inside a frame.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Offset {
    FromStart(usize),
    FromEnd(usize),
    Fraction(u16),
}

impl Offset {
    /// The place in `length` bytes, with at least one byte on each side.
    pub fn within(self, length: usize) -> usize {
        let offset = match self {
            Offset::FromStart(count) => count,
            Offset::FromEnd(count) => length.saturating_sub(count),
            Offset::Fraction(fraction) => (length * usize::from(fraction)) >> 16,
        };
        offset.clamp(1, length - 1)
    }
}

/// A way of being refused.
#[derive(Debug, Clone, PartialEq)]
pub enum Offence {
    /// A `set` under this name, which is no command.
    Command(&'static str),
    /// A `set` without this field.
    Lacks(&'static str),
    /// A `set` of this text, which is no value.
    Value(&'static str),
    /// A `set` that ends early, inside a whole frame.
    CutShort(Offset),
    /// Only a header, with this length.
    Header(u32),
}
