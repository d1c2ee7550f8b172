//! What a suite judges: a server that is already running, or one that Lockstep launches.

pub mod guard;
mod log;
mod probe;
mod process;
mod socket;
mod watchdog;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use guard::Guard;
use lockstep_server::BackgroundServer;
use lockstep_wire::{Address, Framing};
pub(crate) use log::Log;
#[cfg(feature = "containers")]
pub(crate) use log::last_lines;
pub(crate) use probe::{answers, first_event, free_addresses};
pub(crate) use process::PHP_LAUNCHER;
use process::Process;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub(crate) use socket::{TargetSocket, breach_in};
pub(crate) use watchdog::Watchdog;

use crate::containers::{ContainerServer, Role, ServerSpec};

/// The forms of a target, for `--help`.
pub const TARGET_HELP: &str = "\
A TARGET is one of:
  HOST:PORT, unix:PATH    a running server
  builtin                 Lockstep's own server
  'cmd:COMMAND'           a shell command that listens on {addr}, {port} or {socket}
  localzet:AUTOLOADER     localzet Storage, from your vendor/autoload.php
  globaldata:AUTOLOADER   Workerman GlobalData, likewise
  image:IMAGE[,port=N]    a container that serves on port 8008, or N
  image:IMAGE,localzet=AUTOLOADER, image:IMAGE,globaldata=AUTOLOADER
                          your installation, mounted into an image of PHP
  image:IMAGE,fdb[=IMAGE][,processes=3]
                          an image of lockstep-server, on FoundationDB in containers";

/// A target as the command line names it.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum TargetSpec {
    /// Lockstep's own server, in this process.
    #[default]
    Builtin,
    /// A server that is already running.
    Running(Address),
    /// A shell command.
    Command(String),
    /// localzet Storage, given its autoloader.
    Localzet(PathBuf),
    /// Workerman GlobalData, given its autoloader.
    GlobalData(PathBuf),
    /// A container.
    Image(ServerSpec),
}

impl FromStr for TargetSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A host may well be called `localzet`, so an address wins.
        match (text.parse::<Address>(), text.split_once(':')) {
            (_, Some(("cmd", command))) if command.parse::<u16>().is_err() => {
                Ok(TargetSpec::Command(command.to_owned()))
            }
            (_, Some(("image", spec))) if spec.parse::<u16>().is_err() => {
                spec.parse().map(TargetSpec::Image)
            }
            (Ok(address), _) => Ok(TargetSpec::Running(address)),
            (_, Some(("localzet", path))) => Ok(TargetSpec::Localzet(path.into())),
            (_, Some(("globaldata", path))) => Ok(TargetSpec::GlobalData(path.into())),
            _ if text == "builtin" => Ok(TargetSpec::Builtin),
            _ => Err(format!("not a target\n\n{TARGET_HELP}")),
        }
    }
}

impl TargetSpec {
    /// The paths that it names. Any word of a command may be one.
    pub fn paths(&self) -> Vec<PathBuf> {
        match self {
            TargetSpec::Localzet(path)
            | TargetSpec::GlobalData(path)
            | TargetSpec::Image(ServerSpec { role: Role::Php(_, path), .. }) => vec![path.clone()],
            TargetSpec::Command(line) => {
                shlex::Shlex::new(line).map(PathBuf::from).filter(|word| word.exists()).collect()
            }
            TargetSpec::Builtin | TargetSpec::Running(_) | TargetSpec::Image(_) => Vec::new(),
        }
    }
}

impl fmt::Display for TargetSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TargetSpec::Builtin => out.write_str("builtin"),
            TargetSpec::Running(address) => address.fmt(out),
            TargetSpec::Command(command) => write!(out, "cmd:{command}"),
            TargetSpec::Image(spec) => write!(out, "image:{spec}"),
            TargetSpec::Localzet(path) => write!(out, "localzet:{}", path.display()),
            TargetSpec::GlobalData(path) => write!(out, "globaldata:{}", path.display()),
        }
    }
}

/// A server that Lockstep started, and stops by dropping it.
pub trait Launched: fmt::Debug + Send {
    /// Where it listens.
    fn address(&self) -> &Address;

    /// What it has printed since the last call, or the end of that.
    fn take_log(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The process group that holds it and nothing else, if there is one.
    fn process_group(&self) -> Option<u32> {
        None
    }
}

impl Launched for BackgroundServer {
    fn address(&self) -> &Address {
        self.address()
    }
}

/// A server to judge.
#[derive(Debug)]
pub struct Target {
    spec: TargetSpec,
    address: Address,
    framing: Framing,
    launched: Option<Box<dyn Launched>>,
    guard: Option<Guard>,
}

impl Target {
    /// Launches the server if `spec` asks for that, and waits until it listens.
    pub fn start(spec: &TargetSpec) -> Result<Self> {
        Target::start_framed(spec, Framing::V1)
    }

    /// The same. The built-in server speaks `framing`; any other speaks what it does.
    pub fn start_framed(spec: &TargetSpec, framing: Framing) -> Result<Self> {
        // Before the launch, so that a verdict does not depend on the shell's soft limit.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let failed = || format!("cannot start {spec}");
        let launched: Box<dyn Launched> = match spec {
            TargetSpec::Running(address) => {
                return Ok(Target {
                    spec: spec.clone(),
                    address: address.clone(),
                    framing,
                    launched: None,
                    guard: Some(Guard::default()),
                });
            }
            TargetSpec::Builtin => {
                Box::new(BackgroundServer::start_framed(framing).with_context(failed)?)
            }
            TargetSpec::Command(command) => Box::new(Process::shell(command).with_context(failed)?),
            TargetSpec::Image(spec) => Box::new(ContainerServer::start(spec).with_context(failed)?),
            TargetSpec::Localzet(autoloader) => {
                Box::new(Process::php("localzet", autoloader).with_context(failed)?)
            }
            TargetSpec::GlobalData(autoloader) => {
                Box::new(Process::php("globaldata", autoloader).with_context(failed)?)
            }
        };
        Ok(Target {
            spec: spec.clone(),
            address: launched.address().clone(),
            framing,
            launched: Some(launched),
            guard: None,
        })
    }

    /// How it was named.
    pub fn spec(&self) -> &TargetSpec {
        &self.spec
    }

    /// Where it listens. A restart changes this.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The guard that a running server has until it is declared disposable.
    pub fn guard(&self) -> Option<&Guard> {
        self.guard.as_ref()
    }

    /// From here on it may be crashed, and any of its keys overwritten.
    pub fn declare_disposable(&mut self) {
        self.guard = None;
    }

    /// Whether Lockstep started it, and so may crash it.
    pub fn is_launched(&self) -> bool {
        !matches!(self.spec, TargetSpec::Running(_))
    }

    /// The process group of a server that was launched as processes.
    pub fn process_group(&self) -> Option<u32> {
        self.launched.as_ref()?.process_group()
    }

    /// Stops a launched server and starts it again. A running one is left as it is.
    pub fn restart(&mut self) -> Result<()> {
        if self.is_launched() {
            self.launched = None;
            *self = Target::start_framed(&self.spec, self.framing)?;
        }
        Ok(())
    }

    /// What a launched server has printed since the last call.
    pub fn take_log(&mut self) -> Vec<String> {
        self.launched.as_mut().map(|launched| launched.take_log()).unwrap_or_default()
    }
}
