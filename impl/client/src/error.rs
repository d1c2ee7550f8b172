use std::io;
use std::sync::Arc;
use std::time::Duration;

use lockstep_wire::{Address, AddressError};

use crate::ValueError;

/// Why a call failed. After a write, ask [`Error::may_have_applied`] before trying it again.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error(transparent)]
    Address(#[from] AddressError),
    #[error("the list of server addresses is empty")]
    NoAddress,
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: Address, cause: Arc<io::Error> },
    #[error("no reply from {address} within {after:?}{}", warning(*.may_have_applied))]
    Timeout { address: Address, after: Duration, may_have_applied: bool },
    #[error("lost the connection to {address}: {cause}{}", warning(*.may_have_applied))]
    ConnectionLost { address: Address, cause: Arc<io::Error>, may_have_applied: bool },
    #[error("the server refused the request: bad request")]
    BadRequest,
    #[error("the server refused the request: bad cmd {}", .0.escape_debug())]
    BadCommand(String),
    #[error("a request of {size} bytes is over the limit of {limit}")]
    RequestTooLarge { size: usize, limit: usize },
    #[error("{address} announced a reply of {size} bytes, over the limit of {limit}{}", warning(*.may_have_applied))]
    ReplyTooLarge { address: Address, size: usize, limit: usize, may_have_applied: bool },
    #[error("{address} sent {reply}, which does not answer the request{}", warning(*.may_have_applied))]
    UnexpectedReply { address: Address, reply: String, may_have_applied: bool },
    #[error("cannot store the value: {0}")]
    Encode(ValueError),
    #[error("cannot read the stored value: {0}")]
    Decode(ValueError),
    #[error("no update was stored in {attempts} attempts: the key kept changing")]
    Contended { attempts: u32 },
}

impl Error {
    /// Whether this was a write that the server may have run, or may yet run. If not, the call
    /// changed nothing, and it is safe to repeat.
    pub fn may_have_applied(&self) -> bool {
        match self {
            Self::Timeout { may_have_applied, .. }
            | Self::ConnectionLost { may_have_applied, .. }
            | Self::ReplyTooLarge { may_have_applied, .. }
            | Self::UnexpectedReply { may_have_applied, .. } => *may_have_applied,
            _ => false,
        }
    }
}

fn warning(may_have_applied: bool) -> &'static str {
    if may_have_applied { "; the write may have been applied" } else { "" }
}
