//! A transaction of the in-memory engine: a snapshot, with its own writes laid over it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::{Bound, Range};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;

use super::{Memory, REMEMBERED_COMMITS, Ranges, Snapshot, State};
use crate::engine::key_after;
use crate::limits::{
    KEY_BYTES, PAGE_BYTES, TRANSACTION_BYTES, VALUE_BYTES, conflict_cost, mutation_cost,
};
use crate::{EngineError, Isolation, Page, Row, Transaction};

const RESERVED: &[u8] = b"\xff";
const LIFETIME_VERSIONS: i64 = 5_000_000;

/// A transaction of [`Memory`].
#[derive(Debug)]
pub struct MemoryTransaction {
    database: Memory,
    pending: Mutex<Pending>,
}

#[derive(Debug, Default)]
pub(super) struct Pending {
    /// Taken at the first read.
    snapshot: Option<Snapshot>,
    sets: BTreeMap<Bytes, Bytes>,
    cleared: Ranges,
    /// The keys of `sets` and `cleared` together.
    written: Ranges,
    read: Ranges,
    /// A bad set or clear reports nothing until the next read or the commit.
    deferred: Option<EngineError>,
    reads_first: bool,
}

fn half_open<'a>(range: &Range<&'a [u8]>) -> (Bound<&'a [u8]>, Bound<&'a [u8]>) {
    (Included(range.start), Excluded(range.end))
}

impl MemoryTransaction {
    pub(super) fn new(database: Memory) -> Self {
        Self { database, pending: Mutex::default() }
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().expect("nothing panics while it holds the lock")
    }

    fn snapshot(&self, pending: &mut Pending) -> Result<Snapshot, EngineError> {
        pending.deferred.map_or(Ok(()), Err)?;
        let state = self.database.state();
        let snapshot = pending.snapshot.get_or_insert_with(|| state.now.clone());
        state.commits_since(snapshot).map(drop)?;
        Ok(snapshot.clone())
    }

    fn read(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        let pending = &mut *self.pending();
        // On a cluster, this read would silently miss the write.
        assert!(!pending.reads_first || pending.written.is_empty(), "a read follows a write");
        let snapshot = self.snapshot(pending)?;
        if range.start > RESERVED || range.end > RESERVED {
            return Err(EngineError::RESERVED_KEY);
        }
        if range.is_empty() {
            return Ok(Page::default());
        }
        let unwritten = pending.written.gaps(range.clone());
        let mut stored =
            unwritten.flat_map(|gap| snapshot.rows.range::<[u8], _>(half_open(&gap))).peekable();
        let mut own = pending.sets.range::<[u8], _>(half_open(&range)).peekable();
        let (mut page, mut bytes) = (Page::default(), 0);
        while !page.more {
            let stored_first =
                stored.next_if(|(key, _)| own.peek().is_none_or(|(own_key, _)| key < own_key));
            let Some((key, value)) = stored_first.or_else(|| own.next()) else { break };
            bytes += key.len() + value.len() + 8;
            page.rows.push(Row { key: key.clone(), value: value.clone() });
            page.more = bytes >= PAGE_BYTES || Some(page.rows.len()) == limit;
        }
        if isolation == Isolation::Serializable {
            let next = page.next_key();
            let covered = range.start..next.as_deref().unwrap_or(range.end);
            pending.written.gaps(covered).for_each(|gap| pending.read.insert(gap));
        }
        Ok(page)
    }
}

impl Pending {
    /// The size as FoundationDB's client counts it, after merging.
    fn size(&self) -> usize {
        let clears = self.cleared.iter().map(|range| {
            // A set splits the clear around it.
            let (mut start, mut cost) = (range.start.to_vec(), 0);
            let splits = self.sets.range::<[u8], _>(half_open(&range)).map(|(key, _)| &key[..]);
            for end in splits.chain([range.end]) {
                cost +=
                    if start.as_slice() < end { mutation_cost(start.len(), end.len()) } else { 0 };
                start = key_after(end);
            }
            cost
        });
        let sets = self.sets.iter().map(|(key, value)| mutation_cost(key.len(), value.len()));
        let conflicts = self.read.iter().chain(self.written.iter());
        clears
            .chain(sets)
            .chain(conflicts.map(|range| conflict_cost(range.start.len(), range.end.len())))
            .sum()
    }
}

impl State {
    fn commits_since(
        &self,
        snapshot: &Snapshot,
    ) -> Result<impl Iterator<Item = &Ranges>, EngineError> {
        let first = self.written.len().checked_sub(self.now.commits - snapshot.commits);
        let first = first.filter(|_| self.now.version - snapshot.version <= LIFETIME_VERSIONS);
        Ok(self.written.range(first.ok_or(EngineError::TOO_OLD)?..))
    }

    pub(super) fn commit(&mut self, mut pending: Pending) -> Result<(), EngineError> {
        if let Some(snapshot) = pending.snapshot.as_ref().filter(|_| !pending.read.is_empty())
            && self.commits_since(snapshot)?.any(|written| written.overlaps(&pending.read))
        {
            return Err(EngineError::CONFLICT);
        }
        // The snapshot shares the tree, which would have to be copied to be changed.
        pending.snapshot = None;
        self.apply(pending);
        Ok(())
    }

    fn apply(&mut self, pending: Pending) {
        let rows = &mut self.now.rows;
        for range in pending.cleared.iter() {
            let keys: Vec<Bytes> =
                rows.range::<[u8], _>(half_open(&range)).map(|(key, _)| key.clone()).collect();
            keys.iter().for_each(|key| _ = rows.remove_mut(key));
        }
        pending.sets.into_iter().for_each(|(key, value)| rows.insert_mut(key, value));
        self.now.commits += 1;
        self.written.push_back(pending.written);
        if self.written.len() > REMEMBERED_COMMITS {
            self.written.pop_front();
        }
    }
}

impl Transaction for MemoryTransaction {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        Ok(self.read(key..&key_after(key), None, isolation)?.rows.pop().map(|row| row.value))
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        self.read(range, limit, isolation)
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        Ok(self.snapshot(&mut self.pending())?.version)
    }

    fn promise_reads_first(&self) -> Result<(), EngineError> {
        self.pending().reads_first = true;
        Ok(())
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        let mut pending = self.pending();
        let error = if key >= RESERVED {
            EngineError::RESERVED_KEY
        } else if key.len() > KEY_BYTES {
            EngineError::KEY_TOO_LARGE
        } else if value.len() > VALUE_BYTES {
            EngineError::VALUE_TOO_LARGE
        } else {
            pending.sets.insert(Bytes::copy_from_slice(key), Bytes::copy_from_slice(value));
            return pending.written.insert(key..&key_after(key));
        };
        pending.deferred.get_or_insert(error);
    }

    fn clear(&self, range: Range<&[u8]>) {
        let mut pending = self.pending();
        let error = if range.start > range.end {
            EngineError::INVERTED_RANGE
        } else if range.end > RESERVED {
            EngineError::RESERVED_KEY
        } else {
            let own: Vec<Bytes> = pending
                .sets
                .range::<[u8], _>(half_open(&range))
                .map(|(key, _)| key.clone())
                .collect();
            own.iter().for_each(|key| _ = pending.sets.remove(key));
            pending.cleared.insert(range.clone());
            return pending.written.insert(range);
        };
        pending.deferred.get_or_insert(error);
    }

    async fn commit(self) -> Result<(), EngineError> {
        let pending = std::mem::take(&mut *self.pending());
        pending.deferred.map_or(Ok(()), Err)?;
        if pending.written.is_empty() {
            return Ok(());
        }
        if pending.size() > TRANSACTION_BYTES {
            return Err(EngineError::TRANSACTION_TOO_LARGE);
        }
        let mut state = self.database.state();
        if std::mem::take(&mut state.is_next_commit_late) {
            state.late.push(pending);
            return Err(EngineError::TIMED_OUT);
        }
        state.commit(pending)
    }
}
