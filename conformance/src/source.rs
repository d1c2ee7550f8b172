//! The line syntax that vector, requirement and known-failure files share.

mod lines;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use include_dir::{Dir, include_dir};
pub use lines::LineReader;

use crate::requirements::{self, Requirement};

pub(crate) static EMBEDDED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/vectors");

/// The version of every format that this release writes and reads.
pub const FORMAT_VERSION: &str = "1";

/// A file's name and text.
#[derive(Debug, Clone)]
pub struct Source {
    /// The path, as errors and reports show it.
    pub name: String,
    /// The contents.
    pub text: String,
}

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

/// A case of any suite: the lines that all cases have, and steps that only its suite can read.
#[derive(Debug, Clone)]
pub struct CaseText {
    /// `group/name`.
    pub name: String,
    /// The file that holds it.
    pub file: String,
    /// The number of its `case` line.
    pub line: usize,
    /// What it tests.
    pub requirement: &'static Requirement,
    /// Its `origin` line, which says whether it was recorded, and from what.
    pub origin: Option<Line>,
    /// Why it must not run on a live target, if it says so.
    pub disposable: Option<String>,
    /// Its other lines.
    pub steps: Vec<Line>,
}

/// Splits off the first word.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

impl Source {
    /// Reads a user's file.
    pub fn read(path: &Path) -> Result<Self> {
        let (mut reader, mut text) = (LineReader::open(path)?, String::new());
        while let Some(line) = reader.next_text()? {
            text.extend([line, "\n"]);
        }
        Ok(Source { name: path.display().to_string(), text })
    }

    /// The built-in files under `vectors/FOLDER`, by name.
    pub fn embedded(folder: &str) -> Vec<Self> {
        let files = EMBEDDED.get_dir(folder).into_iter().flat_map(Dir::files);
        files
            .map(|file| Source {
                name: format!("vectors/{}", file.path().display()),
                text: String::from_utf8_lossy(file.contents()).into_owned(),
            })
            .collect()
    }

    /// An error that points at a line.
    pub fn error(&self, line: &Line, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}:{}: {cause}", self.name, line.number)
    }

    /// The lines after the first, which must name `format` and its version.
    pub fn lines(&self, format: &str) -> Result<Vec<Line>> {
        let mut reader = LineReader::new(self.name.clone(), self.text.as_bytes());
        reader.expect_format(format)?;
        std::iter::from_fn(|| reader.next_line().transpose()).collect()
    }

    /// The cases of a vector file.
    pub fn cases(&self, format: &str) -> Result<Vec<CaseText>> {
        let lines = self.lines(format)?;
        ensure!(!lines.is_empty(), "{}: the file holds no case", self.name);
        lines
            .chunk_by(|_, next| next.word != "case")
            .map(|lines| self.case(&lines[0], &lines[1..]))
            .collect()
    }

    fn case(&self, opening: &Line, body: &[Line]) -> Result<CaseText> {
        let is_name_char = |letter: char| letter.is_alphanumeric() || "/-_.".contains(letter);
        if opening.word != "case"
            || opening.rest.is_empty()
            || !opening.rest.chars().all(is_name_char)
        {
            return Err(self.error(
                opening,
                "expected `case NAME`, with a name of letters, digits and / - _ .",
            ));
        }
        let (headers, steps): (Vec<&Line>, Vec<&Line>) = body
            .iter()
            .partition(|line| matches!(&*line.word, "requires" | "origin" | "disposable"));
        let mut seen = HashSet::new();
        if let Some(again) = headers.iter().find(|line| !seen.insert(&line.word)) {
            return Err(self.error(again, format!("a second `{}` in one case", again.word)));
        }
        let header = |word: &str| headers.iter().copied().find(|line| line.word == word);
        let cited = header("requires")
            .ok_or_else(|| self.error(opening, "the case has no `requires` line"))?;
        let unknown = || {
            self.error(
                cited,
                format!("no requirement is named {:?}; --list shows them", cited.rest),
            )
        };
        Ok(CaseText {
            name: opening.rest.clone(),
            file: self.name.clone(),
            line: opening.number,
            requirement: requirements::find(&cited.rest).ok_or_else(unknown)?,
            origin: header("origin").cloned(),
            disposable: header("disposable").map(|line| line.rest.clone()),
            steps: steps.into_iter().cloned().collect(),
        })
    }
}

/// The cases of several files, whose names must all differ.
pub fn all_cases(sources: &[Source], format: &str) -> Result<Vec<CaseText>> {
    let mut cases = Vec::new();
    for source in sources {
        cases.extend(source.cases(format)?);
    }
    let mut names = HashSet::new();
    if let Some(again) = cases.iter().find(|case| !names.insert(&case.name)) {
        bail!("{}:{}: there is already a case named {}", again.file, again.line, again.name);
    }
    Ok(cases)
}
