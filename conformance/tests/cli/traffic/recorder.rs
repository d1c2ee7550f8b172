//! A running `lockstep record`.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

pub struct Recorder {
    process: Child,
    output: BufReader<ChildStdout>,
    /// Where it listens.
    pub address: String,
}

impl Recorder {
    pub fn start(folder: &Path, arguments: &[&str]) -> Self {
        Recorder::start_with(Command::new(env!("CARGO_BIN_EXE_lockstep")), folder, arguments)
    }

    pub fn start_with(mut lockstep: Command, folder: &Path, arguments: &[&str]) -> Self {
        let mut process = lockstep
            .args(["record", "--listen", "127.0.0.1:0"])
            .args(arguments)
            .current_dir(folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut output, mut line) =
            (BufReader::new(process.stdout.take().unwrap()), String::new());
        output.read_line(&mut line).unwrap();
        let address = line.strip_prefix("listening on ").expect("it starts").trim().to_owned();
        Recorder { process, output, address }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Tells it to stop, and requires this exit status and this piece of output.
    #[track_caller]
    pub fn stop(mut self, status: i32, part: &str) -> String {
        self.signal(Signal::TERM);
        let mut text = String::new();
        self.output.read_to_string(&mut text).unwrap();
        let ended = self.process.wait().unwrap();
        assert!(ended.code() == Some(status) && text.contains(part), "{ended}:\n{text}");
        text
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
