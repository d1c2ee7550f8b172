//! Requests as the stock clients write them. Keys, values and steps are serialized text.

use std::borrow::Cow;

use lockstep_php::{Lexer, Scalar, Token};

/// The slot that the value of a `set` or an `add` takes, from which its references count.
pub const VALUE_SLOT: u64 = 4;
/// The slot that the value of a `cas` takes.
pub const CAS_VALUE_SLOT: u64 = 5;

/// A PHP string as serialized text.
pub fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Scalar::string(bytes.as_ref()).serialize()
}

fn request(command: &str, fields: &[(&str, &[u8])]) -> Vec<u8> {
    let mut payload = Vec::with_capacity(fields.iter().map(|(_, text)| 40 + text.len()).sum());
    Token::Array(1 + fields.len() as u64).write(&mut payload);
    Scalar::string(b"cmd").write(&mut payload);
    Scalar::string(command.as_bytes()).write(&mut payload);
    for (name, text) in fields {
        Scalar::string(name.as_bytes()).write(&mut payload);
        payload.extend_from_slice(text);
    }
    payload.push(b'}');
    payload
}

/// The payload of a `get`.
pub fn get(key: &[u8]) -> Vec<u8> {
    request("get", &[("key", key)])
}

/// The payload of a `set`.
pub fn set(key: &[u8], value: &[u8]) -> Vec<u8> {
    request("set", &[("key", key), ("value", value)])
}

/// The payload of an `add`.
pub fn add(key: &[u8], value: &[u8]) -> Vec<u8> {
    request("add", &[("key", key), ("value", value)])
}

/// The payload of an `increment`.
pub fn increment(key: &[u8], step: &[u8]) -> Vec<u8> {
    request("increment", &[("key", key), ("step", step)])
}

/// The payload of a `cas`. `md5` is the digits alone.
pub fn cas(key: &[u8], md5: &[u8], value: &[u8]) -> Vec<u8> {
    request("cas", &[("md5", &string(md5)), ("key", key), ("value", value)])
}

/// The payload of a `delete`.
pub fn delete(key: &[u8]) -> Vec<u8> {
    request("delete", &[("key", key)])
}

/// The parts of such a payload. Those that it lacks are empty.
#[derive(Debug)]
#[allow(missing_docs, reason = "the protocol's own names")]
pub struct StockRequest<'p> {
    pub name: &'static str,
    pub key: &'p [u8],
    pub md5: Cow<'p, [u8]>,
    /// Or the step.
    pub value: &'p [u8],
}

impl<'p> StockRequest<'p> {
    /// The parts, if writing them again gives exactly `payload`.
    pub fn parse(payload: &'p [u8]) -> Option<Self> {
        let mut lexer = Lexer::new(payload);
        lexer.token().ok()?;
        let mut field = || {
            lexer.key().ok()?;
            let start = lexer.offset();
            let Token::Scalar(scalar) = lexer.token().ok()? else { return None };
            Some((scalar, &payload[start..lexer.offset()]))
        };
        let text = |(scalar, _)| if let Scalar::String(text) = scalar { Some(text) } else { None };
        let name = field().and_then(text)?;
        let md5 = if *name == *b"cas" { field().and_then(text)? } else { Cow::default() };
        let (_, key) = field()?;
        let value = lexer.key().ok().and_then(|_| payload.get(lexer.offset()..payload.len() - 1));
        let value = value.unwrap_or_default();
        let (name, again) = match (&*name, value.is_empty()) {
            (b"get", true) => ("get", get(key)),
            (b"delete", true) => ("delete", delete(key)),
            (b"set", false) => ("set", set(key, value)),
            (b"add", false) => ("add", add(key, value)),
            (b"increment", false) => ("increment", increment(key, value)),
            (b"cas", false) if !md5.is_empty() => ("cas", cas(key, &md5, value)),
            _ => return None,
        };
        (again == payload).then_some(StockRequest { name, key, md5, value })
    }
}
