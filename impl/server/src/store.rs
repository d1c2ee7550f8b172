use bytes::Bytes;
use lockstep_wire::{Command, Request};

use crate::{Metrics, Replies};

/// Why a request could not be carried out. It is logged, and the connection closes with no reply.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What a store holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Usage {
    /// The keys that have a value.
    pub keys: u64,
    /// What they and their values count against the limit.
    pub bytes: u64,
    /// The most that `bytes` may grow to.
    pub limit: u64,
}

/// Where values are kept.
pub trait Store: Send + Sync + 'static {
    /// Runs one connection's requests in order, adding one reply for each, and says how many it ran.
    ///
    /// It runs at least one, and should stop once [`Replies::is_full`], so that a slow reader is
    /// slowed down. On a failure, the replies added so far are still sent.
    fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> impl Future<Output = Result<usize, Failure>> + Send;

    /// Runs the request in a long `frame`, which the store may keep instead of copying from it.
    fn execute_long(
        &self,
        request: &Request<'_>,
        frame: &Bytes,
        replies: &mut Replies,
    ) -> impl Future<Output = Result<(), Failure>> + Send {
        let _ = frame;
        async { self.execute(std::slice::from_ref(request), replies).await.map(drop) }
    }

    /// What it holds, if that is cheap to tell.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// Why it cannot carry out every command just now.
    fn troubles(&self) -> impl Future<Output = Vec<String>> + Send {
        async { Vec::new() }
    }

    /// Adds metrics of its own.
    fn report(&self, _metrics: &mut Metrics) {}

    /// Whether each request must be offered to [`relay`](Self::relay) first.
    fn is_relaying(&self) -> bool {
        false
    }

    /// May answer a request as it arrived, even one that could not be decoded. Says whether it did.
    fn relay(
        &self,
        _payload: &[u8],
        _request: Option<&Request<'_>>,
        _replies: &mut Replies,
    ) -> impl Future<Output = Result<bool, Failure>> + Send {
        async { Ok(false) }
    }
}

/// A store that can [take over](crate::Takeover) from another server.
pub trait Successor: Store {
    /// Whether a write that was acknowledged outlasts a crash.
    const IS_DURABLE: bool;

    /// Whether no key has a value.
    fn is_empty(&self) -> impl Future<Output = Result<bool, Failure>> + Send;

    /// Removes the keys that are `prefix` and some hex digits.
    fn remove_prefixed(&self, prefix: &[u8]) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Makes the writes so far outlast a crash, if it has anywhere to keep them.
    fn persist(&self) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Runs a command on the server's own account, and gives its reply.
pub(crate) async fn call(
    store: &impl Store,
    key: &[u8],
    command: Command<'_>,
) -> Result<Bytes, Failure> {
    let mut replies = Replies::default();
    store.execute(&[Request { key: key.into(), command }], &mut replies).await?;
    Ok(replies.into_payload())
}
