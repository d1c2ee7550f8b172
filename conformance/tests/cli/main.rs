//! The `lockstep` binary, as a user runs it.

mod action;
mod bench;
mod broken_targets;
mod call;
mod diff;
mod export;
mod findings;
mod framing;
mod generated;
mod known_failures;
mod launching;
mod layering;
mod live;
mod overwriting;
mod own_trouble;
mod reports;
mod signals;
#[path = "../support/mod.rs"]
mod support;
mod traffic;
mod vector_files;

use std::time::{Duration, Instant};

use support::{Folder, zoo};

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
