//! One container, whatever starts it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_suite::target::{wait_until, with_log};

const POLL: Duration = Duration::from_millis(100);

/// What to start.
#[derive(Debug, Default)]
#[cfg_attr(not(feature = "containers"), expect(dead_code))]
pub(super) struct Request<'a> {
    pub image: &'a str,
    pub entrypoint: Option<&'a str>,
    pub arguments: Vec<String>,
    pub environment: Vec<(&'a str, String)>,
    /// Paths in the container, and their contents.
    pub files: Vec<(&'a str, &'a str)>,
    /// A folder of the host's, and where it appears, read-only.
    pub mount: Option<(PathBuf, &'a str)>,
    /// A folder that is kept on a volume of its own, which goes with the container.
    pub volume: Option<&'a str>,
    /// Each port of the host's loopback, and the container's port behind it.
    pub ports: Vec<(u16, u16)>,
    /// The container whose network this one joins, instead of having its own.
    pub network_of: Option<&'a str>,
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

/// Waits until `is_ready`. If any of `containers` ends first, or time runs out, the error holds their logs.
pub(super) fn wait_for(
    containers: &mut [Box<dyn Container>],
    mut is_ready: impl FnMut(&dyn Container) -> bool,
) -> Result<()> {
    let waited = wait_until(POLL, || {
        let are_running = containers.iter().all(|it| it.is_running().unwrap_or(false));
        ensure!(are_running, "the container ended before it answered a request");
        Ok(is_ready(&*containers[0]))
    });
    waited.map_err(|cause| {
        with_log(cause, &Vec::from_iter(containers.iter_mut().flat_map(|it| it.take_log())))
    })
}
