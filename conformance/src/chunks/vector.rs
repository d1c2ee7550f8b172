//! Reading the steps of a chunk vector. docs/chunk-suite.md describes the format.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstep_model::chunks::Rows;

use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Step, all_rows, clear_row, fresh_namespace};
use crate::namespace::Namespace;
use crate::source::{CaseText, Line, Source, all_cases, split_word};
use crate::text::{Scope, abbreviate, number, split_argument};

/// The first word of a chunk vector file.
pub const FORMAT: &str = "lockstep-chunk-vectors";
/// The most that the texts of one case may stand for.
const MAX_BYTES: usize = 512 << 20;

/// The cases in a user's files, or the built-in ones if there are no files. Every step of a user's
/// is read, so that a mistake shows before anything runs.
pub fn load(paths: &[PathBuf]) -> Result<Vec<CaseText>> {
    if paths.is_empty() {
        return all_cases(&Source::embedded("chunks"), FORMAT);
    }
    let cases = all_cases(
        &paths.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>()?,
        FORMAT,
    )?;
    cases.iter().try_for_each(|case| script(case, &fresh_namespace()).map(drop))?;
    Ok(cases)
}

/// The steps of `case`, with its keys in `namespace`.
pub(super) fn script(case: &CaseText, namespace: &Namespace) -> Result<Vec<Step>> {
    ensure!(!case.steps.is_empty(), "{}:{}: the case has no step", case.file, case.line);
    let at =
        |line: &Line, cause: anyhow::Error| anyhow!("{}:{}: {cause:#}", case.file, line.number);
    let mut reader = Reader { namespace, bytes: 0 };
    let mut steps = Vec::new();
    for lines in case.steps.chunk_by(|_, next| matches!(&*next.word, "expect" | "row")) {
        let call = reader.call(&lines[0]).map_err(|cause| at(&lines[0], cause))?;
        let (mut allowed, mut rows) = (Vec::new(), Rows::new());
        for line in &lines[1..] {
            let read = match (&*line.word, &call) {
                ("expect", _) => reader.allowed(&line.rest, &call).map(|one| allowed.push(one)),
                (_, Call::Rows { .. }) => reader.pair(&line.rest).map(|row| rows.extend([row])),
                _ => Err(anyhow!("`row` must follow `rows`")),
            };
            read.map_err(|cause| at(line, cause))?;
        }
        match call {
            Call::Rows { .. } if allowed.is_empty() || !rows.is_empty() => {
                allowed.push(Allowed::Exactly(Answer::Rows(rows)))
            }
            Call::Get { .. } if allowed.is_empty() => {
                return Err(at(&lines[0], anyhow!("a read needs an `expect` line")));
            }
            _ if allowed.is_empty() => allowed.push(Allowed::Exactly(Answer::Ok)),
            _ => {}
        }
        let step = Step { call, allowed, line: Some(lines[0].number) };
        if let Call::Get { key, snapshot: false } = &step.call {
            let snapshot =
                Step { call: Call::Get { key: key.clone(), snapshot: true }, ..step.clone() };
            steps.extend([step, snapshot]);
        } else {
            steps.push(step);
        }
    }
    Ok(steps)
}

struct Reader<'a> {
    namespace: &'a Namespace,
    bytes: usize,
}

impl Reader<'_> {
    fn bytes(&mut self, text: &str) -> Result<Vec<u8>> {
        ensure!(!text.is_empty(), "an argument is missing; write an empty one as <x>");
        let bytes = Scope { namespace: self.namespace, round: None }.expand(text)?;
        self.bytes += bytes.len();
        ensure!(self.bytes <= MAX_BYTES, "the case holds more than {MAX_BYTES} bytes");
        Ok(bytes)
    }

    fn pair(&mut self, text: &str) -> Result<(Vec<u8>, Vec<u8>)> {
        let (key, value) = split_argument(text);
        Ok((self.bytes(key)?, self.bytes(value)?))
    }

    fn key(&mut self, text: &str) -> Result<Vec<u8>> {
        ensure!(
            split_argument(text).1.is_empty(),
            "expected one key; write a space in it as <x 20>"
        );
        self.bytes(text)
    }

    fn call(&mut self, line: &Line) -> Result<Call> {
        let rest = &*line.rest;
        Ok(match &*line.word {
            "set" => {
                let (via, rest) = split_word(rest);
                let (chunk_size, rest) = split_word(rest);
                let via = Via::ALL.into_iter().find(|(_, name)| *name == via);
                let (via, _) =
                    via.context("expected `set atomic|swap|transaction CHUNK_SIZE KEY VALUE`")?;
                let (chunk_size, (key, value)) = (number(chunk_size)?, self.pair(rest)?);
                Call::Set { key, value, chunk_size, via }
            }
            word @ ("get" | "snapshot") => {
                Call::Get { key: self.key(rest)?, snapshot: word == "snapshot" }
            }
            "delete" => Call::Delete { key: self.key(rest)? },
            "put" => self.pair(rest).map(|(key, value)| Call::Put { key, value })?,
            "clear" => clear_row(self.key(rest)?),
            "rows" if rest.is_empty() => all_rows(self.namespace),
            "rows" => self
                .key(rest)
                .map(|begin| Call::Rows { end: [&begin[..], &[0]].concat(), begin })?,
            word @ ("expect" | "row") => bail!("`{word}` must follow a call"),
            word => bail!("unknown step {:?}", abbreviate(word, 40)),
        })
    }

    fn allowed(&mut self, text: &str, call: &Call) -> Result<Allowed> {
        let (word, rest) = split_word(text);
        let (first, second) = split_word(rest);
        Ok(match (word, rest) {
            ("ok", "") => Allowed::Exactly(Answer::Ok),
            ("missing", "") => Allowed::Exactly(Answer::Missing),
            ("invalid", "") => Allowed::Invalid,
            ("corrupted", "") => Allowed::Corrupted,
            ("refused", "") => Allowed::Refused,
            ("last", "") if matches!(call, Call::Get { .. }) => Allowed::Last,
            ("value", _) => Allowed::Exactly(Answer::Value(self.bytes(rest)?)),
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
}
