use std::fmt::NumBuffer;

use crate::Scalar;

/// One piece of serialized text. An array's or object's entries and closing brace follow its token.
#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    /// `N`, `b`, `i`, `d`, `s` or `S`.
    Scalar(Scalar<'a>),
    /// `a:COUNT:{`. The count is only a claim.
    Array(u64),
    /// `O:…:"CLASS":COUNT:{`.
    Object {
        /// The class name.
        class: &'a [u8],
        /// The claimed number of properties.
        count: u64,
    },
    /// `C:`, an object that wrote its own body through `Serializable`.
    Custom {
        /// The class name.
        class: &'a [u8],
        /// Bytes that only the class can read.
        body: &'a [u8],
    },
    /// `E:`, holding `Class:Case`.
    Enum(&'a [u8]),
    /// `r:`, the same object as in an earlier slot. It takes a slot of its own.
    SameObject(u64),
    /// `R:`, a PHP reference (`&`) to an earlier slot. It takes no slot.
    Reference(u64),
}

impl Token<'_> {
    /// Appends the token as PHP spells it.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Token::Scalar(scalar) => scalar.write(out),
            Token::Array(count) => write_opening(b"a:", *count, out),
            Token::Object { class, count } => {
                write_quoted(b"O:", class, out);
                write_opening(b":", *count, out);
            }
            Token::Custom { class, body } => {
                write_quoted(b"C:", class, out);
                write_opening(b":", body.len() as u64, out);
                out.extend_from_slice(body);
                out.push(b'}');
            }
            Token::Enum(name) => {
                write_quoted(b"E:", name, out);
                out.push(b';');
            }
            Token::SameObject(slot) | Token::Reference(slot) => {
                write_int(
                    if matches!(self, Token::Reference(_)) { b"R:" } else { b"r:" },
                    slot.format_into(&mut NumBuffer::new()),
                    out,
                );
                out.push(b';');
            }
        }
    }

    /// How many entries follow, if this token opens an array or an object.
    #[inline]
    pub fn entry_count(&self) -> Option<u64> {
        match self {
            Token::Array(count) | Token::Object { count, .. } => Some(*count),
            _ => None,
        }
    }
}

#[inline(always)]
pub(crate) fn write_int(tag: &[u8], digits: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(tag);
    // Most are so short that a call to memcpy would cost more than the rest.
    match *digits.as_bytes() {
        [one] => out.push(one),
        [one, two] => out.extend_from_slice(&[one, two]),
        ref digits => out.extend_from_slice(digits),
    }
}

#[inline(always)]
pub(crate) fn write_quoted(tag: &[u8], bytes: &[u8], out: &mut Vec<u8>) {
    const FRAMING: usize = 26;
    out.reserve(bytes.len() + FRAMING);
    write_int(tag, bytes.len().format_into(&mut NumBuffer::new()), out);
    out.extend_from_slice(b":\"");
    out.extend_from_slice(bytes);
    out.push(b'"');
}

#[inline(always)]
fn write_opening(tag: &[u8], count: u64, out: &mut Vec<u8>) {
    write_int(tag, count.format_into(&mut NumBuffer::new()), out);
    out.extend_from_slice(b":{");
}
