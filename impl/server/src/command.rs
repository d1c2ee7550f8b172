//! What the six commands do to one key, for every store.

use std::borrow::Cow;

use lockstep_php::{Lexer, Number, Scalar, Token, with_17_digits};
use lockstep_wire::{Command, Refusal, reply};
use md5::{Digest, Md5};

/// A command's effect on its key. Null is never stored: writing it removes the key.
pub(crate) enum Change<'c> {
    Keep,
    Put(Cow<'c, [u8]>),
    Remove,
}

pub(crate) enum Reply {
    Fixed(&'static [u8]),
    /// The key's value after the change.
    Value,
}

/// A value in whatever form a store keeps it.
pub(crate) trait Stored {
    /// Its canonical text.
    fn text(&self) -> Cow<'_, [u8]>;

    /// Whether a client may have made `md5` from it.
    fn has_digest(&self, md5: &[u8; 32]) -> bool {
        let text = self.text();
        digest(&text) == *md5 || digest_in_17_digits(&text) == Some(*md5)
    }
}

impl Stored for [u8] {
    fn text(&self) -> Cow<'_, [u8]> {
        self.into()
    }
}

#[inline]
pub(crate) fn apply<'c>(
    command: &'c Command<'_>,
    current: Option<&(impl Stored + ?Sized)>,
) -> Result<(Change<'c>, Reply), Refusal> {
    let write = |value: &'c [u8]| {
        let change = if value == reply::NULL { Change::Remove } else { Change::Put(value.into()) };
        (change, Reply::Fixed(reply::TRUE))
    };
    Ok(match (command, current) {
        (Command::Get, Some(_)) => (Change::Keep, Reply::Value),
        (Command::Get, None) => (Change::Keep, Reply::Fixed(reply::NULL)),
        (Command::Set(value), _) | (Command::Add(value), None) => write(value),
        (Command::Delete, _) => write(reply::NULL),
        (Command::Cas { md5: Some(md5), value }, _)
            if current.map_or_else(|| digest(reply::NULL) == *md5, |it| it.has_digest(md5)) =>
        {
            write(value)
        }
        (Command::Increment(step), Some(current)) => {
            let sum = number(&current.text()) + step.ok_or(Refusal::StepType)?;
            (Change::Put(Scalar::from(sum).serialize().into()), Reply::Value)
        }
        (Command::Add(_) | Command::Cas { .. } | Command::Increment(_), _) => {
            (Change::Keep, Reply::Fixed(reply::FALSE))
        }
    })
}

pub(crate) fn digest(value: &[u8]) -> [u8; 32] {
    let mut text = [0; 32];
    hex::encode_to_slice(Md5::digest(value), &mut text).expect("16 bytes are 32 digits");
    text
}

/// What a client with `serialize_precision=17` sends, if that differs.
pub(crate) fn digest_in_17_digits(value: &[u8]) -> Option<[u8; 32]> {
    with_17_digits(value).map(|text| digest(&text))
}

fn number(value: &[u8]) -> Number {
    match Lexer::new(value).token() {
        Ok(Token::Scalar(scalar)) => scalar.numeric(),
        _ => None,
    }
    .unwrap_or(Number::Int(0))
}
