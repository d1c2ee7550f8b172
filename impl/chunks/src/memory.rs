//! An engine in memory, with FoundationDB's limits, conflicts, paging and errors.

mod ranges;
mod transaction;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use rpds::RedBlackTreeMapSync;

use self::ranges::Ranges;
use self::transaction::{MemoryTransaction, Pending};
use crate::limits::VERSIONS_PER_SECOND;
use crate::{Engine, EngineError, Row};

/// A transaction that started more commits ago than this is too old.
const REMEMBERED_COMMITS: usize = 10_000;

/// A database that lives as long as its clones do. Its clock stands still until [`Memory::advance`]
/// moves it, so that a run can be repeated. Wrap it in [`Faulty`](crate::Faulty) for failures and delays.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    now: Snapshot,
    /// What the latest commits wrote, oldest first.
    written: VecDeque<Ranges>,
    is_next_commit_late: bool,
    late: Vec<Pending>,
}

#[derive(Clone, Debug, Default)]
struct Snapshot {
    rows: RedBlackTreeMapSync<Bytes, Bytes>,
    commits: usize,
    version: i64,
}

impl Memory {
    /// An empty database.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets time pass, for the age of transactions and of claims.
    pub fn advance(&self, time: Duration) {
        self.state().now.version += (time.as_secs_f64() * VERSIONS_PER_SECOND) as i64;
    }

    /// Makes the next commit that writes time out, and stay on its way until [`Memory::deliver`].
    pub fn delay_next_commit(&self) {
        self.state().is_next_commit_late = true;
    }

    /// Lets the commits that have timed out arrive, and says what became of each.
    pub fn deliver(&self) -> Vec<Result<(), EngineError>> {
        let mut state = self.state();
        std::mem::take(&mut state.late).into_iter().map(|pending| state.commit(pending)).collect()
    }

    /// Everything that is stored, in key order.
    pub fn rows(&self) -> Vec<Row> {
        self.state()
            .now
            .rows
            .iter()
            .map(|(key, value)| Row { key: key.clone(), value: value.clone() })
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics while it holds the lock")
    }
}

impl Engine for Memory {
    type Transaction = MemoryTransaction;

    fn begin(&self, _timeout: Duration) -> Result<MemoryTransaction, EngineError> {
        Ok(MemoryTransaction::new(self.clone()))
    }
}
