//! Large values, kept small everywhere but on the wire.
//!
//! A history holds the string `UNIT*COUNT` where the target saw `UNIT`, `COUNT` times over. No
//! command can tell the two apart, and the checker neither stores nor hashes megabytes.

use std::borrow::Cow;

use lockstep_model::frame::Framing;
use lockstep_php::{Lexer, Scalar, Token};

pub(super) const UNIT_BYTES: usize = 16;

/// The short form of a string of about `bytes` bytes.
pub(super) fn padded(unit: &[u8], bytes: usize) -> Vec<u8> {
    Scalar::string(&[unit, format!("*{}", bytes / UNIT_BYTES).as_bytes()].concat()).serialize()
}

/// What to send for `value`.
pub(super) fn expand(value: &[u8]) -> Cow<'_, [u8]> {
    let long_form = || {
        let content = string_in(value)?;
        let (unit, count) = content.split_at_checked(UNIT_BYTES)?;
        let count: usize = str::from_utf8(count.strip_prefix(b"*")?).ok()?.parse().ok()?;
        (count <= Framing::V1.max_request_bytes() / UNIT_BYTES)
            .then(|| Scalar::string(&unit.repeat(count)).serialize())
    };
    long_form().map_or(value.into(), Cow::Owned)
}

/// What to keep of `reply`. One that is not exactly a long form stays as it is, and fits no state.
pub(super) fn collapse(reply: Vec<u8>) -> Vec<u8> {
    let content = string_in(&reply).filter(|content| content.len() > UNIT_BYTES);
    let short = content.map(|content| padded(&content[..UNIT_BYTES], content.len()));
    short.filter(|short| expand(short) == reply).unwrap_or(reply)
}

fn string_in(value: &[u8]) -> Option<&[u8]> {
    match Lexer::new(value).token() {
        Ok(Token::Scalar(Scalar::String(Cow::Borrowed(content)))) => Some(content),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_value_collapses() {
        let short = padded(b"0123456789abcdef", 48);
        let long = expand(&short).into_owned();
        assert_eq!((long.len(), collapse(long.clone())), (56, short.clone()));
        for at in 0..long.len() {
            let mut damaged = long.clone();
            damaged[at] ^= 1;
            assert_eq!(collapse(damaged.clone()), damaged);
        }
        assert_ne!(collapse([&long[..], b"x"].concat()), short);
    }
}
