//! Which replies can answer which requests.

use lockstep_php::{Lexer, Number, Scalar, Token};
use lockstep_wire::reply::{BAD_COMMAND, BAD_REQUEST, FALSE, TRUE};

use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expects {
    /// `get`. The client sends only valid keys, so it is never refused, and a reply that reads
    /// `bad request` is a stored string.
    Value,
    /// `set` and `delete`.
    True,
    /// `add` and `cas`.
    Flag,
    /// `increment`.
    NumberOrFalse,
}

impl Expects {
    pub fn writes(self) -> bool {
        self != Self::Value
    }

    pub(super) fn admits(self, payload: &[u8]) -> bool {
        match self {
            Self::Value => true,
            Self::True => payload == TRUE,
            Self::Flag => matches!(payload, FALSE | TRUE),
            Self::NumberOrFalse => payload == FALSE || number_in(payload).is_some(),
        }
    }
}

fn scalar_in(payload: &[u8]) -> Option<Scalar<'_>> {
    let mut lexer = Lexer::new(payload);
    match lexer.token() {
        Ok(Token::Scalar(scalar)) if lexer.offset() == payload.len() => Some(scalar),
        _ => None,
    }
}

pub(crate) fn number_in(payload: &[u8]) -> Option<Number> {
    match scalar_in(payload)? {
        Scalar::Int(int) => Some(Number::Int(int)),
        Scalar::Float(float) => Some(Number::Float(float)),
        _ => None,
    }
}

pub(super) fn refusal_in(payload: &[u8]) -> Option<Error> {
    let Scalar::String(text) = scalar_in(payload)? else { return None };
    match text.strip_prefix(BAD_COMMAND) {
        Some(command) => Some(Error::BadCommand(String::from_utf8_lossy(command).into_owned())),
        None => (*text == *BAD_REQUEST).then_some(Error::BadRequest),
    }
}
