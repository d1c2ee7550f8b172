use bytes::Bytes;
use lockstep_wire::Request;

use crate::Replies;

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
}
