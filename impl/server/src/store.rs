use lockstep_wire::Request;

use crate::Replies;

/// Why a request could not be carried out. It is logged, and the connection closes with no reply.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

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
}
