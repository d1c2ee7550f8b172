//! A server in a benchmark: a target, or a peer that stores the same bytes in another protocol.

use std::fs;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::SockAddr;

use super::protocol::Protocol;
use super::report::Outcome;
use crate::target::{Target, TargetSpec};
use crate::wire::link::Link;
use crate::wire::session::SessionOptions;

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
    target: TargetSpec,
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

pub(super) struct Contender {
    pub name: String,
    pub protocol: Protocol,
    target: Target,
    /// Resolved once, so that no round times a name lookup.
    address: SockAddr,
    timeout: Duration,
}

impl Contender {
    pub fn start(spec: &ContenderSpec, options: &SessionOptions) -> Result<Self> {
        let (target, timeout) =
            (Target::start_framed(&spec.target, options.framing)?, options.timeout);
        let address = resolve(&target, timeout)?;
        Ok(Contender { name: spec.name.clone(), protocol: spec.protocol, target, address, timeout })
    }

    pub fn address(&self) -> &SockAddr {
        &self.address
    }

    pub fn is_launched(&self) -> bool {
        self.target.is_launched()
    }

    pub fn restart(&mut self) -> Result<()> {
        self.target.restart()?;
        resolve(&self.target, self.timeout).map(|address| self.address = address)
    }

    /// Describes `error`, and gives a launched target a fresh start for the next workload.
    pub fn fail(&mut self, error: anyhow::Error) -> Outcome {
        let said = self.target.take_log().pop().map(|line| format!(" (it printed: {line})"));
        // If it stays down, the next workload says so.
        let _ = self.restart();
        Outcome::Failed(format!("{error:#}{}", said.unwrap_or_default()))
    }

    /// Of all the processes that it was launched as.
    pub fn resident_bytes(&self) -> Option<u64> {
        let group = self.target.process_group()?.to_string();
        let pages = |entry: fs::DirEntry| {
            let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
            // proc_pid_stat(5): after the name come fields 3 and on; 5 is pgrp, and 24 is rss.
            let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
            (*fields.get(2)? == group).then(|| fields.get(21)?.parse::<u64>().ok())?
        };
        let pages: u64 = fs::read_dir("/proc").ok()?.flatten().filter_map(pages).sum();
        (pages > 0).then(|| pages * rustix::param::page_size() as u64)
    }
}

fn resolve(target: &Target, timeout: Duration) -> Result<SockAddr> {
    Link::connect(target.address(), timeout)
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
