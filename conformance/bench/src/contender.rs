//! A server in a benchmark: a target, or a peer that stores the same bytes in another protocol.

use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_suite::Options;
use lockstep_suite::server::supervisor::Supervisor;
use lockstep_suite::target::{Endpoint, ServerSpec};
use socket2::SockAddr;

use crate::engine::{self, Destination, Driver, Pace, Round};
use crate::protocol::Protocol;
use crate::report::Outcome;

/// What `bench` takes besides the usual targets, for `--help`.
pub const BENCH_TARGET_HELP: &str = "  \
  redis, memcached        a peer, started from PATH
  redis:HOST:PORT, memcached:HOST:PORT
                          a peer that is running
  NAME=TARGET             any of these, under a name of your choice";

const REDIS: &str = "cmd:exec redis-server --bind 127.0.0.1 --port {port} --save ''";
/// Room for every workload, since by default it evicts at 64 MB and refuses values over 1 MB.
const MEMCACHED: &str = "cmd:exec memcached -l 127.0.0.1 -p {port} -m 8192 -I 16m -u \"$(id -un)\"";

/// A contender as the command line names it.
#[derive(Clone)]
pub struct ContenderSpec {
    name: String,
    protocol: Protocol,
    pub server: ServerSpec,
}

impl ContenderSpec {
    /// `server` reads what is no peer.
    pub fn parse(
        given: &str,
        server: fn(&str) -> Result<ServerSpec, String>,
    ) -> Result<Self, String> {
        let label =
            given.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(':'));
        let text = label.map_or(given, |(_, text)| text);
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let is_running = rest.parse::<lockstep_php::Address>().is_ok();
        let (protocol, server) = match kind {
            "redis" if kind == text => (Protocol::Redis, server(REDIS)?),
            "memcached" if kind == text => (Protocol::Memcached, server(MEMCACHED)?),
            "redis" if is_running => (Protocol::Redis, server(rest)?),
            "memcached" if is_running => (Protocol::Memcached, server(rest)?),
            _ => (Protocol::Wire, server(text)?),
        };
        let is_original = matches!(kind, "localzet" | "globaldata") && server.running().is_none();
        let name = label.map_or(if is_original { kind } else { text }, |(name, _)| name);
        Ok(ContenderSpec { name: name.to_owned(), protocol, server })
    }
}

pub(super) struct Contender {
    pub name: String,
    pub protocol: Protocol,
    pub server: Supervisor,
    /// Resolved once, so that no round times a name lookup.
    address: SockAddr,
}

impl Contender {
    pub fn new(spec: &ContenderSpec, options: &Options) -> Result<Self> {
        let mut server = Supervisor::start(&spec.server, options)?;
        let address = server.endpoint().reach(server.timeout)?;
        // Any other fault of a server that is not live is for its rounds to show.
        if spec.protocol == Protocol::Wire
            && let Err(unanswered) = server.greet()
        {
            let cause = &unanswered.failure.summary;
            ensure!(
                !unanswered.is_other_framing && !server.is_live(),
                "{}: {cause}",
                spec.server.name
            );
        }
        Ok(Contender { name: spec.name.clone(), protocol: spec.protocol, server, address })
    }

    /// Runs `drivers` on it, and then looks whether a live server still has its data.
    pub fn run<'v>(
        &self,
        drivers: &mut [Box<dyn Driver<'v> + 'v>],
        duration: Option<Duration>,
        rate: Option<u32>,
    ) -> Result<Round> {
        let pace = Pace { duration, rate, timeout: self.server.timeout };
        let Endpoint { framing, guard, .. } = self.server.endpoint();
        // A running peer gets the same small share of gets and sets, in a protocol of its own.
        let guard = guard.filter(|_| self.protocol == Protocol::Wire);
        let round =
            engine::run(Destination { address: &self.address, framing, guard }, drivers, pace);
        // A server that does not answer this fails its round, or the next.
        let _ = self.server.read_witness();
        round
    }

    pub fn restart(&mut self) -> Result<()> {
        self.server.server.restart()?;
        self.server.endpoint().reach(self.server.timeout).map(|address| self.address = address)
    }

    /// Describes `error`, and gives a launched target a fresh start for the next workload.
    pub fn fail(&mut self, error: anyhow::Error) -> Outcome {
        let said = self.server.server.take_log().pop().map(|line| format!(" (it printed: {line})"));
        // If it stays down, the next workload says so.
        let _ = self.restart();
        Outcome::Failed(format!("{error:#}{}", said.unwrap_or_default()))
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        self.usage().map(|(bytes, _)| bytes).filter(|bytes| *bytes > 0)
    }

    pub fn processor_time(&self) -> Option<Duration> {
        self.usage().map(|(_, time)| time)
    }

    /// The memory and the processor time of all the processes that it was launched as.
    fn usage(&self) -> Option<(u64, Duration)> {
        let _group = self.server.server.launched.as_ref()?.process_group()?;
        cfg_select! {
            target_os = "linux" => {
                let all = procfs::process::all_processes().ok()?.flat_map(|process| process?.stat());
                let (pages, ticks) = all.filter(|stat| stat.pgrp == _group).fold((0, 0), |sums, stat| {
                    (sums.0 + stat.rss, sums.1 + stat.utime + stat.stime)
                });
                let time = Duration::from_secs(ticks) / procfs::ticks_per_second() as u32;
                Some((pages * procfs::page_size(), time))
            }
            _ => None,
        }
    }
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
            let spec = ContenderSpec::parse(given, |text| Ok(text.parse().unwrap())).unwrap();
            assert_eq!((spec.name.as_str(), spec.protocol), (name, protocol));
        }
    }
}
