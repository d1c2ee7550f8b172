//! Floats as PHP reads, prints and truncates them.

use std::fmt::NumBuffer;

use crate::number::short_natural;

/// `serialize` turns to the exponent form above this many integer digits.
const SERIALIZE_DIGITS: i32 = 17;
/// The default `precision` setting, which a cast to string uses.
const DISPLAY_DIGITS: i32 = 14;

/// Appends the text that `serialize` gives: the shortest digits that read back the same.
pub(crate) fn write_shortest(value: f64, out: &mut Vec<u8>) {
    if let Some(text) = non_finite_text(value) {
        return out.extend_from_slice(text);
    }
    // Rust's own formatting breaks ties otherwise: 1125899906842624.25 must end in ".2".
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value);
    // Here neither zmij nor PHP uses an exponent.
    if (1e-4..1e15).contains(&value.abs()) {
        out.extend_from_slice(text.trim_suffix(".0").as_bytes());
    } else {
        Decimal::read(text).write(SERIALIZE_DIGITS, out);
    }
}

/// Appends the text that `serialize` gives under `serialize_precision=17`.
pub(crate) fn write_17_digits(value: f64, out: &mut Vec<u8>) {
    match non_finite_text(value) {
        Some(text) => out.extend_from_slice(text),
        None => Decimal::read(&format!("{value:.16e}")).write(SERIALIZE_DIGITS, out),
    }
}

/// The text that a cast to string gives.
pub(crate) fn display_text(value: f64) -> Vec<u8> {
    if let Some(text) = non_finite_text(value) {
        return text.to_vec();
    }
    let mut decimal = Decimal::read(&format!("{value:.*e}", DISPLAY_DIGITS as usize - 1));
    // PHP keeps the trailing zeros when it rounds a 15-digit integer down on a tie.
    if (1e14..1e15).contains(&value.abs()) && value.abs() % 20.0 == 5.0 {
        decimal.count = DISPLAY_DIGITS as usize;
    }
    let mut out = Vec::new();
    decimal.write(DISPLAY_DIGITS, &mut out);
    out
}

fn non_finite_text(value: f64) -> Option<&'static [u8]> {
    match value {
        f64::INFINITY => Some(b"INF"),
        f64::NEG_INFINITY => Some(b"-INF"),
        _ => value.is_nan().then_some(b"NAN"),
    }
}

/// `0.DIGITS` times ten to the power `point`.
struct Decimal {
    negative: bool,
    digits: [u8; 32],
    count: usize,
    point: i32,
}

impl Decimal {
    fn read(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let point = exponent.parse().expect("a formatter wrote this exponent");
        let mut decimal =
            Decimal { negative: text.starts_with('-'), digits: [b'0'; 32], count: 0, point };
        let (mut written, mut in_fraction) = (0, false);
        for byte in mantissa.bytes() {
            match byte {
                b'-' => {}
                b'.' => in_fraction = true,
                b'0' if written == 0 => decimal.point -= i32::from(in_fraction),
                _ => {
                    decimal.digits[written] = byte;
                    written += 1;
                    decimal.point += i32::from(!in_fraction);
                    if byte != b'0' {
                        decimal.count = written;
                    }
                }
            }
        }
        decimal
    }

    fn write(&self, integer_digits: i32, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        let digits = &self.digits[..self.count];
        let point = self.point.unsigned_abs() as usize;
        if digits.is_empty() {
            out.push(b'0');
        } else if !(-3..=integer_digits).contains(&self.point) {
            out.extend_from_slice(&[digits[0], b'.']);
            out.extend_from_slice(&self.digits[1..self.count.max(2)]);
            out.extend_from_slice(if self.point.is_positive() { b"E+" } else { b"E" });
            out.extend_from_slice((self.point - 1).format_into(&mut NumBuffer::new()).as_bytes());
        } else if self.point <= 0 {
            out.extend_from_slice(&b"0.000"[..2 + point]);
            out.extend_from_slice(digits);
        } else {
            out.extend_from_slice(&self.digits[..point]);
            if digits.len() > point {
                out.push(b'.');
                out.extend_from_slice(&digits[point..]);
            }
        }
    }
}

/// The length of the decimal literal that `text` starts with, such as `-1`, `.5`, `5.` or `1e3`.
pub(crate) fn literal_length(text: &[u8]) -> Option<usize> {
    let past_sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let past_digits =
        |at: usize| at + text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let start = past_sign(0);
    let mut end = past_digits(start);
    if text.get(end) == Some(&b'.') {
        end = past_digits(end + 1);
    }
    if matches!(&text[start..end], b"" | b".") {
        return None;
    }
    if matches!(text.get(end), Some(b'e' | b'E')) {
        let exponent = past_sign(end + 1);
        if past_digits(exponent) > exponent {
            end = past_digits(exponent);
        }
    }
    Some(end)
}

/// The value of a literal that [`literal_length`] measured.
#[inline]
pub(crate) fn parse(literal: &[u8]) -> f64 {
    str::from_utf8(literal)
        .ok()
        .and_then(|text| text.parse().ok())
        .expect("Rust reads every literal that PHP does")
}

/// The decimal of up to 15 digits that `text` starts with, and what follows it. Its digits and its
/// power of ten are both exact as doubles, so one division rounds as a full parser would.
#[inline(always)]
pub(crate) fn parse_short(text: &[u8]) -> Option<(f64, &[u8])> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let unsigned = text.trim_prefix(b"-");
    let (whole, after) = short_natural(unsigned)?;
    let (fraction, rest, places) = match after {
        [b'.', digits @ ..] => {
            short_natural(digits).map(|(it, rest)| (it, rest, digits.len() - rest.len()))?
        }
        _ => (0, after, 0),
    };
    let power = POWERS.get(places).filter(|_| unsigned.len() - after.len() + places <= 15)?;
    let magnitude = (whole as i64 as f64 * power + fraction as i64 as f64) / power;
    Some((if unsigned.len() < text.len() { -magnitude } else { magnitude }, rest))
}

/// PHP's cast to integer: truncate, then wrap modulo 2^64. NAN and the infinities give 0.
pub(crate) fn wrap_to_int(value: f64) -> i64 {
    const TWO_POW_64: f64 = 18_446_744_073_709_551_616.0;
    (value % TWO_POW_64) as i128 as i64
}
