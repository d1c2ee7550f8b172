//! Numeric strings and addition.

use crate::float;

/// A PHP integer or float.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "PHP's own type names")]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl Number {
    fn to_float(self) -> f64 {
        match self {
            Number::Int(int) => int as f64,
            Number::Float(value) => value,
        }
    }
}

impl From<i32> for Number {
    fn from(int: i32) -> Self {
        Number::Int(int.into())
    }
}

impl From<i64> for Number {
    fn from(int: i64) -> Self {
        Number::Int(int)
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Number::Float(value)
    }
}

impl std::ops::Add for Number {
    type Output = Number;

    /// PHP's `+`: on overflow each operand becomes a float first.
    fn add(self, other: Number) -> Number {
        if let (Number::Int(left), Number::Int(right)) = (self, other)
            && let Some(sum) = left.checked_add(right)
        {
            return Number::Int(sum);
        }
        Number::Float(self.to_float() + other.to_float())
    }
}

/// The number at the start of a string.
pub(crate) struct Leading {
    pub number: Number,
    /// Only white space surrounds it.
    pub is_whole_string: bool,
}

const INT_MIN_DIGITS: &[u8] = b"9223372036854775808";

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c)
}

pub(crate) fn leading(text: &[u8]) -> Option<Leading> {
    let text = &text[text.iter().take_while(|byte| is_space(byte)).count()..];
    let (literal, rest) = text.split_at(float::literal_length(text)?);
    let number = match integer(literal, rest) {
        Some(int) => Number::Int(int),
        None => Number::Float(float::parse(literal)),
    };
    Some(Leading { number, is_whole_string: rest.iter().all(is_space) })
}

fn integer(literal: &[u8], rest: &[u8]) -> Option<i64> {
    let negative = literal[0] == b'-';
    let padding = literal.iter().take_while(|byte| matches!(byte, b'+' | b'-' | b'0')).count();
    let digits = &literal[padding..];
    if digits.len() > INT_MIN_DIGITS.len() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    if digits.len() == INT_MIN_DIGITS.len() {
        // PHP decides whether 19 digits fit by comparing C strings, so what follows them counts:
        // "-9223372036854775808 " is a float. A dangling "e+" moves the comparison one byte on.
        let skipped = usize::from(matches!(rest, [b'e' | b'E', b'+' | b'-', ..]));
        let compared = digits.iter().chain(rest).skip(skipped).take_while(|byte| **byte != 0);
        let order = compared.cmp(INT_MIN_DIGITS);
        if order.is_gt() || (order.is_eq() && !negative) {
            return None;
        }
    }
    let magnitude = wrapping_decimal(digits) as i64;
    Some(if negative { magnitude.wrapping_neg() } else { magnitude })
}

/// The value of ASCII digits, modulo 2^64.
pub(crate) fn wrapping_decimal(digits: &[u8]) -> u64 {
    digits
        .iter()
        .fold(0, |sum: u64, digit| sum.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')))
}

/// The one to 18 digits that `text` starts with, which cannot overflow, and what follows them.
#[inline(always)]
pub(crate) fn short_natural(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut length) = (0u64, 0);
    let text_end = text.len().min(18);
    while length < text_end
        && let digit @ 0..10 = text[length].wrapping_sub(b'0')
    {
        (number, length) = (number * 10 + u64::from(digit), length + 1);
    }
    (length > 0).then(|| (number, &text[length..]))
}
