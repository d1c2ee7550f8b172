//! The limit on stored bytes.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Replaced values that slow readers still hold may take the store this far past its limit.
const LENT_BYTES: usize = 64 << 20;
const GROWTH_BETWEEN_CHECKS: usize = 1 << 20;

/// Why a write was refused.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub(crate) enum Full {
    #[error("the store is at its limit of {0} bytes")]
    AtLimit(usize),
    #[error("the process is close to all the memory that it may have")]
    MemoryShort,
}

pub(super) struct Meter {
    limit: usize,
    used: AtomicUsize,
    /// Since memory was last seen not to be short.
    grown: AtomicUsize,
    /// The growth that was last refused at the limit.
    refused: AtomicUsize,
    is_memory_short: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Meter {
    pub fn new(limit: usize, is_memory_short: Box<dyn Fn() -> bool + Send + Sync>) -> Self {
        let (used, grown, refused) = Default::default();
        Meter { limit, used, grown, refused, is_memory_short }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Counts `cost` bytes that are to replace `old_cost`, which the caller releases afterwards.
    pub fn admit(&self, cost: usize, old_cost: usize) -> Result<(), Full> {
        let grows = cost > old_cost;
        if grows && self.grown.fetch_add(cost - old_cost, Relaxed) >= GROWTH_BETWEEN_CHECKS {
            if (self.is_memory_short)() {
                return Err(Full::MemoryShort);
            }
            self.grown.store(0, Relaxed);
        }
        let ceiling = self.limit.saturating_add(if grows { old_cost } else { LENT_BYTES + cost });
        let within = |used: usize| Some(used + cost).filter(|used| *used <= ceiling);
        let admitted = self.used.try_update(Relaxed, Relaxed, within);
        // A value that would not fit in an empty store does not show this one to be full.
        if admitted.is_err() && cost <= self.limit {
            self.refused.store(cost.saturating_sub(old_cost), Relaxed);
        }
        admitted.map(drop).map_err(|_| Full::AtLimit(self.limit))
    }

    /// Why the write that was last refused would be refused again, if it would.
    pub fn fullness(&self) -> Option<Full> {
        if self.grown.load(Relaxed) >= GROWTH_BETWEEN_CHECKS && (self.is_memory_short)() {
            return Some(Full::MemoryShort);
        }
        let has_room = self.limit.saturating_sub(self.used()) >= self.refused.load(Relaxed);
        if has_room {
            self.refused.store(0, Relaxed);
        }
        (!has_room).then_some(Full::AtLimit(self.limit))
    }

    pub fn release(&self, cost: usize) {
        self.used.fetch_sub(cost, Relaxed);
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of {} bytes", self.used(), self.limit)
    }
}
