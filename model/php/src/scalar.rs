use std::borrow::Cow;
use std::fmt::NumBuffer;

use crate::token::{write_int, write_quoted};
use crate::{Key, Number, float, number};

/// A PHP value that holds no others.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "PHP's own type names")]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Cow<'a, [u8]>),
}

impl<'a> Scalar<'a> {
    /// A string that borrows its bytes.
    pub fn string(bytes: &'a [u8]) -> Self {
        Scalar::String(Cow::Borrowed(bytes))
    }

    /// Appends what `serialize` returns.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Scalar::Null => out.push(b'N'),
            Scalar::Bool(false) => out.extend_from_slice(b"b:0"),
            Scalar::Bool(true) => out.extend_from_slice(b"b:1"),
            Scalar::Int(int) => write_int(b"i:", int.format_into(&mut NumBuffer::new()), out),
            Scalar::Float(value) => {
                out.extend_from_slice(b"d:");
                float::write_shortest(*value, out);
            }
            Scalar::String(bytes) => write_quoted(b"s:", bytes, out),
        }
        out.push(b';');
    }

    /// What `serialize` returns.
    pub fn serialize(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    /// The key that `$array[$this]` uses.
    pub fn to_key(&self) -> Key<'a> {
        match self {
            Scalar::Null => Key::from_bytes(&b""[..]),
            Scalar::Bool(flag) => Key::Int(i64::from(*flag)),
            Scalar::Int(int) => Key::Int(*int),
            Scalar::Float(value) => Key::Int(float::wrap_to_int(*value)),
            Scalar::String(bytes) => Key::from_bytes(bytes.clone()),
        }
    }

    /// What `(string) $this` returns.
    pub fn to_text(&self) -> Cow<'a, [u8]> {
        match self {
            Scalar::Null | Scalar::Bool(false) => Cow::Borrowed(b""),
            Scalar::Bool(true) => Cow::Borrowed(b"1"),
            Scalar::Int(int) => Key::Int(*int).into_bytes(),
            Scalar::Float(value) => Cow::Owned(float::display_text(*value)),
            Scalar::String(bytes) => bytes.clone(),
        }
    }

    /// The number that this is, if `is_numeric` says that it is one.
    pub fn numeric(&self) -> Option<Number> {
        match self {
            Scalar::Null | Scalar::Bool(_) => None,
            Scalar::Int(int) => Some(Number::Int(*int)),
            Scalar::Float(value) => Some(Number::Float(*value)),
            Scalar::String(bytes) => number::leading(bytes)
                .filter(|found| found.is_whole_string)
                .map(|found| found.number),
        }
    }

    /// The number that `+` takes this for, or `None` where `+` throws a `TypeError`.
    pub fn operand(&self) -> Option<Number> {
        match self {
            Scalar::Null => Some(Number::Int(0)),
            Scalar::Bool(flag) => Some(Number::Int(i64::from(*flag))),
            Scalar::String(bytes) => number::leading(bytes).map(|found| found.number),
            Scalar::Int(_) | Scalar::Float(_) => self.numeric(),
        }
    }
}

impl From<Number> for Scalar<'_> {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => Scalar::Int(int),
            Number::Float(value) => Scalar::Float(value),
        }
    }
}
