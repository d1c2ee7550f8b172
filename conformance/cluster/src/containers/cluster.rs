//! A FoundationDB cluster in containers.
//!
//! A client must reach each process at the address that the process advertises. So all of them
//! share one idle container's network, and advertise loopback ports that it publishes under the
//! same numbers: one cluster file then serves the host and every container that joins.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::container::{Container, Request, wait_for};
use super::docker::start;
use super::spec::ClusterSpec;
use lockstep_suite::target::free_addresses;

const CLUSTER_FILE: &str = "/tmp/lockstep.cluster";
/// Any user can write here. It is a volume, as `fdbserver` needs direct I/O, which not every storage driver has.
const DATA: &str = "/var/tmp";

/// A running cluster, configured and available.
#[derive(Debug)]
pub struct Cluster {
    processes: Vec<Box<dyn Container>>,
    network: Box<dyn Container>,
    connection_string: String,
    file: NamedTempFile,
    server_ports: Vec<u16>,
}

impl Cluster {
    /// Starts a cluster, with room for this many servers in its network.
    pub fn start(spec: &ClusterSpec, servers: usize) -> Result<Self> {
        Self::start_processes(spec, servers)
            .with_context(|| format!("cannot start FoundationDB from {}", spec.image))
    }

    fn start_processes(spec: &ClusterSpec, servers: usize) -> Result<Self> {
        let image = &*spec.image;
        let mut ports: Vec<u16> =
            free_addresses(spec.processes + servers)?.iter().map(SocketAddr::port).collect();
        let published = ports.iter().map(|&port| (port, port)).collect();
        let network = start(Request {
            image,
            entrypoint: Some("sleep"),
            arguments: vec!["infinity".into()],
            ports: published,
            ..Request::default()
        })?;
        let server_ports = ports.split_off(spec.processes);
        let coordinators: Vec<String> =
            ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        let connection_string =
            format!("lockstep:{:08x}@{}\n", fastrand::u32(..), coordinators.join(","));
        let file = NamedTempFile::new()?;
        std::fs::write(&file, &connection_string)?;

        let mut cluster =
            Self { processes: Vec::new(), network, connection_string, file, server_ports };
        for port in ports {
            // By default it stops committing on a disk that is 95% full, however much is left.
            let arguments = format!(
                "-C {CLUSTER_FILE} -p 127.0.0.1:{port} -l 0.0.0.0:{port} -d {DATA}/data -L {DATA} \
                 --locality-machineid {port} --locality-zoneid {port} --cache-memory 256MiB \
                 --knob-min-available-space-ratio 0"
            );
            let process = start(Request {
                entrypoint: Some("fdbserver"),
                volume: Some(DATA),
                ..cluster.member(image, &arguments)
            })?;
            cluster.processes.push(process);
        }
        let configure =
            format!("configure new {} ssd", if spec.processes == 1 { "single" } else { "double" });
        wait_for(&mut cluster.processes, |process| {
            let options = ["fdbcli", "-C", CLUSTER_FILE, "--no-status", "--timeout", "5", "--exec"];
            let ask = |command| process.run(&[&options[..], &[command]].concat()).unwrap_or(false);
            // This fails once the database exists, so only the read decides.
            ask(&configure);
            ask("get lockstep")
        })?;
        Ok(cluster)
    }

    /// A container in the cluster's network, with its cluster file.
    fn member<'a>(&'a self, image: &'a str, arguments: &str) -> Request<'a> {
        Request {
            image,
            arguments: arguments.split(' ').map(str::to_owned).collect(),
            files: vec![(CLUSTER_FILE, &self.connection_string)],
            network_of: Some(self.network.id()),
            ..Request::default()
        }
    }

    /// Starts an image whose entry point is `lockstep-server` as the server with this index, and returns its port.
    pub(super) fn start_server(
        &self,
        image: &str,
        index: usize,
    ) -> Result<(Box<dyn Container>, u16)> {
        let port = self.server_ports[index];
        let arguments = format!("--listen 0.0.0.0:{port} --fdb {CLUSTER_FILE}");
        Ok((start(self.member(image, &arguments))?, port))
    }

    /// The cluster file, for a client on the host.
    pub fn file(&self) -> &Path {
        self.file.path()
    }

    /// The containers that run `fdbserver`.
    pub fn processes(&self) -> &[Box<dyn Container>] {
        &self.processes
    }
}
