//! Servers on one cluster, and the ways in which they are made to fail.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use lockstep_php::Address;

use super::cable::Cable;
use crate::containers::{Cluster, ClusterSpec, Container, ContainerServer};
use lockstep_suite::target::{Event, Launched, first_event};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    KillServer,
    KillProcess,
    PauseProcess,
    CutConnections,
}

impl Fault {
    pub const ALL: [Self; 4] =
        [Self::KillServer, Self::KillProcess, Self::PauseProcess, Self::CutConnections];

    pub fn plural(self) -> &'static str {
        match self {
            Self::KillServer => "kills of a server",
            Self::KillProcess => "kills of a FoundationDB process",
            Self::PauseProcess => "pauses of one",
            Self::CutConnections => "cuts of a server's connections",
        }
    }
}

#[derive(Debug)]
pub(super) struct System {
    servers: Vec<(ContainerServer, Cable)>,
    cluster: Cluster,
}

impl System {
    pub fn start(server_image: &str, servers: usize, cluster: &ClusterSpec) -> Result<Self> {
        let cluster = Cluster::start(cluster, servers)?;
        let start = |index| {
            let server = ContainerServer::on_cluster(server_image, &cluster, index)?;
            Cable::to(server.address()).map(|cable| (server, cable)).map_err(anyhow::Error::from)
        };
        Ok(Self { servers: (0..servers).map(start).collect::<Result<_>>()?, cluster })
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.servers.iter().map(|(_, cable)| cable.address.clone()).collect()
    }

    /// Causes `fault`, and undoes it after a while.
    pub fn inject(&self, fault: Fault, random: &mut Rng) -> Result<()> {
        let (server, cable) = &self.servers[random.usize(..self.servers.len())];
        let process = &self.cluster.processes()[random.usize(..self.cluster.processes().len())];
        let mut wait = |milliseconds| sleep(Duration::from_millis(random.u64(milliseconds)));
        match fault {
            Fault::KillServer | Fault::KillProcess => {
                let victim: &dyn Container =
                    if fault == Fault::KillServer { server.container() } else { &**process };
                victim.kill()?;
                wait(0..500);
                victim.revive()
            }
            Fault::PauseProcess => {
                process.set_paused(true)?;
                // On both sides of the time after which the others give the process up.
                wait(200..6000);
                process.set_paused(false)
            }
            Fault::CutConnections => {
                cable.cut();
                Ok(())
            }
        }
    }

    /// Acts as a supervisor. A server that is started while the cluster is down gives up and
    /// exits, as it should, and so does a FoundationDB process after some errors.
    pub fn revive_ended(&self) -> Result<()> {
        self.cluster.processes().iter().try_for_each(|process| revive_if_ended(&**process))?;
        self.servers.iter().try_for_each(|(server, _)| revive_if_ended(server.container()))
    }

    /// Whether every server answers now.
    pub fn is_serving(&self) -> Result<bool> {
        self.revive_ended()?;
        Ok(self
            .servers
            .iter()
            .all(|(server, _)| matches!(first_event(server.address()), Event::Reply(_))))
    }

    pub fn take_log(&mut self) -> Vec<String> {
        self.servers.iter_mut().flat_map(|(server, _)| server.take_log()).collect()
    }
}

fn revive_if_ended(container: &dyn Container) -> Result<()> {
    if container.is_running()? { Ok(()) } else { container.revive() }
}
