//! Reading the steps of a chunk vector. docs/write-vectors.md describes the format.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use lockstep_model::chunks::Rows;

use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Script, Step, Swapped, all_rows, clear_row, fresh_namespace};
use crate::text::{abbreviate, number, split_argument, split_word};
use crate::vector::{Line, Reader, Vector, read};

pub fn script(vector: &Vector) -> Result<Script> {
    let (namespace, mut steps) = (fresh_namespace(), Vec::new());
    read(vector, &namespace, |reader| {
        while let Some(line) = reader.take() {
            let step = steps.push_mut(step(line, reader)?);
            if let Call::Get { key, snapshot: false } = step.call.clone() {
                let snapshot = Step { call: Call::Get { key, snapshot: true }, ..step.clone() };
                steps.push(snapshot);
            }
        }
        steps.first().map(drop).context("the case has no step")
    })?;
    Ok(Script { namespace, steps })
}

/// A call, and the lines after it that say what it may answer.
fn step(line: &Line, reader: &mut Reader<'_>) -> Result<Step> {
    let call = call(line, reader)?;
    let (mut allowed, mut rows, mut swapped) = (Vec::new(), Rows::new(), Vec::new());
    while let Some(Line { word, rest, .. }) =
        reader.take_if(|word| matches!(word, "expect" | "row" | "swapped"))
    {
        match (&**word, &call) {
            ("expect", _) => allowed.push(expectation(rest, &call, reader)?),
            ("row", Call::Rows { .. }) => rows.extend([pair(rest, reader)?]),
            (_, Call::Rows { .. }) => {
                let (chunk_size, rest) = split_word(rest);
                let (chunk_size, (key, value)) =
                    (number::<NonZeroUsize>(chunk_size)?.get(), pair(rest, reader)?);
                swapped.push(Swapped { chunk_size, key, value });
            }
            _ => bail!("`{word}` must follow `rows`"),
        }
    }
    match call {
        Call::Rows { .. } if allowed.is_empty() || rows.len() + swapped.len() > 0 => {
            allowed.push(Allowed::Rows(rows, swapped))
        }
        Call::Get { .. } if allowed.is_empty() => bail!("a read needs an `expect` line"),
        _ if allowed.is_empty() => allowed.push(Allowed::Exactly(Answer::Ok)),
        _ => {}
    }
    Ok(Step { call, allowed, line: line.number })
}

fn bytes(text: &str, reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    ensure!(!text.is_empty(), "an argument is missing; write an empty one as <x>");
    reader.expand(text)
}

fn pair(text: &str, reader: &mut Reader<'_>) -> Result<(Vec<u8>, Vec<u8>)> {
    let (key, value) = split_argument(text);
    Ok((bytes(key, reader)?, bytes(value, reader)?))
}

fn call(Line { word, rest, .. }: &Line, reader: &mut Reader<'_>) -> Result<Call> {
    let mut key = || {
        ensure!(
            split_argument(rest).1.is_empty(),
            "expected one key; write a space in it as <x 20>"
        );
        bytes(rest, reader)
    };
    Ok(match &**word {
        "set" => {
            let (via, rest) = split_word(rest);
            let (chunk_size, rest) = split_word(rest);
            let via = Via::ALL.into_iter().find(|it| it.to_string() == via);
            let via = via.context("expected `set atomic|swap|transaction CHUNK_SIZE KEY VALUE`")?;
            let (chunk_size, (key, value)) = (number(chunk_size)?, pair(rest, reader)?);
            Call::Set { key, value, chunk_size, via }
        }
        "set-both" => {
            let (first, rest) = split_argument(rest);
            let (first, (second, value)) = (bytes(first, reader)?, pair(rest, reader)?);
            // No case need clear them, then.
            let is_inside =
                |key: &&Vec<u8>| key.starts_with(reader.scope.namespace.prefix.as_bytes());
            ensure!([&first, &second].iter().all(is_inside), "both keys must start with <prefix>");
            Call::SetBoth { keys: [first, second], value }
        }
        "get" | "snapshot" => Call::Get { key: key()?, snapshot: word == "snapshot" },
        "delete" => Call::Delete { key: key()? },
        "put" => pair(rest, reader).map(|(key, value)| Call::Put { key, value })?,
        "clear" => clear_row(key()?),
        "rows" if rest.is_empty() => all_rows(reader.scope.namespace),
        "rows" => key().map(|begin| Call::Rows { end: [&begin[..], &[0]].concat(), begin })?,
        "expect" | "row" | "swapped" => bail!("`{word}` must follow a call"),
        _ => bail!("unknown step {:?}", abbreviate(word, 40)),
    })
}

fn expectation(text: &str, call: &Call, reader: &mut Reader<'_>) -> Result<Allowed> {
    let (word, rest) = split_word(text);
    let (first, second) = split_word(rest);
    Ok(match (word, rest) {
        ("ok", "") => Allowed::Exactly(Answer::Ok),
        ("missing", "") => Allowed::Exactly(Answer::Missing),
        ("invalid", "") => Allowed::Invalid,
        ("corrupted", "") => Allowed::Corrupted,
        ("refused", "") => Allowed::Refused,
        ("last", "") if matches!(call, Call::Get { .. }) => Allowed::Last,
        ("value", _) => Allowed::Exactly(Answer::Value(bytes(rest, reader)?)),
        ("too-large", _) => Allowed::Exactly(Answer::TooLarge {
            value_size: number(first)?,
            max_size: number(second)?,
        }),
        ("digest", _) => {
            Allowed::Digest { count: number(first)?, md5: second.to_ascii_lowercase() }
        }
        _ => bail!("{:?} is no answer that this call can expect", abbreviate(text, 40)),
    })
}
