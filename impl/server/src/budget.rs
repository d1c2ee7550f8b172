//! The limit on bytes in flight.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Mutex, MutexGuard};

/// What a connection may hold without being charged, so that small requests never wait.
pub(crate) const FREE_BYTES: usize = 4 << 10;

/// The bytes in flight on all connections: unfinished requests, and replies that wait for a reader.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    overdraft: Mutex<()>,
}

/// Leave to finish one frame although the budget is spent. Without it, half-received frames that
/// fill the budget would wait for each other for ever.
pub(crate) type Overdraft<'b> = MutexGuard<'b, ()>;

impl Budget {
    pub fn new(limit: usize) -> Self {
        Budget { limit, used: AtomicUsize::new(0), overdraft: Mutex::new(()) }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.used() >= self.limit
    }

    /// Whether it is spent, or was so lately that connections may still be in line for the overdraft.
    pub fn is_under_pressure(&self) -> bool {
        self.is_spent() || self.overdraft.try_lock().is_err()
    }

    /// Waits in line for the one overdraft.
    pub async fn overdraft(&self) -> Overdraft<'_> {
        self.overdraft.lock().await
    }

    pub fn charge(&self) -> Charge<'_> {
        Charge { budget: self, bytes: 0 }
    }
}

/// One connection's share of a [`Budget`].
#[derive(Debug)]
pub(crate) struct Charge<'b> {
    budget: &'b Budget,
    bytes: usize,
}

impl Charge<'_> {
    /// Notes that the connection now holds so many bytes.
    #[inline]
    pub fn set(&mut self, held: usize) {
        let bytes = held.saturating_sub(FREE_BYTES);
        if bytes != self.bytes {
            self.budget.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}
