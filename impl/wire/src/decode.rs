//! Payloads into requests: by one scan where they are spelled as the stock clients spell them,
//! and through a [`Document`] otherwise.

use std::borrow::Cow;

use lockstep_php::{
    Document, Kind, Lexer, Number, ParseError, Scalar, Scanner, Token, UncertainReference, ValueRef,
};

use crate::frame::LengthError;
use crate::{encode, reply};

/// A command on a key.
#[derive(Debug, Clone, PartialEq)]
pub struct Request<'a> {
    /// The key as text. An integer is its decimal form, which PHP never keeps as a string key.
    pub key: Cow<'a, [u8]>,
    /// What to do with it.
    pub command: Command<'a>,
}

/// A command. Its value is canonical text, numbered as a reply.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the protocol's own names")]
pub enum Command<'a> {
    Get,
    Set(Cow<'a, [u8]>),
    Add(Cow<'a, [u8]>),
    /// `None` is a step that is not a number, which only matters if the key exists.
    Increment(Option<Number>),
    /// `md5` is `None` where the field could be no digest.
    Cas {
        md5: Option<[u8; 32]>,
        value: Cow<'a, [u8]>,
    },
    Delete,
}

impl Command<'_> {
    /// The name of each command.
    pub const NAMES: [&'static str; 6] = ["get", "set", "add", "increment", "cas", "delete"];

    /// Its place in [`NAMES`](Self::NAMES).
    #[inline]
    pub fn index(&self) -> usize {
        match self {
            Command::Get => 0,
            Command::Set(_) => 1,
            Command::Add(_) => 2,
            Command::Increment(_) => 3,
            Command::Cas { .. } => 4,
            Command::Delete => 5,
        }
    }

    /// The value that it may write.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        match self {
            Command::Set(value) | Command::Add(value) | Command::Cas { value, .. } => Some(value),
            Command::Get | Command::Increment(_) | Command::Delete => None,
        }
    }
}

/// Why a request is not carried out. The messages hold none of its bytes, so they are safe to log.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Refusal {
    #[error(transparent)]
    Length(#[from] LengthError),
    #[error(transparent)]
    Malformed(#[from] ParseError),
    #[error("the request has no `{0}`")]
    Missing(&'static str),
    #[error("unknown command")]
    UnknownCommand(Vec<u8>),
    #[error("`cmd` is an object")]
    CommandType,
    #[error("`key` is an array or an object")]
    KeyType,
    #[error("`step` is not a number")]
    StepType,
    #[error(transparent)]
    Reference(#[from] UncertainReference),
}

impl Refusal {
    /// The payload to send before closing, where the protocol has one.
    ///
    /// Elsewhere there is none: the stock client takes any reply for a value, so an error string in
    /// answer to `add` would read as "lock taken", while a close makes it throw.
    pub fn reply(&self) -> Option<Vec<u8>> {
        let message = match self {
            Refusal::Length(LengthError::TooShort(_))
            | Refusal::Malformed(_)
            | Refusal::Missing(_) => reply::BAD_REQUEST.to_vec(),
            Refusal::UnknownCommand(name) => [reply::BAD_COMMAND, name].concat(),
            _ => return None,
        };
        Some(Scalar::string(&message).serialize())
    }
}

/// Reads requests. It keeps its working memory from one to the next.
#[derive(Debug, Default)]
pub struct Decoder {
    scanner: Scanner,
}

impl Decoder {
    /// Reads any payload but a ping. A canonical value is borrowed from it.
    pub fn decode<'a>(&mut self, payload: &'a [u8]) -> Result<Request<'a>, Refusal> {
        self.stock(payload).map_or_else(|| lenient(payload), Ok)
    }

    #[inline]
    fn stock<'a>(&mut self, payload: &'a [u8]) -> Option<Request<'a>> {
        let mut fields = Fields(payload);
        let (key, command) = if fields.eat(encode::GET).is_some() {
            (fields.scalar()?, Command::Get)
        } else if fields.eat(encode::SET).is_some() {
            (fields.scalar()?, Command::Set(fields.value(encode::VALUE_SLOT, &mut self.scanner)?))
        } else if fields.eat(encode::CAS).is_some() {
            let md5 = digest(&fields.scalar()?);
            fields.eat(encode::KEY)?;
            (
                fields.scalar()?,
                Command::Cas {
                    md5,
                    value: fields.value(encode::CAS_VALUE_SLOT, &mut self.scanner)?,
                },
            )
        } else if fields.eat(encode::DELETE).is_some() {
            (fields.scalar()?, Command::Delete)
        } else if fields.eat(encode::ADD).is_some() {
            (fields.scalar()?, Command::Add(fields.value(encode::VALUE_SLOT, &mut self.scanner)?))
        } else {
            fields.eat(encode::INCREMENT)?;
            let key = fields.scalar()?;
            fields.eat(encode::STEP)?;
            (key, Command::Increment(fields.scalar()?.operand()))
        };
        fields.eat(b"}")?;
        (key != Scalar::Null).then(|| Request { key: key_text(key), command })
    }
}

/// Whether a request has just the fields that a stock client sends. Its value is not read.
pub(crate) fn has_stock_fields(payload: &[u8]) -> bool {
    let starts_with = |labels: &[&[u8]]| {
        let (mut fields, (last, others)) = (Fields(payload), labels.split_last()?);
        others
            .iter()
            .try_for_each(|label| fields.eat(label).and_then(|()| fields.scalar().map(drop)))?;
        fields.eat(last)
    };
    use encode::{ADD, CAS, DELETE, GET, INCREMENT, KEY, SET, STEP, VALUE};
    [&[GET][..], &[SET, VALUE], &[CAS, KEY, VALUE], &[DELETE], &[ADD, VALUE], &[INCREMENT, STEP]]
        .into_iter()
        .any(|labels| starts_with(labels).is_some())
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn eat(&mut self, expected: &[u8]) -> Option<()> {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest)
    }

    #[inline]
    fn scalar(&mut self) -> Option<Scalar<'a>> {
        let mut lexer = Lexer::new(self.0);
        let Ok(Token::Scalar(scalar)) = lexer.token() else { return None };
        self.0 = &self.0[lexer.offset()..];
        Some(scalar)
    }

    fn value(&mut self, slot: u64, scanner: &mut Scanner) -> Option<Cow<'a, [u8]>> {
        self.eat(encode::VALUE)?;
        let (value, length) = scanner.renumber(self.0, slot, 1)?;
        self.0 = &self.0[length..];
        Some(value)
    }
}

fn key_text(key: Scalar<'_>) -> Cow<'_, [u8]> {
    match key {
        Scalar::String(bytes) => bytes,
        other => other.to_key().into_bytes(),
    }
}

fn digest(field: &Scalar<'_>) -> Option<[u8; 32]> {
    let Scalar::String(text) = field else { return None };
    text.as_ref().try_into().ok()
}

fn lenient(payload: &[u8]) -> Result<Request<'_>, Refusal> {
    let document = Document::parse(payload)?;
    let envelope = match document.root().kind() {
        Kind::Array => Some(document.root()),
        Kind::Object(class) if class.eq_ignore_ascii_case(b"ArrayObject") => {
            document.root().field("1")
        }
        _ => None,
    };
    let field = |name: &str| {
        envelope?.field(name).filter(|found| !matches!(found.scalar(), Some(Scalar::Null)))
    };
    let required = |name: &'static str| field(name).ok_or(Refusal::Missing(name));
    let value =
        || field("value").map_or(Ok(reply::NULL.into()), |value| value.serialize().map(Cow::Owned));

    let (cmd, key) = (required("cmd")?, required("key")?);
    let command = match cmd.kind() {
        Kind::Scalar(Scalar::Bool(true)) => Command::Get,
        Kind::Scalar(name) => match &*name.to_text() {
            b"get" => Command::Get,
            b"set" => Command::Set(value()?),
            b"add" => Command::Add(value()?),
            b"increment" => Command::Increment(
                field("step").map_or(Some(Number::Int(0)), |step| step.scalar()?.operand()),
            ),
            b"cas" => Command::Cas {
                md5: field("md5").and_then(ValueRef::scalar).and_then(digest),
                value: value()?,
            },
            b"delete" => Command::Delete,
            other => return Err(Refusal::UnknownCommand(other.to_vec())),
        },
        Kind::Array => return Err(Refusal::UnknownCommand(b"Array".to_vec())),
        Kind::Object(_) | Kind::Opaque => return Err(Refusal::CommandType),
    };
    Ok(Request { key: key_text(key.scalar().ok_or(Refusal::KeyType)?.clone()), command })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stock_path_agrees_with_the_lenient_one_on_every_damaged_request() {
        let md5 = Scalar::string(&[b'a'; 32]).serialize();
        // Slot 6 is an enum both in a `set` and in a `cas`.
        let value =
            br#"a:4:{i:0;E:3:"S:H";i:1;E:3:"S:D";i:2;d:1.5;s:1:"a";O:1:"A":1:{s:1:"b";r:6;}}"#;
        let mut payloads = Vec::new();
        for key in [&br#"s:1:"k";"#[..], b"i:-10;", b"d:1.5;", b"b:1;", b"N;"] {
            let mut six: [Vec<u8>; 6] = Default::default();
            encode::get(key, &mut six[0]);
            encode::delete(key, &mut six[1]);
            encode::set(key, value, &mut six[2]);
            encode::add(key, value, &mut six[3]);
            encode::increment(key, br#"s:1:"3";"#, &mut six[4]);
            encode::cas(key, &md5, value, &mut six[5]);
            for payload in &six {
                assert_eq!(Decoder::default().stock(payload).is_some(), key != b"N;");
                assert!(has_stock_fields(payload));
            }
            payloads.extend(six);
        }
        let mut decoder = Decoder::default();
        for payload in payloads {
            for (at, byte) in
                (0..payload.len()).flat_map(|at| b"01467a;}\"-".map(|byte| (at, byte)))
            {
                let mut damaged = payload.clone();
                damaged[at] = byte;
                assert_eq!(
                    decoder.decode(&damaged),
                    lenient(&damaged),
                    "{}",
                    damaged.escape_ascii()
                );
            }
        }
    }
}
