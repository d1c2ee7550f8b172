//! Reading the steps of a server's vector. docs/write-vectors.md describes the format.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::stock;

use super::footprint::written_keys;
use super::script::{Action, Expectation, Script, Step};
use crate::namespace::Namespace;
use crate::text::{abbreviate, number, split_argument};
use crate::vector::{Line, Reader, Vector, read};

/// The first word of such a file.
pub const FORMAT: &str = "lockstep-wire-vectors";
const MAX_PAUSE_MS: u64 = 60_000;

/// `vector` on fresh keys.
pub fn script(vector: &Vector) -> Result<Script> {
    let namespace = Namespace::fresh();
    let steps = steps(vector, &namespace)?;
    Ok(Script { written: written_keys(&steps, &namespace).into_iter().collect(), namespace, steps })
}

pub fn steps(vector: &Vector, namespace: &Namespace) -> Result<Vec<Step>> {
    read(vector, namespace, |reader| {
        let steps = block(reader)?;
        reader.line = vector.line;
        let expects = steps.iter().any(|step| !step.action.expectations().is_empty());
        expects.then_some(steps).context("the case expects nothing")
    })
}

/// Reads up to the next `or` or `end` of this block.
fn block(reader: &mut Reader<'_>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    while let Some(line) = reader.take_if(|word| word != "or" && word != "end") {
        let action = match &*line.word {
            "either" => either(line, reader)?,
            _ => action(line, |text| reader.expand(text))?,
        };
        let reply = (line.word == "given").then(|| Action::reply(TRUE));
        steps.extend(
            [action].into_iter().chain(reply).map(|action| Step { action, line: line.number }),
        );
    }
    Ok(steps)
}

fn either<'v>(mut marker: &'v Line, reader: &mut Reader<'v>) -> Result<Action> {
    let mut branches = Vec::new();
    while marker.word != "end" {
        ensure!(marker.rest.is_empty(), "`either` and `or` stand alone on their lines");
        let first = branches.push_mut(block(reader)?).first().map(|step| &step.action);
        reader.line = marker.number;
        let decides = matches!(first, Some(Action::Expect(it)) if *it != Expectation::Quiet);
        ensure!(decides, "a branch must start with `reply`, `closed` or `refused`");
        marker = reader.take().expect("the block has its end");
    }
    Ok(Action::Either(branches))
}

/// The request of `given`, which makes `key` hold `value`.
pub fn given(key: &[u8], value: &[u8]) -> Vec<u8> {
    if value == NULL { stock::delete(key) } else { stock::set(key, value) }
}

/// What a line does that opens or closes no block. `expand` gives the bytes of its texts.
pub fn action(line: &Line, mut expand: impl FnMut(&str) -> Result<Vec<u8>>) -> Result<Action> {
    let (word, rest) = (&*line.word, &*line.rest);
    // A value can be long, so only a line that has several arguments is split.
    let (first, second) = if word == "reply" { (rest, "") } else { split_argument(rest) };
    let (md5, third) = if word == "cas" { split_argument(second) } else { ("", "") };
    Ok(match word {
        "get" | "delete" if first.is_empty() || !second.is_empty() => {
            bail!("expected `{word} KEY`")
        }
        "set" | "add" | "increment" | "given" if second.is_empty() => {
            bail!("expected `{word} KEY VALUE`")
        }
        "cas" if third.is_empty() => bail!("expected `cas KEY MD5 VALUE`"),
        "get" => Action::Send(stock::get(&expand(first)?)),
        "delete" => Action::Send(stock::delete(&expand(first)?)),
        "set" => Action::Send(stock::set(&expand(first)?, &expand(second)?)),
        "add" => Action::Send(stock::add(&expand(first)?, &expand(second)?)),
        "increment" => Action::Send(stock::increment(&expand(first)?, &expand(second)?)),
        "cas" => Action::Send(stock::cas(&expand(first)?, &expand(md5)?, &expand(third)?)),
        "given" => Action::Send(given(&expand(first)?, &expand(second)?)),
        "send" => Action::Send(expand(rest)?),
        "write" => Action::Write(expand(rest)?),
        "cut" => {
            let bytes = expand(second)?;
            Action::Cut(cut_offsets(&String::from_utf8_lossy(&expand(first)?), bytes.len())?, bytes)
        }
        "reply" => Action::reply(expand(rest)?),
        "on" => {
            let name = String::from_utf8(expand(rest)?).ok().filter(|name| !name.is_empty());
            Action::On(name.context("expected `on NAME`")?)
        }
        "pause" => match number(rest)? {
            milliseconds @ ..=MAX_PAUSE_MS => Action::Pause(Duration::from_millis(milliseconds)),
            _ => bail!("a pause lasts at most {MAX_PAUSE_MS} milliseconds"),
        },
        "closed" | "refused" | "quiet" | "disconnect" | "half-close" if !rest.is_empty() => {
            bail!("`{word}` stands alone on its line")
        }
        "closed" => Action::Expect(Expectation::Closed),
        "refused" => Action::Expect(Expectation::Refused),
        "quiet" => Action::Expect(Expectation::Quiet),
        "half-close" => Action::HalfClose,
        "disconnect" => Action::Disconnect,
        _ => bail!("unknown step {:?}", abbreviate(word, 40)),
    })
}

fn cut_offsets(text: &str, length: usize) -> Result<Vec<usize>> {
    let offsets: Vec<usize> = match text {
        "every" => (1..length).collect(),
        _ => text.split(',').map(number).collect::<Result<_>>()?,
    };
    let is_inside = offsets.iter().all(|offset| (1..length).contains(offset));
    ensure!(
        offsets.is_sorted() && is_inside,
        "offsets must rise, and lie inside the {length} bytes"
    );
    Ok(offsets)
}
