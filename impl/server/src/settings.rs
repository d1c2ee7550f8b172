use std::time::Duration;

use lockstep_wire::Framing;

/// How a server treats its connections. The defaults are far above what applications bring.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    /// What the length field of a frame counts.
    pub framing: Framing,
    /// The longest request, with its header.
    pub max_frame: usize,
    /// Connections beyond this many are closed at once.
    pub max_connections: usize,
    /// The bytes of unfinished requests and unread replies, on all connections together, beyond
    /// which long requests are received one at a time.
    pub max_in_flight: usize,
    /// How long an unfinished request may make no progress. Idle connections are never closed.
    pub stall_timeout: Duration,
    /// How long a shutdown waits for requests that have begun to arrive.
    pub shutdown_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Settings::new(Framing::default())
    }
}

impl Settings {
    /// The defaults for `framing`, with the frame limit of its original.
    pub fn new(framing: Framing) -> Self {
        Settings {
            framing,
            max_frame: framing.max_request_bytes(),
            max_connections: 20_000,
            max_in_flight: 64 << 20,
            stall_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(10),
        }
    }
}
