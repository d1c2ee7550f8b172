//! Servers and FoundationDB clusters in containers. Each is removed when it is dropped.

mod cluster;
#[cfg(feature = "containers")]
mod docker;
mod server;
mod spec;

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
pub use cluster::Cluster;
#[cfg(feature = "containers")]
use docker::start;
pub use server::ContainerServer;
pub use spec::{ClusterSpec, DEFAULT_FDB_IMAGE, DEFAULT_PORT, Role, ServerSpec};

use crate::interrupt;

const READY_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// What to start.
#[derive(Debug, Default)]
#[cfg_attr(not(feature = "containers"), expect(dead_code))]
struct Request<'a> {
    image: &'a str,
    entrypoint: Option<&'a str>,
    arguments: Vec<String>,
    environment: Vec<(&'a str, String)>,
    /// Paths in the container, and their contents.
    files: Vec<(&'a str, &'a str)>,
    /// A folder of the host's, and where it appears, read-only.
    mount: Option<(PathBuf, &'a str)>,
    /// A folder that is kept on a volume of its own, which goes with the container.
    volume: Option<&'a str>,
    /// Each port of the host's loopback, and the container's port behind it.
    ports: Vec<(u16, u16)>,
    /// The container whose network this one joins, instead of having its own.
    network_of: Option<&'a str>,
}

/// A container that has been started.
pub trait Container: fmt::Debug + Send {
    /// Docker's name for it.
    fn id(&self) -> &str;
    /// Whether its process is alive.
    fn is_running(&self) -> Result<bool>;
    /// Runs a command in it, and says whether that succeeded.
    fn run(&self, command: &[&str]) -> Result<bool>;
    /// Sends SIGKILL, and waits for the end. Its files stay.
    fn kill(&self) -> Result<()>;
    /// Starts it again after [`Container::kill`].
    fn revive(&self) -> Result<()>;
    /// Freezes it, or lets it go on.
    fn set_paused(&self, paused: bool) -> Result<()>;
    /// The end of what it has printed since the last call.
    fn take_log(&mut self) -> Vec<String>;
}

#[cfg(not(feature = "containers"))]
fn start(_: Request<'_>) -> Result<Box<dyn Container>> {
    bail!(
        "this build has no container support: run `cargo install --path conformance --features containers`"
    )
}

/// Waits until `is_ready`. If any of `containers` ends first, or time runs out, the error holds their logs.
fn wait_until(
    containers: &mut [Box<dyn Container>],
    mut is_ready: impl FnMut(&dyn Container) -> bool,
) -> Result<()> {
    let deadline = Instant::now() + READY_TIMEOUT;
    while !is_ready(&*containers[0]) {
        ensure!(!interrupt::requested(), "interrupted");
        let cause = if !containers.iter().all(|container| container.is_running().unwrap_or(false)) {
            "the container ended before it answered a request".to_owned()
        } else if Instant::now() > deadline {
            format!("after {READY_TIMEOUT:?} the container does not answer a request")
        } else {
            std::thread::sleep(POLL);
            continue;
        };
        let log = containers.iter_mut().flat_map(|container| container.take_log());
        bail!("{cause}{}", log.map(|line| format!("\n  {line}")).collect::<String>());
    }
    Ok(())
}
