//! Reads a file a line at a time, however it was saved.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use crate::text::{MAX_BYTES, abbreviate, split_word};

/// The version of every format that this release writes and reads.
pub const FORMAT_VERSION: &str = "1";
/// This one also has a version 2, which adds lines to version 1.
pub const KNOWN_FAILURES_FORMAT: &str = "lockstep-known-failures";
/// Room for the longest text in hex.
const MAX_LINE_BYTES: usize = 5 * MAX_BYTES / 2;
const READ_BYTES: usize = 256 << 10;

/// A line that is neither blank nor a comment: its first word, and the rest.
#[derive(Debug, Clone)]
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    /// The first word.
    pub word: String,
    /// What follows it, trimmed.
    pub rest: String,
}

/// A line ends with LF, CRLF or CR.
#[derive(Debug)]
pub struct LineReader<R> {
    name: String,
    input: R,
    line: Vec<u8>,
    number: usize,
    ending: Option<u8>,
}

impl LineReader<BufReader<File>> {
    /// Opens a user's file.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        Ok(LineReader::new(name, BufReader::with_capacity(READ_BYTES, file)))
    }
}

impl<R: BufRead> LineReader<R> {
    /// Errors call the input `name`.
    pub fn new(name: String, input: R) -> Self {
        LineReader { name, input, line: Vec::new(), number: 0, ending: None }
    }

    /// That of the last line read, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Whether the input ended within the last line read.
    pub fn is_unterminated(&self) -> bool {
        self.ending.is_none() && self.line.len() <= MAX_LINE_BYTES
    }

    /// An error that points at the last line read.
    pub fn error(&self, cause: impl Display) -> anyhow::Error {
        anyhow!("{}:{}: {cause}", self.name, self.number.max(1))
    }

    /// The next line as it is written.
    pub fn next_text(&mut self) -> Result<Option<&str>> {
        if !self.advance().with_context(|| format!("cannot read {}", self.name))? {
            return Ok(None);
        }
        if self.line.len() > MAX_LINE_BYTES {
            return Err(self.error(format!("the line is longer than {MAX_LINE_BYTES} bytes")));
        }
        str::from_utf8(&self.line).map(Some).map_err(|error| {
            let byte = error.valid_up_to() + 1;
            self.error(format!("byte {byte} of the line is not UTF-8; save the file as UTF-8"))
        })
    }

    /// The next line that is neither blank nor a comment.
    pub fn next_line(&mut self) -> Result<Option<Line>> {
        while let Some(text) = self.next_text()? {
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() && !text.starts_with('#') {
                let (word, rest) = split_word(text);
                let (word, rest) = (word.to_owned(), rest.to_owned());
                return Ok(Some(Line { number: self.number, word, rest }));
            }
        }
        Ok(None)
    }

    /// Reads the first line, which must name one of `formats` and its version.
    pub fn expect_format<'f>(&mut self, formats: &[&'f str]) -> Result<&'f str> {
        let (word, version) = self.next_line()?.map(|it| (it.word, it.rest)).unwrap_or_default();
        let format = formats.iter().find(|format| **format == word).ok_or_else(|| {
            self.error(format!("the file must start with `{} {FORMAT_VERSION}`", formats[0]))
        })?;
        let cause = format!(
            "format version {:?} is not one that this release reads",
            abbreviate(&version, 40)
        );
        let is_read =
            version == FORMAT_VERSION || (*format, &*version) == (KNOWN_FAILURES_FORMAT, "2");
        is_read.then_some(*format).ok_or_else(|| self.error(cause))
    }

    /// Reads the first line, and says whether it names vectors of another suite than `format`'s.
    pub fn is_other_vector_format(&mut self, format: &str) -> Result<bool> {
        Ok(self.next_line()?.is_some_and(|it| it.word != format && it.word.ends_with("-vectors")))
    }

    fn advance(&mut self) -> std::io::Result<bool> {
        if self.ending == Some(b'\r') && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.line.clear();
        (self.number, self.ending) = (self.number + 1, None);
        while self.ending.is_none() && self.line.len() <= MAX_LINE_BYTES {
            let bytes = self.input.fill_buf()?;
            if bytes.is_empty() {
                break;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            self.line.extend_from_slice(&bytes[..end]);
            self.ending = bytes.get(end).copied();
            self.input.consume(end + usize::from(self.ending.is_some()));
        }
        Ok(true)
    }
}
