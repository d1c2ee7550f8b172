//! Long computations, kept from holding up the other connections of a thread.

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

/// Parsing or hashing less than this takes a few milliseconds at worst.
const LONG_BYTES: usize = 512 << 10;

/// Parsing a request that is not canonical can take many times its size, so one runs at a time.
static TURNS: Semaphore = Semaphore::const_new(1);

/// Does `work` on so many bytes. If that may take long, another thread serves the rest meanwhile.
pub(crate) async fn offload<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < LONG_BYTES || Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
        return work();
    }
    let _turn = TURNS.acquire().await;
    tokio::task::block_in_place(work)
}
