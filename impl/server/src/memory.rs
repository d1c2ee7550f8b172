//! The default store.

mod entry;
mod format;
mod meter;
mod snapshot;

use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use hashbrown::HashTable;
use lockstep_wire::{Command, Request};

use self::entry::{Entry, Source};
pub use self::format::read_snapshot;
pub(crate) use self::meter::Full;
use self::meter::Meter;
use self::snapshot::Snapshot;
use crate::command::{Change, Reply, apply};
use crate::offload::offload;
use crate::{Failure, Metrics, Replies, Store, Successor, Usage};

/// Many small tables, so that growing one of them never stalls clients for long.
const SHARDS: u64 = 1024;
/// After hashing this much, a connection lets others have a turn.
const HASHED_BYTES_A_TURN: usize = 128 << 10;

/// A larger store does not fit in the processor's caches.
const CACHED_BYTES: usize = 4 << 20;
/// About as many reads as a core can have under way.
const WARMED_AT_ONCE: usize = 16;

/// Keeps values in memory. It starts empty, and never evicts. Clones share their values.
#[derive(Debug, Clone)]
pub struct MemoryStore {
    shards: Arc<[Mutex<Shard>]>,
    /// Seeded at random, so that a client cannot choose keys that collide.
    hasher: foldhash::quality::RandomState,
    meter: Arc<Meter>,
    snapshot: Option<Arc<Snapshot>>,
    /// The shards from this one on have yet to be copied by the save that is under way.
    first_unsaved: Arc<AtomicUsize>,
}

#[derive(Debug, Default)]
struct Shard {
    table: HashTable<Entry>,
    earlier: Option<Box<Earlier>>,
}

/// What the keys that have been written since a save began held before.
type Earlier = foldhash::HashMap<Box<[u8]>, Option<Bytes>>;

impl Default for MemoryStore {
    /// A store with no limit.
    fn default() -> Self {
        Self::with_limit(usize::MAX, || false)
    }
}

impl Store for MemoryStore {
    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        let mut hashed = 0;
        let is_cold = requests.len() > 1 && self.meter.used() > CACHED_BYTES;
        for (index, request) in requests.iter().enumerate() {
            if is_cold && index % WARMED_AT_ONCE == 0 {
                self.warm(&requests[index..]);
            }
            if let Command::Cas { md5: Some(md5), .. } = &request.command {
                hashed += self.prepare_digest(&request.key, md5).await;
            }
            self.run(request, None, replies)?;
            if replies.is_full() || hashed > HASHED_BYTES_A_TURN {
                return Ok(index + 1);
            }
        }
        Ok(requests.len())
    }

    async fn execute_long(
        &self,
        request: &Request<'_>,
        frame: &Bytes,
        replies: &mut Replies,
    ) -> Result<(), Failure> {
        if let Command::Cas { md5: Some(md5), .. } = &request.command {
            self.prepare_digest(&request.key, md5).await;
        }
        self.run(request, Some(frame), replies)
    }

    fn usage(&self) -> Option<Usage> {
        Some(Usage {
            keys: self.shards.iter().map(|shard| lock(shard).table.len() as u64).sum(),
            bytes: self.meter.used() as u64,
            limit: self.meter.limit() as u64,
        })
    }

    async fn troubles(&self) -> Vec<String> {
        let full = self.meter.fullness().map(|full| format!("the store is full: {full}"));
        full.into_iter().chain(self.snapshot.as_ref().and_then(|it| it.trouble())).collect()
    }

    fn report(&self, metrics: &mut Metrics) {
        self.snapshot.iter().for_each(|snapshot| snapshot.report(metrics));
    }
}

impl Successor for MemoryStore {
    const IS_DURABLE: bool = false;

    async fn is_empty(&self) -> Result<bool, Failure> {
        Ok(self.shards.iter().all(|shard| lock(shard).table.is_empty()))
    }

    async fn remove_prefixed(&self, prefix: &[u8]) -> Result<(), Failure> {
        for shard in self.shards.iter() {
            let keys = Vec::from_iter(
                (lock(shard).table.iter().map(Entry::key))
                    .filter(|key| key.starts_with(prefix))
                    .map(<[u8]>::to_vec),
            );
            for key in keys {
                let request = Request { key: key.into(), command: Command::Delete };
                self.run(&request, None, &mut Replies::default())?;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn persist(&self) -> Result<(), Failure> {
        self.save().await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic happens under this lock")
}

impl MemoryStore {
    /// A store that refuses to grow beyond `bytes`, or while `is_memory_short`.
    ///
    /// Freed memory can be too scattered to reuse, so a process may need more than its store counts.
    /// `is_memory_short` is asked after every megabyte of growth.
    pub fn with_limit(
        bytes: usize,
        is_memory_short: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        MemoryStore {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: Default::default(),
            meter: Arc::new(Meter::new(bytes, Box::new(is_memory_short))),
            snapshot: None,
            first_unsaved: Arc::new(AtomicUsize::new(SHARDS as usize)),
        }
    }

    /// The key's hash, and the index of its shard.
    ///
    /// The first shards get twice as many keys as the last. If all were alike, all would double at
    /// about the same moment, and then all be half empty together.
    #[inline]
    fn locate(&self, key: &[u8]) -> (u64, usize) {
        const ONE: u64 = 1 << 20;
        let hash = self.hasher.hash_one(key);
        // The table itself uses the lowest bits and the highest seven.
        let share = (hash >> 32) % ONE;
        let shard = SHARDS * share * (2 * ONE + share) / (3 * ONE * ONE);
        (hash, shard as usize)
    }

    /// Brings the entries of the first few requests into the cache. A lookup is three reads that
    /// each depend on the last; taking each step for all keys together lets their waits overlap.
    fn warm(&self, requests: &[Request<'_>]) {
        let tables: [Option<_>; WARMED_AT_ONCE] = std::array::from_fn(|index| {
            let (hash, shard) = self.locate(&requests.get(index)?.key);
            // Waiting for one lock while holding another could deadlock.
            Some((hash, self.shards[shard].try_lock().ok()?))
        });
        let likely = tables.each_ref().map(|found| {
            found.as_ref().and_then(|(hash, shard)| shard.table.iter_hash(*hash).next())
        });
        let blocks = likely.map(|entry| entry.map_or(&[][..], Entry::block));
        std::hint::black_box(blocks.map(|block| (block.first().copied(), block.last().copied())));
    }

    /// Hashes a long value outside its table's lock, once. Says how many bytes a `cas` of it hashes.
    async fn prepare_digest(&self, key: &[u8], md5: &[u8; 32]) -> usize {
        let long = {
            let (hash, shard) = self.locate(key);
            match lock(&self.shards[shard]).table.find(hash, |entry| entry.key() == key) {
                Some(Entry::Long(long)) if !long.is_hashed_for(md5) => Arc::clone(long),
                Some(Entry::Short(packed)) => return packed.len(),
                _ => return 0,
            }
        };
        offload(long.value.len(), || long.has_digest(md5)).await;
        long.value.len()
    }

    #[inline]
    fn run(
        &self,
        request: &Request<'_>,
        frame: Option<&Bytes>,
        replies: &mut Replies,
    ) -> Result<(), Failure> {
        let key: &[u8] = &request.key;
        let (hash, shard) = self.locate(key);
        let Shard { table, earlier } = &mut *lock(&self.shards[shard]);
        let rehash = |entry: &Entry| self.hasher.hash_one(entry.key());
        let found = table.find_entry(hash, |entry| entry.key() == key).ok();
        let current = found.as_ref().map(|found| found.get());
        let (change, reply) = apply(&request.command, current)?;
        if !matches!(change, Change::Keep) && shard >= self.first_unsaved.load(SeqCst) {
            set_aside(earlier, key, current);
        }
        match (&change, found) {
            (Change::Keep, Some(found)) if matches!(reply, Reply::Value) => {
                found.get().reply(replies);
            }
            (Change::Keep, _) | (Change::Remove, None) => {}
            (Change::Put(value), Some(found)) => {
                found.into_mut().replace(Source::new(key, value, frame), &self.meter)?;
            }
            (Change::Put(value), None) => {
                let entry = Entry::new(Source::new(key, value, frame), 0, &self.meter)?;
                table.insert_unique(hash, entry, rehash);
            }
            (Change::Remove, Some(found)) => {
                found.remove().0.release(&self.meter);
                let length = table.len();
                if table.num_buckets() > 8 * (length + 1) {
                    table.shrink_to(2 * length, rehash);
                }
            }
        }
        match (reply, change) {
            (Reply::Fixed(payload), _) => {
                replies.note_answer(&request.command, payload);
                replies.push(payload);
            }
            (Reply::Value, Change::Put(value)) => replies.push(&value),
            (Reply::Value, _) => {}
        }
        Ok(())
    }
}

#[cold]
fn set_aside(earlier: &mut Option<Box<Earlier>>, key: &[u8], current: Option<&Entry>) {
    earlier.get_or_insert_default().entry(key.into()).or_insert_with(|| current.map(Entry::value));
}
