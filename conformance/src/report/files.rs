//! The forms that are written to files.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The mode of a file that holds an application's data.
pub const OWNER_ONLY: u32 = 0o600;

/// A result that can be written in every form.
pub trait Forms {
    /// JUnit XML.
    fn junit(&self) -> Result<String>;
    /// Versioned JSON.
    fn json(&self) -> Result<String>;
    /// A summary for a CI job.
    fn markdown(&self) -> String;
    /// One self-contained page.
    fn html(&self) -> String;
    /// Whether only their owner may read the files.
    fn is_private(&self) -> bool {
        false
    }
}

/// Where to write a report, besides the terminal.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ReportFiles {
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write a summary in Markdown, such as to "$GITHUB_STEP_SUMMARY"
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl ReportFiles {
    /// The files that were asked for.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.junit, &self.json, &self.markdown, &self.html].into_iter().flatten()
    }

    /// Writes them. One that cannot be written does not keep the others from it.
    pub fn write(&self, result: &impl Forms) -> Result<()> {
        let save = |path: &Option<PathBuf>, form: &dyn Fn() -> Result<String>| {
            let Some(path) = path else { return Ok(()) };
            write_file(path, &form()?, result.is_private())
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let outcomes = [
            save(&self.junit, &|| result.junit()),
            save(&self.json, &|| result.json()),
            save(&self.markdown, &|| Ok(result.markdown())),
            save(&self.html, &|| Ok(result.html())),
        ];
        outcomes.into_iter().collect()
    }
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
