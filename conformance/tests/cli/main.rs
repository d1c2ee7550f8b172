//! The `lockstep` binary, as a user runs it.

mod action;
mod bench;
mod broken_targets;
mod diff;
mod export;
mod framing;
mod generated;
mod known_failures;
mod launching;
mod layering;
mod live;
mod overwriting;
mod reports;
mod signals;
mod traffic;
mod vector_files;

use std::process::Command;
use std::time::{Duration, Instant};

use lockstep_zoo::Zoo;
use tempfile::TempDir;

struct Output {
    status: i32,
    /// Standard output, then standard error.
    text: String,
}

/// A working directory for some runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Folder(TempDir::new().unwrap())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    /// Tests that a script starts in the background ignore Ctrl-C, and so would their children.
    fn interruptible(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("env");
        command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_lockstep")]);
        command.args(arguments).current_dir(self.0.path());
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let output = self.command(arguments).output().unwrap();
        Output {
            status: output.status.code().unwrap(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    /// Runs, and requires this exit status and this piece of output.
    #[track_caller]
    fn expect(&self, arguments: &[&str], status: i32, part: &str) -> String {
        let output = self.run(arguments);
        assert!(
            output.status == status && output.text.contains(part),
            "status {}:\n{}",
            output.status,
            output.text
        );
        output.text
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn zoo(fault: &str) -> (Zoo, String) {
    let zoo = Zoo::start(lockstep_zoo::find(fault).unwrap()).unwrap();
    let address = zoo.address().to_string();
    (zoo, address)
}

/// Waits until something holds that must come about, however busy this machine is.
#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A report without its port and its time.
fn stable(report: &str, address: &str) -> String {
    report.replace(address, "HOST:PORT").rsplit_once(" checked in ").unwrap().0.to_owned()
}

fn vector(steps: &str) -> String {
    format!("lockstep-wire-vectors 1\ncase mine/one\nrequires set.stores\n{steps}\n")
}
