//! A server in a benchmark: a target, or a peer that stores the same bytes in another protocol.

use std::fs;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::SockAddr;

use super::engine::{self, Destination, Pace, Round, Script};
use super::protocol::Protocol;
use super::report::Outcome;
use crate::target::{Target, TargetSpec};
use crate::wire::link::Link;
use crate::wire::play::Endpoint;
use crate::wire::session::{Session, SessionOptions};

/// What `bench` takes besides the usual targets, for `--help`.
pub const BENCH_TARGET_HELP: &str = "  \
  redis, memcached        a peer, started from PATH
  redis:HOST:PORT, memcached:HOST:PORT
                          a peer that is running
  NAME=TARGET             any of these, under a name of your choice";

const REDIS: &str = "exec redis-server --bind 127.0.0.1 --port {port} --save ''";
/// Room for every workload, since by default it evicts at 64 MB and refuses values over 1 MB.
const MEMCACHED: &str = "exec memcached -l 127.0.0.1 -p {port} -m 8192 -I 16m -u \"$(id -un)\"";

/// A contender as the command line names it.
#[derive(Debug, Clone, PartialEq)]
pub struct ContenderSpec {
    name: String,
    protocol: Protocol,
    /// What is started, or connected to.
    pub target: TargetSpec,
}

impl FromStr for ContenderSpec {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let label =
            given.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(':'));
        let text = label.map_or(given, |(_, text)| text);
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let (protocol, target) = match (kind, rest.parse()) {
            ("redis", _) if kind == text => {
                (Protocol::Redis, TargetSpec::Command(REDIS.to_owned()))
            }
            ("memcached", _) if kind == text => {
                (Protocol::Memcached, TargetSpec::Command(MEMCACHED.to_owned()))
            }
            ("redis", Ok(address)) => (Protocol::Redis, TargetSpec::Running(address)),
            ("memcached", Ok(address)) => (Protocol::Memcached, TargetSpec::Running(address)),
            _ => (Protocol::Wire, text.parse()?),
        };
        let name = match (label, &target) {
            (Some((name, _)), _) => name,
            (None, TargetSpec::Localzet(_) | TargetSpec::GlobalData(_)) => kind,
            (None, _) => text,
        };
        Ok(ContenderSpec { name: name.to_owned(), protocol, target })
    }
}

impl ContenderSpec {
    pub(super) fn start(&self, options: &SessionOptions) -> Result<Target> {
        Target::start_framed(&self.target, options.framing)
    }
}

pub(super) struct Contender<'t> {
    pub name: String,
    pub protocol: Protocol,
    pub session: Session<'t>,
    /// Resolved once, so that no round times a name lookup.
    address: SockAddr,
}

impl<'t> Contender<'t> {
    pub fn new(
        spec: &ContenderSpec,
        target: &'t mut Target,
        options: &SessionOptions,
    ) -> Result<Self> {
        let mut session = Session::open(target, options)?;
        let address = resolve(&session)?;
        if spec.protocol == Protocol::Wire {
            session.require_framing()?;
        }
        Ok(Contender { name: spec.name.clone(), protocol: spec.protocol, session, address })
    }

    /// Runs `scripts` on it, and then looks whether a live server still has its data.
    pub fn run<'v>(&self, scripts: &mut [Box<dyn Script<'v> + 'v>], pace: Pace) -> Result<Round> {
        let Endpoint { framing, guard, .. } = self.session.endpoint();
        // A running peer gets the same small share of gets and sets, in a protocol of its own.
        let guard = guard.filter(|_| self.protocol == Protocol::Wire);
        let round =
            engine::run(Destination { address: &self.address, framing, guard }, scripts, pace);
        // A server that does not answer this fails its round, or the next.
        let _ = self.session.read_witness();
        round
    }

    pub fn restart(&mut self) -> Result<()> {
        self.session.restart()?;
        resolve(&self.session).map(|address| self.address = address)
    }

    /// Describes `error`, and gives a launched target a fresh start for the next workload.
    pub fn fail(&mut self, error: anyhow::Error) -> Outcome {
        let said = self.session.take_log().pop().map(|line| format!(" (it printed: {line})"));
        // If it stays down, the next workload says so.
        let _ = self.restart();
        Outcome::Failed(format!("{error:#}{}", said.unwrap_or_default()))
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        const RSS: usize = 24;
        Some(self.total(&[RSS])? * rustix::param::page_size() as u64).filter(|bytes| *bytes > 0)
    }

    pub fn processor_time(&self) -> Option<Duration> {
        const USER_AND_SYSTEM: [usize; 2] = [14, 15];
        let ticks = Duration::from_secs(self.total(&USER_AND_SYSTEM)?);
        Some(ticks / rustix::param::clock_ticks_per_second() as u32)
    }

    /// The sum of these fields of proc_pid_stat(5), over all the processes that it was launched as.
    fn total(&self, wanted: &[usize]) -> Option<u64> {
        const FIRST_AFTER_NAME: usize = 3;
        const PGRP: usize = 5;
        let group = self.session.target().process_group()?.to_string();
        let share = |entry: fs::DirEntry| {
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
            let field = |number: usize| fields.get(number - FIRST_AFTER_NAME);
            let values = wanted.iter().map(|number| field(*number)?.parse::<u64>().ok());
            (*field(PGRP)? == group).then(|| values.sum::<Option<u64>>())?
        };
        Some(fs::read_dir("/proc").ok()?.flatten().filter_map(share).sum())
    }
}

fn resolve(session: &Session<'_>) -> Result<SockAddr> {
    let target = session.target();
    Link::connect(target.address(), session.rules(false).timeout)
        .and_then(|link| link.peer_address())
        .with_context(|| format!("cannot connect to {}", target.address()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_protocols() {
        for (given, name, protocol) in [
            ("redis", "redis", Protocol::Redis),
            ("redis:8008", "redis:8008", Protocol::Wire),
            ("old=memcached:cache:11211", "old", Protocol::Memcached),
            ("cmd:serve --listen={addr}", "cmd:serve --listen={addr}", Protocol::Wire),
            ("localzet:vendor/autoload.php", "localzet", Protocol::Wire),
        ] {
            let spec: ContenderSpec = given.parse().unwrap();
            assert_eq!((spec.name.as_str(), spec.protocol), (name, protocol));
        }
    }
}
