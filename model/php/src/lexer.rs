use std::borrow::Cow;

use crate::number::{short_natural, wrapping_decimal};
use crate::{Key, ParseError, Problem, Scalar, Token, float};

/// Reads tokens with all the leniency of PHP's `unserialize`, and allocates nothing from a claim.
#[derive(Debug, Clone)]
pub struct Lexer<'a> {
    length: usize,
    rest: &'a [u8],
}

impl<'a> Lexer<'a> {
    /// Starts at the first byte of `input`.
    pub fn new(input: &'a [u8]) -> Self {
        Lexer { length: input.len(), rest: input }
    }

    /// How many bytes have been read.
    #[inline]
    pub fn offset(&self) -> usize {
        self.length - self.rest.len()
    }

    /// Reads the token that starts a value.
    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, ParseError> {
        match self.common_key() {
            Some(Key::Int(int)) => Ok(Token::Scalar(Scalar::Int(int))),
            Some(Key::String(bytes)) => Ok(Token::Scalar(Scalar::String(bytes))),
            None => self.common_value().map_or_else(|| self.any_token(), Ok),
        }
    }

    /// The fast path for the other tokens of a usual record.
    #[inline(always)]
    fn common_value(&mut self) -> Option<Token<'a>> {
        let (token, rest) = match self.rest {
            [b'a', b':', rest @ ..] => {
                let (count, rest) = short_natural(rest)?;
                (Token::Array(count), rest.strip_prefix(b":{")?)
            }
            [b'd', b':', rest @ ..] => {
                let (value, rest) = float::parse_short(rest)?;
                (Token::Scalar(Scalar::Float(value)), rest.strip_prefix(b";")?)
            }
            [b'b', b':', flag @ (b'0' | b'1'), b';', rest @ ..] => {
                (Token::Scalar(Scalar::Bool(*flag == b'1')), rest)
            }
            [b'N', b';', rest @ ..] => (Token::Scalar(Scalar::Null), rest),
            _ => return None,
        };
        self.rest = rest;
        Some(token)
    }

    /// The fast path for the two commonest tokens, when they start with a short run of digits.
    #[inline(always)]
    fn common_key(&mut self) -> Option<Key<'a>> {
        let [tag @ (b'i' | b's'), b':', rest @ ..] = self.rest else { return None };
        let (number, rest) = short_natural(rest)?;
        let (key, rest) = match (tag, rest) {
            (b'i', [b';', rest @ ..]) => (Key::Int(number as i64), rest),
            (b's', [b':', b'"', rest @ ..]) => {
                let (bytes, rest) = rest.split_at_checked(usize::try_from(number).ok()?)?;
                (Key::String(bytes.into()), rest.strip_prefix(b"\";")?)
            }
            _ => return None,
        };
        self.rest = rest;
        Some(key)
    }

    fn any_token(&mut self) -> Result<Token<'a>, ParseError> {
        let offset = self.offset();
        let token = self.next_token().ok_or(ParseError { offset, problem: Problem::Syntax })?;
        let names_are_valid = match token {
            Token::Object { class, .. } | Token::Custom { class, .. } => is_class_name(class),
            Token::Enum(name) => {
                memchr::memchr(b':', name).is_some_and(|colon| is_class_name(&name[..colon]))
            }
            _ => true,
        };
        if names_are_valid {
            Ok(token)
        } else {
            Err(ParseError { offset, problem: Problem::ClassName })
        }
    }

    /// Reads a key as it is spelled: `s:1:"5";` stays a string.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Key<'a>, ParseError> {
        match self.common_key() {
            Some(key) => Ok(key),
            None => self.any_key(),
        }
    }

    fn any_key(&mut self) -> Result<Key<'a>, ParseError> {
        let offset = self.offset();
        match self.any_token()? {
            Token::Scalar(Scalar::Int(int)) => Ok(Key::Int(int)),
            Token::Scalar(Scalar::String(bytes)) => Ok(Key::String(bytes)),
            _ => Err(ParseError { offset, problem: Problem::KeyType }),
        }
    }

    /// Reads the brace that ends an array or an object.
    #[inline]
    pub fn close(&mut self) -> Result<(), ParseError> {
        self.eat(b"}").ok_or(ParseError { offset: self.offset(), problem: Problem::Syntax })
    }

    fn next_token(&mut self) -> Option<Token<'a>> {
        let (token, ending): (Token<'a>, &[u8]) = match self.take(2)? {
            b"N;" => (Token::Scalar(Scalar::Null), b""),
            b"b:" => (Token::Scalar(Scalar::Bool(self.boolean()?)), b";"),
            b"i:" => (Token::Scalar(Scalar::Int(self.integer()?)), b";"),
            b"d:" => (Token::Scalar(Scalar::Float(self.float()?)), b";"),
            b"s:" => (Token::Scalar(Scalar::string(self.quoted()?)), b";"),
            b"S:" => (Token::Scalar(Scalar::String(Cow::Owned(self.escaped()?))), b"\";"),
            b"a:" => {
                (Token::Array(saturating_integer(false, self.required_digits()?) as u64), b":{")
            }
            b"O:" => (Token::Object { class: self.quoted()?, count: self.object_count()? }, b":{"),
            b"C:" => (Token::Custom { class: self.quoted()?, body: self.custom_body()? }, b"}"),
            b"E:" => (Token::Enum(self.quoted()?), b";"),
            b"r:" => (Token::SameObject(self.unsigned()?), b";"),
            b"R:" => (Token::Reference(self.unsigned()?), b";"),
            _ => return None,
        };
        self.eat(ending)?;
        Some(token)
    }

    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    #[inline]
    fn eat(&mut self, expected: &[u8]) -> Option<()> {
        // Byte by byte: these are too short to pay for a call to memcmp.
        for byte in expected {
            self.rest = self.rest.strip_prefix(&[*byte])?;
        }
        Some(())
    }

    fn digits(&mut self) -> &'a [u8] {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        self.rest = rest;
        digits
    }

    fn required_digits(&mut self) -> Option<&'a [u8]> {
        Some(self.digits()).filter(|digits| !digits.is_empty())
    }

    fn unsigned(&mut self) -> Option<u64> {
        self.required_digits().map(wrapping_decimal)
    }

    fn is_negative(&mut self) -> bool {
        self.eat(b"+").is_none() && self.eat(b"-").is_some()
    }

    fn boolean(&mut self) -> Option<bool> {
        self.eat(b"1").map(|()| true).or_else(|| self.eat(b"0").map(|()| false))
    }

    fn integer(&mut self) -> Option<i64> {
        Some(saturating_integer(self.is_negative(), self.required_digits()?))
    }

    /// Unlike an array's count, this one may have a sign, or no digits at all.
    fn object_count(&mut self) -> Option<u64> {
        self.eat(b":")?;
        u64::try_from(saturating_integer(self.is_negative(), self.digits())).ok()
    }

    fn custom_body(&mut self) -> Option<&'a [u8]> {
        let length = self.object_count()?;
        self.eat(b":{")?;
        self.take(length)
    }

    fn float(&mut self) -> Option<f64> {
        if let Some(length) = float::literal_length(self.rest) {
            return self.take(length as u64).map(float::parse);
        }
        let names =
            [(&b"NAN"[..], f64::NAN), (b"INF", f64::INFINITY), (b"-INF", f64::NEG_INFINITY)];
        let (name, value) = names.into_iter().find(|(name, _)| self.rest.starts_with(name))?;
        self.eat(name).map(|()| value)
    }

    fn quoted(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()?;
        self.eat(b":\"")?;
        let bytes = self.take(length)?;
        self.eat(b"\"").map(|()| bytes)
    }

    fn escaped(&mut self) -> Option<Vec<u8>> {
        let length = self.unsigned()?;
        self.eat(b":\"")?;
        let mut bytes = Vec::new();
        for _ in 0..length {
            bytes.push(match *self.rest.split_off_first()? {
                b'\\' => self.hex_digit()? * 16 + self.hex_digit()?,
                byte => byte,
            });
        }
        Some(bytes)
    }

    fn hex_digit(&mut self) -> Option<u8> {
        char::from(*self.rest.split_off_first()?).to_digit(16).map(|digit| digit as u8)
    }
}

fn saturating_integer(negative: bool, digits: &[u8]) -> i64 {
    const MOST_DIGITS: usize = 19;
    let digits = &digits[digits.iter().take_while(|digit| **digit == b'0').count()..];
    let magnitude = if digits.len() > MOST_DIGITS { u64::MAX } else { wrapping_decimal(digits) };
    if negative {
        0i64.saturating_sub_unsigned(magnitude)
    } else {
        0i64.saturating_add_unsigned(magnitude)
    }
}

pub(crate) fn is_class_name(name: &[u8]) -> bool {
    !matches!(name, [] | [b'\\', ..])
        && name
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'\\' | 0x80..))
}
