//! Faults that depend on one key or one value.

use lockstep_model::commands::Command::{Add, Cas, Increment};
use lockstep_model::commands::{NULL, md5_hex};
use lockstep_php::{Lexer, Number, Scalar, Token};

use super::{Fault, contains, damage, replace_first, sequential};
use crate::connection::Hook::{Key, Step, Value};

pub(super) const FAULTS: &[Fault] = &[
    sequential(
        "key-cut-at-250",
        "only the first 250 bytes of a key count",
        Key(|key| key.truncate(250)),
    ),
    sequential(
        "key-ends-at-nul",
        "a key ends at its first NUL",
        Key(|key| {
            key.truncate(memchr::memchr(0, key).unwrap_or(key.len()));
        }),
    ),
    sequential(
        "key-ignores-case",
        "keys are compared without ASCII case",
        Key(|key| key.make_ascii_lowercase()),
    ),
    sequential(
        "key-trimmed",
        "white space at the end of a key is dropped",
        Key(|key| {
            key.truncate(key.trim_ascii_end().len());
        }),
    ),
    sequential(
        "key-lossy-utf8",
        "invalid UTF-8 in a key is replaced",
        Key(|key| {
            *key = String::from_utf8_lossy(key).into_owned().into();
        }),
    ),
    sequential(
        "key-32-bit",
        "integer keys wrap at 32 bits",
        Key(|key| {
            if let lockstep_php::Key::Int(int) = lockstep_php::Key::from_bytes(&key[..]) {
                *key = (int as i32).to_string().into();
            }
        }),
    ),
    sequential(
        "key-parsed-leniently",
        "\"05\" and \"+5\" are the key 5",
        Key(|key| {
            if let Ok(int) = String::from_utf8_lossy(key).parse::<i64>() {
                *key = int.to_string().into();
            }
        }),
    ),
    sequential(
        "key-middle-ignored",
        "a long key is known by its length and its first and last 64 bytes",
        Key(|key| {
            let end = key.len().saturating_sub(64);
            key.iter_mut().take(end).skip(64).for_each(|byte| *byte = 0);
        }),
    ),
    sequential(
        "key-is-its-hash",
        "keys are known by a 20-bit hash alone",
        Key(|key| {
            *key = md5_hex(key).as_bytes()[..5].into();
        }),
    ),
    sequential(
        "negative-zero-lost",
        "-0.0 in an array comes back as 0.0",
        Value(|value| {
            replace_first(value, b";d:-0;", b";d:0;");
        }),
    ),
    sequential(
        "float-15-digits",
        "a float keeps 15 significant digits",
        Value(|value| {
            if let Some(Scalar::Float(float)) = scalar(value) {
                *value =
                    Scalar::Float(format!("{float:.14e}").parse().unwrap_or(float)).serialize();
            }
        }),
    ),
    sequential(
        "crlf-translated",
        "CR LF in a string becomes LF LF",
        Value(|value| replace_first(value, b"\r\n", b"\n\n")),
    ),
    sequential(
        "long-binary-mangled",
        "in values over 4 kB, the byte 0xFF becomes '?'",
        Value(|value| {
            if value.len() > 4096 {
                replace_first(value, b"\xff", b"?");
            }
        }),
    ),
    sequential(
        "protected-made-public",
        "a one-letter protected property loses its mark",
        Value(|value| {
            replace_first(value, b"s:4:\"\0*\0", b"s:1:\"");
        }),
    ),
    sequential(
        "empty-object-is-array",
        "an empty stdClass in an array comes back as an array",
        Value(|value| {
            replace_first(value, b";O:8:\"stdClass\":0:{}", b";a:0:{}");
        }),
    ),
    sequential(
        "deep-value-nulled",
        "a value that ends 100 levels deep is stored as null",
        Value(|value| {
            if value.ends_with(&[b'}'; 100]) {
                *value = NULL.into();
            }
        }),
    ),
    sequential(
        "count-16-bit",
        "an array's count wraps at 65,536",
        Value(|value| {
            if let Ok(Token::Array(count @ 65_536..)) = Lexer::new(value).token() {
                replace_first(
                    value,
                    count.to_string().as_bytes(),
                    (count % 65_536).to_string().as_bytes(),
                );
            }
        }),
    ),
    sequential(
        "page-multiple-damaged",
        "a value of a whole number of 4096-byte pages is damaged at its end",
        Value(|value| {
            if value.len() % 4096 == 0 {
                damage(value);
            }
        }),
    ),
    sequential(
        "string-of-65535",
        "a string of exactly 65,535 bytes is taken for the null marker",
        Value(|value| {
            if value.starts_with(b"s:65535:") {
                *value = NULL.into();
            }
        }),
    ),
    sequential(
        "inline-limit-off-by-one",
        "a value of exactly 128 bytes overruns its inline buffer",
        Value(|value| {
            if value.len() == 128 {
                damage(value);
            }
        }),
    ),
    sequential(
        "chunks-in-text-order",
        "chunk 10 of 100,000 bytes sorts before chunk 2",
        Value(|value| {
            if let Some(chunks) = value.get_mut(200_000..1_100_000) {
                chunks.rotate_right(100_000);
            }
        }),
    ),
    sequential(
        "cas-references-shifted",
        "cas renumbers references as if it were set",
        Step(|step| {
            if let (Cas { .. }, Some(value)) = (step.command, &mut step.write) {
                replace_first(value, b";r:2;", b";r:3;");
                replace_first(value, b";R:2;", b";R:3;");
            }
        }),
    ),
    sequential(
        "add-over-empty-array",
        "add takes an empty array for a missing key",
        Step(|step| {
            if matches!(step.command, Add { .. }) && step.entry.value == b"a:0:{}" {
                step.run_on(NULL);
            }
        }),
    ),
    sequential(
        "increment-misses-false",
        "increment takes false for a missing key",
        Step(|step| {
            if matches!(step.command, Increment { .. }) && step.entry.value == b"b:0;" {
                step.run_on(NULL);
            }
        }),
    ),
    sequential(
        "increment-through-float",
        "integer sums above 2^53 lose their low bits",
        Step(|step| {
            if let (Increment { .. }, Some(Scalar::Int(sum))) = (step.command, scalar(&step.reply))
                && sum.unsigned_abs() < 1 << 62
            {
                step.sum_is(Scalar::Int(sum as f64 as i64).serialize());
            }
        }),
    ),
    sequential(
        "increment-stops-at-zero",
        "a positive counter cannot be taken below zero",
        Step(|step| {
            if let (Increment { .. }, Some(Scalar::Int(1..)), Some(Scalar::Int(..0))) =
                (step.command, scalar(&step.entry.value), scalar(&step.reply))
            {
                step.sum_is(b"i:0;".into());
            }
        }),
    ),
    sequential(
        "whole-sum-stored-as-int",
        "a whole float sum is answered as a float, stored as an integer",
        Step(|step| {
            if let (Increment { .. }, Some(Scalar::Float(sum))) =
                (step.command, scalar(&step.reply))
                && sum.fract() == 0.0
                && sum.abs() < 1e9
            {
                step.write = Some(Scalar::Int(sum as i64).serialize());
            }
        }),
    ),
    sequential(
        "zero-step-not-stored",
        "increment by 0 answers rightly and leaves a string a string",
        Step(|step| {
            if *step.command == (Increment { step: Some(Number::Int(0)) }) {
                step.write = None;
            }
        }),
    ),
    sequential(
        "cas-to-null-not-stored",
        "cas to null answers true and keeps the old value",
        Step(|step| {
            if matches!(step.command, Cas { value, .. } if value == NULL) {
                step.write = None;
            }
        }),
    ),
    sequential(
        "md5-last-digit-ignored",
        "cas compares 31 digits of the digest",
        Step(|step| {
            if let Cas { md5: Some(md5), value } = step.command
                && md5.starts_with(&md5_hex(&step.entry.value).as_bytes()[..31])
            {
                (step.reply, step.write) = (b"b:1;".into(), Some(value.clone()));
            }
        }),
    ),
    sequential(
        "md5-of-first-megabyte",
        "cas hashes only the first MiB of a value",
        Step(|step| {
            if let (Cas { .. }, Some(start)) =
                (step.command, step.entry.value.get(..1 << 20).map(<[u8]>::to_vec))
            {
                step.run_on(&start);
            }
        }),
    ),
    sequential(
        "stored-refusal-closes",
        "a get that returns the words \"bad request\" also closes",
        Step(|step| {
            step.connection.is_closing |=
                step.reply.len() < 30 && contains(&step.reply, b"bad request");
        }),
    ),
];

pub(super) fn scalar(value: &[u8]) -> Option<Scalar<'_>> {
    let Ok(Token::Scalar(scalar)) = Lexer::new(value).token() else { return None };
    Some(scalar)
}
