//! The binary, as an operator runs it.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

pub const BINARY: &str = env!("CARGO_BIN_EXE_lockstep-server");

pub fn command(setup: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$0\" {arguments}"), BINARY]);
    command.envs([("LOCKSTEP_LISTEN", "127.0.0.1:0"), ("LOCKSTEP_LOG_FORMAT", "json")]);
    command
}

/// Requires that it fails with these arguments, and gives this cause.
#[track_caller]
pub fn refuses(arguments: &str, cause: &str) {
    let mut child = command("", arguments).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let said = String::from_iter(lines.take_while(|line| !line.contains(r#""listening""#)));
    let _ = (!said.contains(cause)).then(|| child.kill());
    assert_eq!(child.wait().unwrap().code(), Some(1), "{said}");
}

pub struct Process {
    pub child: Child,
    pub log: BufReader<ChildStderr>,
    /// The log's first line.
    pub started: serde_json::Value,
}

impl Process {
    /// Starts it after the shell commands in `setup`.
    pub fn start(setup: &str, arguments: &str) -> Self {
        let mut child = command(setup, arguments).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap());
        let mut process = Process { child, log, started: Default::default() };
        process.started = process.next_line();
        process
    }

    pub fn next_line(&mut self) -> serde_json::Value {
        let mut line = String::new();
        self.log.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"))
    }

    /// The next line of the log that holds `text`.
    pub fn line_with(&mut self, text: &str) -> serde_json::Value {
        std::iter::repeat_with(|| self.next_line())
            .find(|it| it.to_string().contains(text))
            .unwrap()
    }

    pub fn http(&self, path: &str) -> String {
        let (mut stream, mut text) =
            (crate::support::connect(self.started["metrics"].as_str().unwrap()), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        stream.read_to_string(&mut text).unwrap();
        text
    }

    #[track_caller]
    pub fn expect_metrics(&self, lines: &[&str]) {
        let metrics = self.http("/metrics");
        for line in lines {
            assert!(metrics.lines().any(|found| found == *line), "{line} is not in {metrics}");
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Stops it gracefully, and gives its exit status.
    pub fn stop(&mut self) -> Option<i32> {
        self.terminate();
        self.child.wait().unwrap().code()
    }

    pub fn address(&self) -> &str {
        self.started["address"].as_str().unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        crate::support::connect(self.address())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// A figure of proc_pid_status(5), such as `VmRSS`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Processor time, in hundredths of a second.
    pub fn ticks(&self) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
