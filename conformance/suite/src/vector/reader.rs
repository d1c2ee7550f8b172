//! Hands a suite the steps of a vector a line at a time, with its `repeat` blocks unrolled.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::lines::Line;
use super::text::Vector;
use crate::namespace::Namespace;
use crate::text::{Scope, number};

/// Limits on one case, once it is unrolled.
const MAX_STEPS: usize = 4_000_000;
const MAX_BYTES: usize = 512 << 20;
const MAX_NESTING: usize = 16;

pub struct Reader<'v> {
    /// Each with the round of its innermost `repeat`.
    lines: VecDeque<(&'v Line, Option<i64>)>,
    pub scope: Scope<'v>,
    /// The number of the line that an error is about.
    pub line: usize,
    bytes: usize,
}

/// Reads `vector` with `parse`, and gives any error its place in the file.
pub fn read<T>(
    vector: &Vector,
    namespace: &Namespace,
    parse: impl FnOnce(&mut Reader<'_>) -> Result<T>,
) -> Result<T> {
    let scope = Scope { namespace, round: None };
    let mut reader = Reader { lines: VecDeque::new(), scope, line: vector.line, bytes: 0 };
    let parsed = reader.unroll(&mut &vector.steps[..], "", 0).and_then(|_| parse(&mut reader));
    parsed.map_err(|cause| anyhow!("{}:{}: {cause:#}", vector.file, reader.line))
}

impl<'v> Reader<'v> {
    /// Takes the next line. Every block in the lines has its `end`.
    pub fn take(&mut self) -> Option<&'v Line> {
        self.take_if(|_| true)
    }

    /// Takes the next line if its first word is wanted.
    pub fn take_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'v Line> {
        let (line, round) = self.lines.pop_front_if(|(line, _)| is_wanted(&line.word))?;
        (self.line, self.scope.round) = (line.number, round);
        Some(line)
    }

    /// The bytes that a text of the last line stands for.
    pub fn expand(&mut self, text: &str) -> Result<Vec<u8>> {
        let bytes = self.scope.expand(text)?;
        self.bytes += bytes.len();
        ensure!(self.bytes <= MAX_BYTES, "the case holds more than {MAX_BYTES} bytes");
        Ok(bytes)
    }

    /// Takes the lines of the block that the word `block` opened, and gives its `end` if it has one.
    fn unroll(
        &mut self,
        lines: &mut &'v [Line],
        block: &str,
        depth: usize,
    ) -> Result<Option<&'v Line>> {
        let opening = self.line;
        ensure!(depth <= MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        while let Some(line) = lines.split_off_first() {
            self.line = line.number;
            match (&*line.word, block) {
                (word @ ("end" | "or"), "") => bail!("`{word}` stands outside any block"),
                ("end", _) => return Ok(Some(line)),
                ("or", "repeat" | "together") => break,
                ("repeat", _) => self.repeat(lines, number(&line.rest)?, depth + 1)?,
                (word @ ("either" | "together"), _) => {
                    self.lines.push_back((line, None));
                    let end = self.unroll(lines, word, depth + 1)?;
                    self.lines.extend(end.map(|end| (end, None)));
                }
                _ => self.lines.push_back((line, None)),
            }
        }
        self.line = opening;
        block.is_empty().then_some(None).with_context(|| format!("this `{block}` has no `end`"))
    }

    fn repeat(&mut self, lines: &mut &'v [Line], rounds: usize, depth: usize) -> Result<()> {
        let (opening, before) = (self.line, self.lines.len());
        self.unroll(lines, "repeat", depth)?;
        let body = self.lines.split_off(before);
        self.line = opening;
        let all = body.len().saturating_mul(rounds);
        ensure!(before.saturating_add(all) <= MAX_STEPS, "the case has more than 4,000,000 steps");
        let numbered = |index: usize| {
            let (line, inner) = body[index % body.len()];
            (line, inner.or(Some((index / body.len()) as i64)))
        };
        self.lines.extend((0..all).map(numbered));
        Ok(())
    }
}
