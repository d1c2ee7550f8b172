//! Where a launched server can listen, and whether it does.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_model::stock;
use lockstep_php::Address;
use rustix::process::{Resource, getrlimit};

use super::link::{Endpoint, Event};
use crate::interrupt;
use crate::namespace::Namespace;

/// Long enough for a command that compiles its server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A server that Lockstep started, and stops by dropping it.
pub trait Launched: Send {
    fn address(&self) -> &Address;

    /// What it has printed since the last call, or the end of that.
    fn take_log(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// What it says of its own versions and settings.
    fn versions(&self) -> Option<String> {
        None
    }

    /// How its process has ended, if it has.
    fn exit_status(&mut self) -> Option<ExitStatus> {
        None
    }

    /// The process group that holds it and nothing else, if there is one.
    fn process_group(&self) -> Option<i32> {
        None
    }
}

/// Free addresses on loopback, all different.
pub fn free_addresses(count: usize) -> io::Result<Vec<SocketAddr>> {
    let listeners = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    listeners.collect::<io::Result<Vec<_>>>()?.iter().map(TcpListener::local_addr).collect()
}

/// What a `get` meets.
pub fn first_event(address: &Address) -> Event {
    let get = stock::get(&Namespace::fresh().serialized_key(""));
    Endpoint::unguarded(address).ask(&get, Duration::from_secs(1))
}

/// Whether a connection is refused, or closed before it has sent anything. Docker's port forwarder
/// does that until its server is up. A server that is up waits for the request.
pub fn is_turned_away(endpoint: Endpoint<'_>) -> bool {
    const PATIENCE: Duration = Duration::from_millis(250);
    !endpoint.connect(PATIENCE).is_ok_and(|mut link| link.next_event(PATIENCE) != Event::Closed)
}

/// How many connections this process can have open, with their other ends if the server is in it.
pub fn room_for_connections() -> usize {
    const OTHER_FILES: u64 = 100;
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
    (files.saturating_sub(OTHER_FILES) / 2) as usize
}

/// Asks `is_ready` again and again while something starts, after a pause of `pause` each time.
pub fn wait_until(pause: Duration, mut is_ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + START_TIMEOUT;
    while !is_ready()? {
        ensure!(!interrupt::requested(), "interrupted");
        ensure!(Instant::now() < deadline, "after {START_TIMEOUT:?} it does not answer");
        std::thread::sleep(pause);
    }
    Ok(())
}
