//! Any library as a [`Library`], through a subprocess. docs/chunk-adapters.md describes the protocol.

use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::library::{Library, Session};
use super::protocol::{Answer, Call, GREETING};
use crate::target::Log;
use crate::text::{MAX_BYTES, abbreviate, printable};

/// Room for the rows of the largest value that a vector can state, in hex.
const LONGEST_LINE: u64 = 3 * MAX_BYTES as u64;

/// The command that starts an adapter.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Given to it as `FDB_CLUSTER_FILE`.
    pub cluster_file: Option<std::path::PathBuf>,
}

impl Library for Adapter {
    fn open(&self) -> Result<Box<dyn Session>> {
        let (program, arguments) =
            self.words.split_first().context("the adapter's command is empty")?;
        let log = Log::new()?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(self.cluster_file.iter().map(|file| ("FDB_CLUSTER_FILE", file)));
        // In a group of its own it outlives Ctrl-C, and can still remove the case's keys.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.writer()?).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let (input, output) =
            (child.stdin.take().expect("piped"), child.stdout.take().expect("piped"));
        Ok(Box::new(Process {
            child,
            input,
            output: BufReader::with_capacity(1 << 16, output),
            log,
            has_greeted: false,
        }))
    }
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    log: Log,
    has_greeted: bool,
}

fn quoted(line: &str) -> String {
    printable(&abbreviate(line, 200))
}

impl Process {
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

    async fn exchange(&mut self, call: &Call) -> Result<Answer> {
        if !std::mem::replace(&mut self.has_greeted, true) {
            let line = self.read_line().await?;
            let words = line.trim_start_matches('\u{feff}').split_ascii_whitespace();
            ensure!(
                words.eq(GREETING.split(' ')),
                "the adapter must first write `{GREETING}`, and wrote: {}",
                quoted(&line)
            );
        }
        // If it has stopped reading, what it wrote last, or its exit status, says more than this error.
        let _ = self.input.write_all(&call.line()).await;
        let line = self.read_line().await?;
        Answer::parse(&line).with_context(|| {
            format!("the adapter wrote a line that is no answer: {}", quoted(&line))
        })
    }
}

impl Session for Process {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>> {
        self.exchange(call).boxed_local()
    }

    fn log(&mut self) -> Vec<String> {
        self.log.take()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            // This fails only when the group has already gone.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
