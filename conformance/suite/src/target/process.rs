//! A server in a child process.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lockstep_php::Address;
use rustix::process::{Signal, getpgid, kill_process, kill_process_group};
use tempfile::TempDir;

use super::family::Family;
use super::link::{Endpoint, Event};
use super::log::{Log, with_log};
use super::probe::{Launched, first_event, free_addresses, is_turned_away, wait_until};
use super::watchdog::Watchdog;
use crate::console::shell_line;

pub const PHP_LAUNCHER: &str = include_str!("../../ci/php/serve.php");
/// How long a server has to stop by itself, which a wrapper such as `docker run` needs.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const FORGIVEN_HANG_UPS: u32 = 8;
const POLL: Duration = Duration::from_millis(3);

#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    family: Family,
    watchdog: Watchdog,
    stop_signal: Signal,
    address: Address,
    log: Log,
    folder: TempDir,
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
        let (log, family) = (Log::new()?, Family::mark(command));
        let watchdog = Watchdog::over_group(&family.in_shell())?;
        command.stdin(Stdio::null()).stdout(log.writer()?).stderr(log.writer()?);
        command.process_group(watchdog.group().as_raw_pid());
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let mut process = Process { child, family, watchdog, stop_signal, address, log, folder };
        // Both PHP frameworks listen once and close again, to see whether the port is free. A
        // server that keeps hanging up on a request is for the suite to judge.
        let mut hang_ups = 0;
        let started = wait_until(POLL, || {
            let event = first_event(&process.address);
            let endpoint = Endpoint::unguarded(&process.address);
            hang_ups += u32::from(event == Event::Closed && !is_turned_away(endpoint));
            let is_ready = hang_ups > FORGIVEN_HANG_UPS
                || !matches!(event, Event::Closed | Event::Unreachable(_));
            match process.exit_status() {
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

    fn versions(&self) -> Option<String> {
        std::fs::read_to_string(self.folder.path().join("versions.txt")).ok()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        (!status.success() || self.family.members().is_empty()).then_some(status)
    }

    fn process_group(&self) -> Option<i32> {
        Some(self.watchdog.group().as_raw_pid())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (group, family, deadline) =
            (self.watchdog.group(), self.family, Instant::now() + STOP_TIMEOUT);
        // These fail only for a process that has already gone.
        let signal_all = |signal| {
            let _ = kill_process_group(group, signal);
            let is_daemon = |member: &_| getpgid(Some(*member)) != Ok(group);
            family
                .members()
                .into_iter()
                .filter(is_daemon)
                .for_each(|it| _ = kill_process(it, signal));
        };
        signal_all(self.stop_signal);
        while (matches!(self.child.try_wait(), Ok(None)) || !family.members().is_empty())
            && Instant::now() < deadline
        {
            std::thread::sleep(POLL);
        }
        signal_all(Signal::KILL);
        let _ = self.child.wait();
    }
}
