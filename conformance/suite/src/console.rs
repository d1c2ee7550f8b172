//! What a run says while it goes on, and what its user types.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::text::printable;

/// Shows `text` on a terminal, in place of the last. An empty text clears the line.
pub fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K{text}");
    }
}

/// Tells of trouble at once, in a run that goes on.
pub fn warn(trouble: &str) {
    show_progress("");
    // Unlike `eprintln`, this does not panic if nobody reads any more.
    let _ = writeln!(std::io::stderr(), "lockstep: {}", printable(trouble));
}

/// Words as one command line for a POSIX shell.
pub fn shell_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// Reads `500ms`, `2m`, or a bare number of seconds.
pub fn parse_time(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{text}{unit}"))?;
    ensure!(!time.is_zero() && time <= YEAR, "the time must be more than zero and at most a year");
    Ok(time)
}
