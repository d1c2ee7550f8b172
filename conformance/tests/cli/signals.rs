//! A run that is told to stop, or is killed, with children that do not want to.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::{Folder, eventually};

/// A shell and its own child, which both ignore SIGTERM and outlast any test.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $$ $! >pids.new; mv pids.new pids; wait";

fn start(folder: &Folder, arguments: &[&str]) -> Child {
    let run = folder
        .interruptible(arguments)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the children start", || folder.0.path().join("pids").exists());
    run
}

fn assert_children_end(folder: &Folder) {
    for pid in folder.read("pids").split_whitespace() {
        // Nobody may be there to collect an orphan.
        let is_alive = || {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .is_ok_and(|it| !it.contains(") Z "))
        };
        eventually("a child ends", || !is_alive());
    }
}

#[test]
fn a_second_signal_ends_a_run_that_waits_for_its_adapter() {
    for (suite, signal) in [("chunks", Signal::INT), ("check-client", Signal::TERM)] {
        let folder = Folder::new();
        let mut run = start(&folder, &[suite, "--timeout", "10m", "--", "sh", "-c", STUBBORN]);
        eventually("the run ends", || {
            let _ = kill_process(Pid::from_child(&run), signal);
            std::thread::sleep(Duration::from_millis(200));
            run.try_wait().unwrap().is_some()
        });
        assert_eq!(run.wait().unwrap().code(), Some(2));
        assert_children_end(&folder);
    }
}

#[test]
fn no_child_outlives_a_killed_runner() {
    let server = format!("cmd:: {{port}}; {STUBBORN}");
    for arguments in [&["check", &server][..], &["chunks", "--", "sh", "-c", STUBBORN]] {
        let folder = Folder::new();
        let mut run = start(&folder, arguments);
        run.kill().unwrap();
        assert_eq!(run.wait().unwrap().signal(), Some(9));
        assert_children_end(&folder);
    }
}
