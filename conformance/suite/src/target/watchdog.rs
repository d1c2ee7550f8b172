//! Cleaning up after a Lockstep that was killed, and so could not do it itself.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// A shell that leads a process group, and waits on a pipe that only this process holds open.
/// Dropping it kills that group.
#[derive(Debug)]
pub struct Watchdog(Child);

impl Watchdog {
    /// Runs the shell command `cleanup` once this process has gone.
    pub fn start(cleanup: &str) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("trap '' HUP TERM; read _; {cleanup}")]).process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Watchdog)
    }

    /// One that stops the members of its group, and the processes that the shell text `others` expands
    /// to. A wrapper such as `docker run` gets a moment to pass that on.
    pub fn over_group(others: &str) -> io::Result<Self> {
        Watchdog::start(&format!("kill -s TERM {others} 0; sleep 0.3; kill -s KILL {others} 0"))
    }

    /// The group that a child joins to be stopped with it, along with the child's own children.
    pub fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // These fail only when the group has already gone.
        let _ = kill_process_group(self.group(), Signal::KILL);
        let _ = self.0.wait();
    }
}
