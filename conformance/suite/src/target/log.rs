//! What a launched process has printed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::text::abbreviate;

const LOG_BYTES: u64 = 16 << 10;
const LOG_LINES: usize = 6;

/// A temporary file, so that the process never blocks on a pipe that nobody reads.
#[derive(Debug)]
pub(crate) struct Log(File);

impl Log {
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Log(file))
    }

    /// For the process's output.
    pub fn writer(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    /// The end of what was printed since the last call.
    pub fn take(&mut self) -> Vec<String> {
        last_lines(&self.read().unwrap_or_default())
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let length = self.0.metadata()?.len();
        let mut bytes = vec![0; length.min(LOG_BYTES) as usize];
        // The process shares this file's position, and moves it with every line.
        self.0.read_exact_at(&mut bytes, length.saturating_sub(LOG_BYTES))?;
        self.0.set_len(0).map(|()| bytes)
    }
}

/// `cause`, with a line of `log` below it for each.
pub fn with_log(cause: impl std::fmt::Display, log: &[String]) -> anyhow::Error {
    anyhow::anyhow!("{cause:#}{}", log.iter().map(|line| format!("\n  {line}")).collect::<String>())
}

/// The lines of `output` that a failure shows.
pub fn last_lines(output: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(output);
    // PHP's stack frames would push the error itself out of view.
    let lines: Vec<&str> =
        text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).collect();
    lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|line| abbreviate(line, 200))
        .collect()
}
