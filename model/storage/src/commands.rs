//! The six commands, on one key. Values are serialized text, as `get` would return it.

use lockstep_php::{Document, Number, Scalar};
use md5::{Digest, Md5};

/// A missing key and a stored null are the same thing to every command.
pub const NULL: &[u8] = b"N;";
/// The reply of a write that took effect.
pub const TRUE: &[u8] = b"b:1;";
/// The reply of an `add`, `increment` or `cas` that did not.
pub const FALSE: &[u8] = b"b:0;";

/// A command and its fields.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the specification's own names")]
pub enum Command {
    Get,
    Set {
        value: Vec<u8>,
    },
    Add {
        value: Vec<u8>,
    },
    /// `step` is `None` where PHP cannot add it to a number.
    Increment {
        step: Option<Number>,
    },
    /// `md5` is `None` where the field is not a string.
    Cas {
        md5: Option<Vec<u8>>,
        value: Vec<u8>,
    },
    Delete,
}

impl Command {
    /// Its name on the wire.
    pub fn name(&self) -> &'static str {
        match self {
            Command::Get => "get",
            Command::Set { .. } => "set",
            Command::Add { .. } => "add",
            Command::Increment { .. } => "increment",
            Command::Cas { .. } => "cas",
            Command::Delete => "delete",
        }
    }
}

/// What a command does.
#[derive(Debug, Clone, PartialEq)]
pub struct Effect {
    /// The payload of the reply.
    pub reply: Vec<u8>,
    /// The key's new value, if it gets one.
    pub write: Option<Vec<u8>>,
}

/// Runs `command` on a key that holds `stored`. `None` is a failure: no reply, and no change.
pub fn step(stored: &[u8], command: &Command) -> Option<Effect> {
    let exists = stored != NULL;
    let answer = |reply: &[u8]| Some(Effect { reply: reply.to_vec(), write: None });
    let write = |value: &[u8], reply: &[u8]| {
        Some(Effect { reply: reply.to_vec(), write: Some(value.to_vec()) })
    };
    match command {
        Command::Get => answer(stored),
        Command::Set { value } => write(value, TRUE),
        Command::Add { .. } if exists => answer(FALSE),
        Command::Add { value } => write(value, TRUE),
        Command::Increment { .. } if !exists => answer(FALSE),
        Command::Increment { step } => {
            let sum = Scalar::from(number_or_zero(stored) + (*step)?).serialize();
            write(&sum, &sum)
        }
        Command::Cas { md5, value } if md5.as_deref() == Some(md5_hex(stored).as_bytes()) => {
            write(value, TRUE)
        }
        Command::Cas { .. } => answer(FALSE),
        Command::Delete => write(NULL, TRUE),
    }
}

/// PHP's `md5`: lower-case hex.
pub fn md5_hex(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

fn number_or_zero(stored: &[u8]) -> Number {
    let numeric = Document::parse(stored).ok().and_then(|value| value.root().scalar()?.numeric());
    numeric.unwrap_or(Number::Int(0))
}
