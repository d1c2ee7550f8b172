//! An adapter: a subprocess that greets, and then writes one line for each line that it reads.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::log::Log;
use super::watchdog::Watchdog;
use crate::text::{MAX_BYTES, abbreviate, printable};

/// Room for the rows of the largest value that a vector can state, in hex.
const LONGEST_LINE: u64 = 3 * MAX_BYTES as u64;
pub const NO_ANSWER: &str =
    "no answer from the adapter in time; raise --timeout if it is only slow";

/// A running adapter. Dropping it kills its process group.
pub(crate) struct AdapterProcess {
    /// First, so that the adapter is killed before it can see its input end.
    _watchdog: Watchdog,
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    log: Log,
    /// Until it has been read.
    greeting: Option<&'static str>,
    offered: Vec<String>,
}

fn quoted(line: &str) -> String {
    printable(&abbreviate(line, 200))
}

impl AdapterProcess {
    /// Runs `words` with these variables. It must be called within a runtime.
    pub fn spawn(
        words: &[String],
        greeting: &'static str,
        variables: &[(String, OsString)],
    ) -> Result<Self> {
        let (program, arguments) = words.split_first().context("the adapter's command is empty")?;
        let (log, watchdog) = (Log::new()?, Watchdog::over_group("")?);
        let mut command = Command::new(program);
        command.args(arguments).envs(variables.iter().cloned());
        // In a group of its own it outlives Ctrl-C, and can still remove the case's keys.
        command.process_group(watchdog.group().as_raw_pid());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.writer()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let (input, output) =
            (child.stdin.take().expect("piped"), child.stdout.take().expect("piped"));
        let output = BufReader::with_capacity(1 << 16, output);
        let (_watchdog, greeting) = (watchdog, Some(greeting));
        Ok(AdapterProcess { _watchdog, child, input, output, log, greeting, offered: Vec::new() })
    }

    /// Sends `call`, which ends in a newline, and reads the answer with `parse`.
    pub async fn exchange<T>(
        &mut self,
        call: &[u8],
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T> {
        self.read_greeting().await?;
        // If it has stopped reading, what it wrote last, or its exit status, says more than this error.
        let _ = self.input.write_all(call).await;
        let line = self.read_line().await?;
        parse(&line).with_context(|| {
            format!("the adapter wrote a line that is no answer: {}", quoted(&line))
        })
    }

    /// Whether its greeting ends with `word`, among others.
    pub async fn offers(&mut self, word: &str) -> Result<bool> {
        self.read_greeting().await.map(|()| self.offered.iter().any(|offered| offered == word))
    }

    async fn read_greeting(&mut self) -> Result<()> {
        let Some(greeting) = self.greeting.take() else { return Ok(()) };
        let line = self.read_line().await?;
        let mut words = line.trim_start_matches('\u{feff}').split_ascii_whitespace();
        ensure!(
            greeting.split(' ').all(|word| words.next() == Some(word)),
            "the adapter must first write `{greeting}`, and wrote: {}",
            quoted(&line)
        );
        self.offered = words.map(str::to_owned).collect();
        Ok(())
    }

    /// The end of what it has written to standard error since the last call.
    pub fn log(&mut self) -> Vec<String> {
        self.log.take()
    }

    /// The next line that is not blank.
    async fn read_line(&mut self) -> Result<String> {
        let mut output = (&mut self.output).take(LONGEST_LINE);
        loop {
            let mut line = Vec::new();
            output.read_until(b'\n', &mut line).await?;
            ensure!(
                output.limit() > 0,
                "the adapter wrote a line of more than {LONGEST_LINE} bytes"
            );
            if line.is_empty() {
                bail!("the adapter ended ({})", self.child.wait().await?);
            }
            if !line.trim_ascii().is_empty() {
                return Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned());
            }
        }
    }
}
