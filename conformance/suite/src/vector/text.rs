//! A file's lines as vectors.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::lines::Line;
use super::requirements::{self, Requirement};
use super::source::Source;

/// A written case of any suite: the lines that all have, and steps that only its suite can read.
#[derive(Debug, Clone)]
pub struct Vector {
    pub name: String,
    pub file: String,
    /// The number of its `case` line.
    pub line: usize,
    pub requirement: &'static Requirement,
    /// Its `origin` line, which says whether it was recorded, and from what.
    pub origin: Option<Line>,
    /// It says that it must not run on a live target.
    pub is_disposable: bool,
    pub steps: Vec<Line>,
}

impl Vector {
    /// Its origin and its steps as they are written, indented by their blocks.
    pub fn lines(&self) -> Vec<String> {
        let mut depth = 0usize;
        let indented = |Line { word, rest, .. }: &Line| {
            depth = depth.saturating_sub(matches!(&**word, "or" | "end").into());
            let line = format!("{}{word} {rest}", "  ".repeat(depth));
            depth += usize::from(matches!(&**word, "either" | "or" | "repeat" | "together"));
            line.trim_end().to_owned()
        };
        self.origin.iter().chain(&self.steps).map(indented).collect()
    }
}

/// The vectors of a file.
pub fn vectors_in(source: &Source, format: &str) -> Result<Vec<Vector>> {
    let lines = source.lines(format)?;
    ensure!(!lines.is_empty(), "{}: the file holds no case", source.name);
    let cases = lines.chunk_by(|_, next| next.word != "case");
    cases.map(|lines| vector(source, &lines[0], &lines[1..])).collect()
}

/// Fails if two of `vectors` have one name.
pub fn require_distinct(vectors: &[Vector]) -> Result<()> {
    let mut names = HashSet::new();
    if let Some(again) = vectors.iter().find(|vector| !names.insert(&vector.name)) {
        bail!("{}:{}: there is already a case named {}", again.file, again.line, again.name);
    }
    Ok(())
}

fn vector(source: &Source, opening: &Line, body: &[Line]) -> Result<Vector> {
    let Line { word, rest: name, number } = opening;
    let is_name_char = |letter: char| letter.is_alphanumeric() || "/-_.".contains(letter);
    if word != "case" || name.is_empty() || !name.chars().all(is_name_char) {
        let cause = "expected `case NAME`, with a name of letters, digits and / - _ .";
        return Err(source.error(opening, cause));
    }
    let is_header = |line: &&Line| matches!(&*line.word, "requires" | "origin" | "disposable");
    let (headers, steps): (Vec<&Line>, Vec<&Line>) = body.iter().partition(is_header);
    let mut seen = HashSet::new();
    if let Some(again) = headers.iter().find(|line| !seen.insert(&line.word)) {
        return Err(source.error(again, format!("a second `{}` in one case", again.word)));
    }
    let header = |word: &str| headers.iter().copied().find(|line| line.word == word);
    let uncited = || source.error(opening, "the case has no `requires` line");
    let cited = header("requires").ok_or_else(uncited)?;
    let unknown = format!("no requirement is named {:?}; --list shows them", cited.rest);
    Ok(Vector {
        name: name.clone(),
        file: source.name.clone(),
        line: *number,
        requirement: requirements::find(&cited.rest).ok_or_else(|| source.error(cited, unknown))?,
        origin: header("origin").cloned(),
        is_disposable: header("disposable").is_some(),
        steps: steps.into_iter().cloned().collect(),
    })
}
