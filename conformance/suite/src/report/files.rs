//! Writing the forms to files.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::forms::Forms;

/// The mode of a file that holds an application's data.
pub const OWNER_ONLY: u32 = 0o600;

/// The context of an error in writing this report file.
#[derive(Debug)]
pub struct Unwritten(PathBuf);

impl std::fmt::Display for Unwritten {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "cannot write {}", self.0.display())
    }
}

/// Writes `result` to those that are given of a JUnit, a JSON, a Markdown and an HTML file. One that
/// cannot be written does not keep the others from it.
pub fn write_files(result: &impl Forms, paths: [&Option<PathBuf>; 4]) -> Result<()> {
    let forms: [&dyn Fn() -> Result<String>; 4] =
        [&|| result.junit(), &|| result.json(), &|| Ok(result.markdown()), &|| Ok(result.html())];
    let write = |(path, form): (&Option<PathBuf>, &dyn Fn() -> Result<String>)| {
        let Some(path) = path else { return Ok(()) };
        let written = write_file(path, &form()?, result.is_private());
        written.with_context(|| Unwritten(path.clone()))
    };
    Vec::from_iter(paths.into_iter().zip(forms).map(write)).into_iter().collect()
}

fn write_file(path: &Path, text: &str, is_private: bool) -> std::io::Result<()> {
    path.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
    let mode = if is_private { OWNER_ONLY } else { 0o666 };
    let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(path)?;
    // The file may have been there before, or be a device such as /dev/stdout.
    if is_private && file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    file.write_all(text.as_bytes())
}
