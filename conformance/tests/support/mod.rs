//! What several test programs share.
#![allow(dead_code, reason = "each program uses a part")]

pub mod far;

use std::process::{Command, Output};
use std::time::Duration;

use assert_cmd::assert::OutputAssertExt;
use libtest_mimic::{Failed, Trial};
use lockstep_suite::target::{Endpoint, Link, Server};
use lockstep_suite::{Framing, Options, Report, Target};
use lockstep_zoo::Zoo;
use tempfile::TempDir;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// For what must come, however busy this machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Requires this exit status and these pieces of output. Gives standard output, then standard error.
#[track_caller]
pub fn expect(output: Output, status: i32, parts: &[&str]) -> String {
    let text = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    output.assert().code(status);
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
    text
}

/// A test for each of these functions, under its name.
#[allow(unused_macros)]
macro_rules! trials {
    ($($test:ident),* $(,)?) => { vec![$(libtest_mimic::Trial::test(stringify!($test), $test)),*] };
}
#[allow(unused_imports)]
pub(crate) use trials;

/// Says what is lacking if there is no Python 3.10.
pub fn no_python() -> Option<&'static str> {
    let output = Command::new("python3").args(["-c", "int | None"]).output();
    (!output.is_ok_and(|output| output.status.success())).then_some("needs Python 3.10")
}

/// A test that shows as ignored, with the reason, where something is lacking.
pub fn needing(lack: Option<impl Into<String>>, trial: Trial) -> Trial {
    trial.with_ignored_flag(lack.is_some()).with_kind(lack.map(Into::into).unwrap_or_default())
}

/// A test for each original server, which gets its name and the path of its autoloader.
pub fn on_originals(
    test_name: &str,
    test: impl Fn(&'static str, &str) -> Result<(), Failed> + Copy + Send + 'static,
) -> [Trial; 2] {
    ["localzet", "globaldata"].map(|name| {
        let variable = format!("LOCKSTEP_{}", name.to_uppercase());
        let autoloader = std::env::var(&variable).map(|path| std::path::absolute(path).unwrap());
        let lack =
            autoloader.is_err().then(|| format!("needs {variable}, the path of its autoloader"));
        let run = move || test(name, autoloader?.to_str().unwrap());
        needing(lack, Trial::test(format!("{name}::{test_name}"), run))
    })
}

/// A working directory for some runs.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Folder(TempDir::new().unwrap())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    /// Tests that a script starts in the background ignore Ctrl-C, and so would their children.
    pub fn interruptible(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("env");
        command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_lockstep")]);
        command.args(arguments).current_dir(self.0.path());
        command
    }

    /// Runs, and requires this exit status and this piece of output.
    #[track_caller]
    pub fn expect(&self, arguments: &[&str], status: i32, part: &str) -> String {
        expect(self.command(arguments).output().unwrap(), status, &[part])
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

pub fn zoo(fault: &str) -> (Zoo, String) {
    let zoo = Zoo::start(lockstep_zoo::find(fault).unwrap()).unwrap();
    let address = zoo.address().to_string();
    (zoo, address)
}

pub fn launch(target: &str) -> Server {
    Server::start(&lockstep::parse_server(target).unwrap(), Framing::V1, true).unwrap()
}

pub fn connect(address: impl ToString) -> Link {
    Endpoint::unguarded(&address.to_string().parse().unwrap()).connect(PATIENCE).unwrap()
}

pub fn check(target: impl ToString, options: &Options) -> Report {
    let server = lockstep::parse_server(&target.to_string()).unwrap();
    Target::Server(server).check_blocking(options).unwrap()
}

/// The options that run these cases with the seed 1.
pub fn only(filter: &[&str]) -> Options {
    let filter = filter.iter().map(|pattern| pattern.to_string()).collect();
    Options { filter, seed: Some(1), ..Options::default() }
}

/// The seeds on which a fault of a zoo must be caught.
pub fn seeds() -> std::ops::RangeInclusive<u64> {
    1..=std::env::var("ZOO_SEEDS").map_or(1, |count| count.parse().unwrap())
}
