use std::borrow::Cow;
use std::fmt::NumBuffer;

use crate::token::{write_int, write_quoted};

/// An array key or a property name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key<'a> {
    /// An integer key.
    Int(i64),
    /// A string key.
    String(Cow<'a, [u8]>),
}

impl<'a> Key<'a> {
    /// The key that PHP makes of a string: `"5"` is the integer 5, while `"05"` and `"-0"` stay bytes.
    pub fn from_bytes(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let bytes = bytes.into();
        canonical_integer(&bytes).map_or(Key::String(bytes), Key::Int)
    }

    /// The key as text. Two keys made by [`Key::from_bytes`] are equal exactly when their texts are.
    #[inline]
    pub fn into_bytes(self) -> Cow<'a, [u8]> {
        match self {
            Key::Int(int) => Cow::Owned(int.to_string().into_bytes()),
            Key::String(bytes) => bytes,
        }
    }

    /// Appends the serialized key.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Key::Int(int) => write_int(b"i:", int.format_into(&mut NumBuffer::new()), out),
            Key::String(bytes) => write_quoted(b"s:", bytes, out),
        }
        out.push(b';');
    }
}

/// The integer that prints as exactly `text`, if there is one.
#[inline]
pub(crate) fn canonical_integer(text: &[u8]) -> Option<i64> {
    match text {
        b"0" => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}
