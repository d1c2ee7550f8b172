//! A server in a child process.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lockstep_php::Address;
use rustix::process::{Signal, kill_process_group};
use tempfile::TempDir;

use super::link::Event;
use super::log::{Log, with_log};
use super::probe::{Launched, first_event, free_addresses, wait_until};
use super::watchdog::Watchdog;
use crate::console::shell_line;

pub const PHP_LAUNCHER: &str = include_str!("../../ci/php/serve.php");
/// How long a server has to stop by itself, which a wrapper such as `docker run` needs.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const FORGIVEN_HANG_UPS: u32 = 3;
const POLL: Duration = Duration::from_millis(3);

#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    watchdog: Watchdog,
    stop_signal: Signal,
    address: Address,
    log: Log,
    _folder: TempDir,
}

impl Process {
    pub fn shell(template: &str) -> Result<Self> {
        ensure!(
            ["{addr}", "{port}", "{socket}"].iter().any(|place| template.contains(place)),
            "the command must say where to listen, with {{addr}}, {{port}} or {{socket}}"
        );
        let (folder, tcp) = (TempDir::new()?, free_addresses(1)?[0]);
        let socket = folder.path().join("socket");
        let line =
            template.replace("{addr}", &tcp.to_string()).replace("{port}", &tcp.port().to_string());
        let line = line.replace("{socket}", &shell_line(&[socket.display().to_string()]));
        let address =
            if template.contains("{socket}") { Address::Unix(socket) } else { tcp.into() };
        Process::spawn(Command::new("sh").args(["-c", &line]), Signal::TERM, address, folder)
    }

    pub fn php(product: &str, autoloader: &Path) -> Result<Self> {
        let autoloader = autoloader
            .canonicalize()
            .with_context(|| format!("cannot find the autoloader {}", autoloader.display()))?;
        let (folder, tcp) = (TempDir::new()?, free_addresses(1)?[0]);
        // Both frameworks write their pid and log files beside the script that starts them.
        let script = folder.path().join("serve.php");
        std::fs::write(&script, PHP_LAUNCHER)?;
        let mut php = Command::new("php");
        php.arg(script).arg("start").current_dir(folder.path());
        php.env("LOCKSTEP_PRODUCT", product)
            .env("LOCKSTEP_AUTOLOADER", autoloader)
            .env("LOCKSTEP_PORT", tcp.port().to_string());
        Process::spawn(&mut php, Signal::KILL, tcp.into(), folder)
    }

    fn spawn(
        command: &mut Command,
        stop_signal: Signal,
        address: Address,
        folder: TempDir,
    ) -> Result<Self> {
        let (log, watchdog) = (Log::new()?, Watchdog::over_group()?);
        command.stdin(Stdio::null()).stdout(log.writer()?).stderr(log.writer()?);
        command.process_group(watchdog.group().as_raw_pid());
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut process = Process { child, watchdog, stop_signal, address, log, _folder: folder };
        // Both PHP frameworks listen once and close again, to see whether the port is free. A
        // server that keeps hanging up is for the suite to judge.
        let mut hang_ups = 0;
        let started = wait_until(POLL, || {
            let event = first_event(&process.address);
            hang_ups += u32::from(event == Event::Closed);
            let is_ready = hang_ups > FORGIVEN_HANG_UPS
                || !matches!(event, Event::Closed | Event::Unreachable(_));
            match process.child.try_wait()? {
                Some(status) if !is_ready => bail!("it ended ({status}) before it listened"),
                _ => Ok(is_ready),
            }
        });
        let log = if started.is_err() { process.take_log() } else { Vec::new() };
        started.map_err(|cause| with_log(format!("{cause} on {}", process.address), &log))?;
        Ok(process)
    }
}

impl Launched for Process {
    fn address(&self) -> &Address {
        &self.address
    }

    fn take_log(&mut self) -> Vec<String> {
        self.log.take()
    }

    fn process_group(&self) -> Option<i32> {
        Some(self.watchdog.group().as_raw_pid())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let group = self.watchdog.group();
        let deadline = Instant::now() + STOP_TIMEOUT;
        // These fail only when the group has already gone.
        let _ = kill_process_group(group, self.stop_signal);
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(POLL);
        }
        let _ = kill_process_group(group, Signal::KILL);
        let _ = self.child.wait();
    }
}
