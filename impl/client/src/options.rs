use std::time::Duration;

use lockstep_wire::frame::{Framing, MAX_REQUEST_BYTES};

/// The settings of a [`Client`](crate::Client).
///
/// ```
/// use std::time::Duration;
/// use lockstep_client::{Client, Options};
///
/// let options = Options { timeout: Duration::from_secs(1), ..Options::default() };
/// let client = Client::with_options(["127.0.0.1:8008"], options)?;
/// # Ok::<(), lockstep_client::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Options {
    /// The limit on one command, from the call to its reply, connecting included. 5 seconds.
    pub timeout: Duration,
    /// An open connection on which nothing was sent for this long gets a ping. 25 seconds.
    pub ping_interval: Option<Duration>,
    /// The largest reply frame, in bytes. 16 MiB: PHP can write a value longer than it was sent.
    pub max_reply_size: usize,
    /// The largest request frame, in bytes. 10 MiB, past which servers hang up with no reply.
    pub max_request_size: usize,
    /// How often [`Client::update`](crate::Client::update) tries. 64.
    pub update_attempts: u32,
    /// [`Framing::V2`] for a server on localzet Server 7. [`Framing::V1`].
    pub framing: Framing,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(5),
            ping_interval: Some(Duration::from_secs(25)),
            max_reply_size: 16 << 20,
            max_request_size: MAX_REQUEST_BYTES,
            update_attempts: 64,
            framing: Framing::V1,
        }
    }
}
