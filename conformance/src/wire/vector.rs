//! Reading the steps of a wire vector. docs/vectors.md describes the format.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstep_model::commands::{NULL, TRUE};
use lockstep_php::Scalar;
use lockstep_wire::encode;

use super::script::{Action, Expectation, Step, encoded};
use crate::namespace::Namespace;
use crate::source::{CaseText, Line, Source, all_cases};
use crate::text::{Scope, abbreviate, number, split_argument};

/// The first word of a wire vector file.
pub const FORMAT: &str = "lockstep-wire-vectors";

/// Limits on one case, once its `repeat` blocks are unrolled.
const MAX_STEPS: usize = 4_000_000;
const MAX_BYTES: usize = 512 << 20;
const MAX_NESTING: usize = 16;
const MAX_PAUSE_MS: u64 = 60_000;
const TOO_MANY_STEPS: &str = "the case has more than 4,000,000 steps";

/// The built-in cases.
pub fn builtin() -> Vec<CaseText> {
    all_cases(&Source::embedded("wire"), FORMAT).expect("the built-in vectors are well formed")
}

/// The cases in a user's files. Every step is read, so that a mistake shows before anything runs.
pub fn load(paths: &[PathBuf]) -> Result<Vec<CaseText>> {
    let cases = all_cases(
        &paths.iter().map(|path| Source::read(path)).collect::<Result<Vec<Source>>>()?,
        FORMAT,
    )?;
    cases.iter().try_for_each(|case| script(case, &Namespace::fresh()).map(drop))?;
    Ok(cases)
}

/// The steps of `case`, with its keys in `namespace`.
pub fn script(case: &CaseText, namespace: &Namespace) -> Result<Vec<Step>> {
    let mut reader = Reader { case, steps: 0, bytes: 0 };
    let mut lines = &case.steps[..];
    let steps = reader.block(&mut lines, Scope { namespace, round: None }, 0)?;
    if let Some(stray) = lines.first() {
        return Err(reader.error(stray, anyhow!("`{}` stands outside any block", stray.word)));
    }
    ensure!(
        steps.iter().any(|step| !step.action.expectations().is_empty()),
        "{}:{}: the case expects nothing",
        case.file,
        case.line
    );
    Ok(steps)
}

struct Reader<'c> {
    case: &'c CaseText,
    steps: usize,
    bytes: usize,
}

impl Reader<'_> {
    fn error(&self, line: &Line, cause: anyhow::Error) -> anyhow::Error {
        anyhow!("{}:{}: {cause:#}", self.case.file, line.number)
    }

    fn require(&self, holds: bool, line: &Line, cause: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(line, anyhow!("{cause}"))) }
    }

    /// Reads up to the next `or` or `end` of this block, and leaves that in `lines`.
    fn block(&mut self, lines: &mut &[Line], scope: Scope<'_>, depth: usize) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while let Some((line, rest)) =
            lines.split_first().filter(|(line, _)| !matches!(&*line.word, "or" | "end"))
        {
            *lines = rest;
            self.steps += 1;
            self.require(self.steps <= MAX_STEPS, line, TOO_MANY_STEPS)?;
            self.require(depth <= MAX_NESTING, line, "blocks nest more than 16 deep")?;
            let action = match &*line.word {
                "repeat" => {
                    steps.extend(self.repeat(line, lines, scope, depth + 1)?);
                    continue;
                }
                "either" => self.either(line, lines, scope, depth + 1)?,
                _ => {
                    action(line, scope, &mut self.bytes).map_err(|cause| self.error(line, cause))?
                }
            };
            steps.push(Step { action, line: line.number });
            if line.word == "given" {
                let action = Action::Expect(Expectation::Reply(TRUE.to_vec()));
                steps.push(Step { action, line: line.number });
            }
        }
        Ok(steps)
    }

    fn repeat(
        &mut self,
        opening: &Line,
        lines: &mut &[Line],
        scope: Scope<'_>,
        depth: usize,
    ) -> Result<Vec<Step>> {
        let rounds: i64 = number(&opening.rest).map_err(|cause| self.error(opening, cause))?;
        let (body, steps_before) = (*lines, self.steps);
        let mut steps = Vec::new();
        for round in 0..rounds.max(1) {
            *lines = body;
            steps.extend(self.block(lines, Scope { round: Some(round), ..scope }, depth)?);
            self.require(
                rounds > 0 && !steps.is_empty(),
                opening,
                "`repeat` needs a count of 1 or more, and a step",
            )?;
            // The first round tells, so a count that is too high is refused before it is unrolled.
            let all = (self.steps - steps_before).saturating_mul(rounds as usize);
            self.require(round > 0 || all <= MAX_STEPS - steps_before, opening, TOO_MANY_STEPS)?;
        }
        self.require(
            lines.split_off_first().is_some_and(|line| line.word == "end"),
            opening,
            "this `repeat` has no `end`",
        )?;
        Ok(steps)
    }

    fn either(
        &mut self,
        opening: &Line,
        lines: &mut &[Line],
        scope: Scope<'_>,
        depth: usize,
    ) -> Result<Action> {
        let mut branches = Vec::new();
        let mut marker = opening;
        while marker.word != "end" {
            self.require(
                marker.rest.is_empty(),
                marker,
                "`either` and `or` stand alone on their lines",
            )?;
            let branch = self.block(lines, scope, depth)?;
            let decides = |step: &Step| matches!(&step.action, Action::Expect(expectation) if *expectation != Expectation::Quiet);
            self.require(
                branch.first().is_some_and(decides),
                marker,
                "a branch must start with `reply`, `closed` or `refused`",
            )?;
            branches.push(branch);
            marker = lines
                .split_off_first()
                .ok_or_else(|| self.error(opening, anyhow!("this `either` has no `end`")))?;
        }
        Ok(Action::Either(branches))
    }
}

/// The request of `given`, which makes `key` hold `value`.
pub fn given(key: &[u8], value: &[u8]) -> Vec<u8> {
    encoded(
        |out| if value == NULL { encode::delete(key, out) } else { encode::set(key, value, out) },
    )
}

/// What a line does that opens or closes no block. `total` counts the bytes of its case.
pub fn action(line: &Line, scope: Scope<'_>, total: &mut usize) -> Result<Action> {
    let mut expand = |text: &str| -> Result<Vec<u8>> {
        let bytes = scope.expand(text)?;
        *total += bytes.len();
        ensure!(*total <= MAX_BYTES, "the case holds more than {MAX_BYTES} bytes");
        Ok(bytes)
    };
    let (word, rest) = (&*line.word, &*line.rest);
    // A value can be long, so only a line that has several arguments is split.
    let (first, second) = if word == "reply" { (rest, "") } else { split_argument(rest) };
    let (md5, third) = if word == "cas" { split_argument(second) } else { ("", "") };
    Ok(match word {
        "get" | "delete" if !first.is_empty() && second.is_empty() => {
            let (command, key) =
                (if word == "get" { encode::get } else { encode::delete }, expand(first)?);
            Action::Send(encoded(|out| command(&key, out)))
        }
        "set" | "add" | "increment" if !second.is_empty() => {
            let command = match word {
                "set" => encode::set,
                "add" => encode::add,
                _ => encode::increment,
            };
            let (key, value) = (expand(first)?, expand(second)?);
            Action::Send(encoded(|out| command(&key, &value, out)))
        }
        "cas" if !third.is_empty() => {
            let (key, md5, value) =
                (expand(first)?, Scalar::string(&expand(md5)?).serialize(), expand(third)?);
            Action::Send(encoded(|out| encode::cas(&key, &md5, &value, out)))
        }
        "given" if !second.is_empty() => Action::Send(given(&expand(first)?, &expand(second)?)),
        "get" | "delete" => bail!("expected `{word} KEY`"),
        "set" | "add" | "increment" | "given" => bail!("expected `{word} KEY VALUE`"),
        "cas" => bail!("expected `cas KEY MD5 VALUE`"),
        "send" => Action::Send(expand(rest)?),
        "write" => Action::Write(expand(rest)?),
        "cut" => {
            let bytes = expand(second)?;
            Action::Cut(cut_offsets(&String::from_utf8_lossy(&expand(first)?), bytes.len())?, bytes)
        }
        "reply" => Action::Expect(Expectation::Reply(expand(rest)?)),
        "on" => Action::On(
            String::from_utf8(expand(rest)?)
                .ok()
                .filter(|name| !name.is_empty())
                .context("expected `on NAME`")?,
        ),
        "pause" => {
            let milliseconds = number(rest)?;
            ensure!(
                milliseconds <= MAX_PAUSE_MS,
                "a pause lasts at most {MAX_PAUSE_MS} milliseconds"
            );
            Action::Pause(Duration::from_millis(milliseconds))
        }
        "closed" | "refused" | "quiet" | "disconnect" if !rest.is_empty() => {
            bail!("`{word}` stands alone on its line")
        }
        "closed" => Action::Expect(Expectation::Closed),
        "refused" => Action::Expect(Expectation::Refused),
        "quiet" => Action::Expect(Expectation::Quiet),
        "disconnect" => Action::Disconnect,
        _ => bail!("unknown step {:?}", abbreviate(word, 40)),
    })
}

fn cut_offsets(text: &str, length: usize) -> Result<Vec<usize>> {
    let offsets: Vec<usize> = if text == "every" {
        (1..length).collect()
    } else {
        text.split(',').map(number).collect::<Result<_>>()?
    };
    ensure!(
        offsets.is_sorted() && offsets.iter().all(|offset| (1..length).contains(offset)),
        "offsets must rise, and lie inside the {length} bytes"
    );
    Ok(offsets)
}
