//! The guard of a live target: a running server that was not declared disposable.
//!
//! A PHP server keeps its whole store in one process, and any uncaught error ends it. Which input
//! raises one depends on PHP's version, its settings and the application's error handler, none of
//! which can be seen from outside. So the guard passes only what is known to be ordinary.

mod breach;
mod heap;
mod ledger;
mod ordinary;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub use breach::Breach;
pub use heap::{Size, key_heap_bytes};
pub use ledger::{HEAP_BYTES, Ledger, MAX_CONNECTIONS, MAX_KEYS, Sent};
use lockstep_model::frame::Framing;
pub use ordinary::{is_ordinary, value_size};

/// What one run has sent one live target. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Guard {
    ledger: Arc<Mutex<Ledger>>,
    loss: Arc<OnceLock<String>>,
}

impl Guard {
    /// What the target holds of this run's.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("no connection has panicked")
    }

    /// The sentence that says that the target has lost its data, once it has.
    pub fn loss(&self) -> Option<&str> {
        self.loss.get().map(String::as_str)
    }

    /// Sets that sentence. The first one stands.
    pub fn note_loss(&self, sentence: String) {
        self.loss.get_or_init(|| sentence);
    }

    pub(super) fn permit(&self, framing: Framing) -> Result<Permit, Breach> {
        Ok(Permit { connection: self.ledger().open(framing)?, guard: self.clone() })
    }
}

/// The right to one connection, until it is dropped.
#[derive(Debug)]
pub(super) struct Permit {
    guard: Guard,
    connection: usize,
}

impl Permit {
    pub fn admit(&self, bytes: &[u8]) -> Result<(), Breach> {
        self.guard.ledger().admit(self.connection, bytes)
    }

    pub fn awaits_replies(&self) -> bool {
        self.guard.ledger().awaits_replies(self.connection)
    }

    pub fn note_replies(&self, count: usize) {
        self.guard.ledger().note_replies(self.connection, count);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.guard.ledger().close(self.connection);
    }
}
