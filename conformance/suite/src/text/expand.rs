//! From text to bytes.

use anyhow::{Context, Result, bail, ensure};
use lockstep_model::commands::md5_hex;
use lockstep_model::frame::frame;
use lockstep_model::stock;

use super::describe::{FILL_PERIOD, abbreviate};
use crate::namespace::Namespace;

/// The most bytes that one text may stand for.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_NESTING: usize = 16;

/// What a text is read against.
#[derive(Debug, Clone, Copy)]
pub struct Scope<'a> {
    /// The keys of the case.
    pub namespace: &'a Namespace,
    /// The round of the innermost `repeat` block, from 0.
    pub round: Option<i64>,
}

/// `length` bytes, of which byte i is (i + seed) mod 251.
pub fn fill(length: usize, seed: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..FILL_PERIOD.min(length))
        .map(|index| ((index + seed % FILL_PERIOD) % FILL_PERIOD) as u8)
        .collect();
    let mut bytes = period.repeat(length.div_ceil(FILL_PERIOD));
    bytes.truncate(length);
    bytes
}

/// Splits off the first word.
pub fn split_word(text: &str) -> (&str, &str) {
    let parts = text.split_once(char::is_whitespace);
    parts.map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits at the first space outside any directive.
pub fn split_argument(text: &str) -> (&str, &str) {
    let end = outermost(text, |letter| matches!(letter, b' ' | b'\t')).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

/// The first byte outside any directive that `wanted` accepts.
fn outermost(text: &str, wanted: impl Fn(u8) -> bool) -> Option<usize> {
    let mut depth = 0usize;
    text.bytes().position(|letter| {
        let found = depth == 0 && wanted(letter);
        depth = (depth + usize::from(letter == b'<')).saturating_sub(usize::from(letter == b'>'));
        found
    })
}

/// Reads a count, a size or an offset.
pub fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().ok().with_context(|| format!("expected a whole number, found {text:?}"))
}

impl Scope<'_> {
    /// The bytes that `text` stands for.
    pub fn expand(self, text: &str) -> Result<Vec<u8>> {
        self.nested(text, 0)
    }

    fn nested(self, mut text: &str, depth: usize) -> Result<Vec<u8>> {
        ensure!(depth <= MAX_NESTING, "directives nest more than {MAX_NESTING} deep");
        let mut bytes = Vec::new();
        while let Some((literal, opened)) = text.split_once('<') {
            let end = outermost(opened, |letter| letter == b'>')
                .context("a `<` is never closed; write a literal one as <x 3c>")?;
            bytes.extend_from_slice(literal.as_bytes());
            bytes.extend_from_slice(&self.directive(&opened[..end], depth + 1)?);
            within_limit(bytes.len())?;
            text = &opened[end + 1..];
        }
        bytes.extend_from_slice(text.as_bytes());
        Ok(bytes)
    }

    fn directive(self, directive: &str, depth: usize) -> Result<Vec<u8>> {
        let (name, argument) = split_word(directive);
        let inner = || self.nested(argument, depth);
        Ok(match name {
            "x" => hex::decode(argument).with_context(|| format!("{argument:?} is not hex"))?,
            "str" => stock::string(inner()?),
            "key" => self.namespace.serialized_key(inner()?),
            "prefix" if argument.is_empty() => self.namespace.prefix.clone().into(),
            "digits" if argument.is_empty() => self.namespace.digits.clone().into(),
            "md5" => md5_hex(&inner()?).into(),
            "frame" => frame(&inner()?),
            "fill" => {
                let (length, seed) = split_word(argument);
                fill(within_limit(number(length)?)?, number(seed)?)
            }
            "times" => {
                let (count, unit) = split_word(argument);
                let (count, unit) = (number::<usize>(count)?, self.nested(unit, depth)?);
                within_limit(count.saturating_mul(unit.len()))?;
                unit.repeat(count)
            }
            "n" => {
                let first: i64 = if argument.is_empty() { 0 } else { number(argument)? };
                first
                    .saturating_add(self.round.context("<n> stands outside any `repeat` block")?)
                    .to_string()
                    .into()
            }
            _ => bail!(
                "unknown directive <{}>; write a literal `<` as <x 3c>",
                abbreviate(directive, 40)
            ),
        })
    }
}

fn within_limit(length: usize) -> Result<usize> {
    ensure!(length <= MAX_BYTES, "the text stands for more than {MAX_BYTES} bytes");
    Ok(length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;
    use crate::text::{describe, describe_word, escape, escape_word, printable};

    fn expand(text: &str) -> Result<Vec<u8>> {
        Scope { namespace: &Namespace { prefix: "p:".into(), digits: "17".into() }, round: Some(2) }
            .expand(text)
    }

    #[test]
    fn each_directive_gives_its_bytes() {
        for (text, bytes) in [
            ("a\\b>c<x 003c>", &b"a\\b>c\0<"[..]),
            ("<key a b><str <prefix><digits>>", br#"s:5:"p:a b";s:4:"p:17";"#),
            ("<frame ping>", b"\0\0\0\x08ping"),
            ("<fill 3 250><times 2 a<n>,<n -5>>", b"\xfa\0\x01a2,-3a2,-3"),
            ("<md5 N;>", b"dcca48101505dd86b703689a604fe3c4"),
        ] {
            assert_eq!(expand(text).unwrap(), bytes, "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let too_deep = format!("{}{}", "<str ".repeat(100_000), ">".repeat(100_000));
        for (text, cause) in [
            ("<str a", "never closed"),
            ("<b>", "unknown directive <b>"),
            ("<x 0>", "not hex"),
            ("<fill ten 0>", "whole number"),
            ("<fill 99999999999 0>", "more than"),
            ("<times 9999999999999999999 abc>", "more than"),
            (&too_deep, "nest more than"),
        ] {
            assert!(expand(text).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }

    #[test]
    fn described_bytes_read_back_the_same_and_hold_no_control_character() {
        let namespace = Namespace::fresh();
        let piece = prop_oneof![
            prop::collection::vec(any::<u8>(), 0..4),
            "[ <>a\n\u{202e}\u{a0}я]{0,3}".prop_map(String::into_bytes),
            (0..600usize, 0..251usize).prop_map(|(length, seed)| fill(length, seed)),
            ("[ <a;]{1,3}", 0..90usize).prop_map(|(unit, count)| unit.repeat(count).into_bytes()),
            Just(namespace.key(b"")),
            Just(namespace.digits.clone().into_bytes()),
        ];
        let joined = prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.concat()).boxed();
        let quoted = joined.clone().prop_map(stock::string);
        let outcome = TestRunner::deterministic().run(
            &prop::collection::vec(prop_oneof![joined, quoted], 0..4),
            |parts| {
                let bytes = parts.concat();
                let mut texts = [
                    describe(&bytes, &namespace),
                    String::new(),
                    String::new(),
                    describe_word(&bytes, &namespace),
                ];
                escape(&bytes, &mut texts[1]);
                escape_word(&bytes, &mut texts[2]);
                prop_assert!(texts[2..].iter().all(|word| split_argument(word).1.is_empty()));
                for text in texts {
                    prop_assert_eq!(printable(text.trim()), text.clone());
                    let scope = Scope { namespace: &namespace, round: None };
                    prop_assert_eq!(&scope.expand(&text).unwrap(), &bytes);
                }
                Ok(())
            },
        );
        outcome.unwrap();
    }
}
