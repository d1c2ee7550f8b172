//! The text of a user's file, or of a built-in one.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use include_dir::{Dir, include_dir};

use super::lines::{Line, LineReader};

pub static EMBEDDED: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/vectors");

/// A file's name and text.
#[derive(Debug, Clone, Default)]
pub struct Source {
    /// The path, as errors and reports show it.
    pub name: String,
    /// The contents.
    pub text: String,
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
        reader.expect_format(&[format])?;
        std::iter::from_fn(|| reader.next_line().transpose()).collect()
    }
}

/// Writes a file that a person maintains, so that a failure half-way leaves the old text whole.
pub fn replace_file(path: &Path, text: &str) -> Result<()> {
    let replace = || -> std::io::Result<()> {
        let file = std::fs::File::options().create(true).append(true).open(path)?;
        let path = path.canonicalize()?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.as_file().set_permissions(file.metadata()?.permissions())?;
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(&path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
