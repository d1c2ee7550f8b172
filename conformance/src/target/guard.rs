//! The guard of a live target: a running server that was not declared disposable.
//!
//! A PHP server keeps its whole store in one process, and any uncaught error ends it. Which input
//! raises one depends on PHP's version, its settings and the application's error handler, none of
//! which can be seen from outside. So the guard passes only what is known to be ordinary.

mod heap;
mod ledger;
mod ordinary;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

pub use heap::{Size, key_heap_bytes};
pub use ledger::{HEAP_BYTES, Ledger, MAX_CONNECTIONS, MAX_KEYS, Sent};
use lockstep_wire::Framing;
pub use ordinary::{is_ordinary, value_size};

/// Why a live target may not get something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each has its sentence below")]
pub enum Breach {
    Request,
    Key,
    Value,
    Unfinished,
    Heap,
    Connections,
}

impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Breach::Request => "a request that is not as the stock client ordinarily writes it",
            Breach::Key => "a key that is not a string under the run's own prefix",
            Breach::Value => "an object, a reference, deep nesting or non-canonical text",
            Breach::Unfinished => "a frame that is never finished",
            Breach::Heap => "more keys or data than it may be made to hold",
            Breach::Connections => "more than 32 connections",
        })
    }
}

impl std::error::Error for Breach {}

impl Breach {
    /// Why a case is skipped.
    pub fn left_out(self) -> String {
        format!("left out, as a live server would get {self}")
    }
}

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
