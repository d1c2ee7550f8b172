//! The default store.

mod entry;
mod meter;

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use hashbrown::HashTable;
use lockstep_wire::{Command, Request};

use self::entry::{Entry, Source};
pub(crate) use self::meter::Full;
use self::meter::Meter;
use crate::command::{Change, Reply, apply};
use crate::offload::offload;
use crate::{Failure, Replies, Store, Usage};

/// Many small tables, so that growing one of them never stalls clients for long.
const SHARDS: u64 = 1024;
/// After hashing this much, a connection lets others have a turn.
const HASHED_BYTES_A_TURN: usize = 128 << 10;

/// A larger store does not fit in the processor's caches.
const CACHED_BYTES: usize = 4 << 20;
/// About as many reads as a core can have under way.
const WARMED_AT_ONCE: usize = 16;

/// Keeps values in memory. It starts empty, and never evicts.
#[derive(Debug)]
pub struct MemoryStore {
    shards: Box<[Mutex<HashTable<Entry>>]>,
    /// Seeded at random, so that a client cannot choose keys that collide.
    hasher: foldhash::quality::RandomState,
    meter: Arc<Meter>,
}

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
            if let Command::Cas { .. } = request.command {
                hashed += self.prepare_digest(&request.key).await;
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
        if let Command::Cas { .. } = request.command {
            self.prepare_digest(&request.key).await;
        }
        self.run(request, Some(frame), replies)
    }

    fn usage(&self) -> Option<Usage> {
        Some(Usage {
            keys: self.shards.iter().map(|shard| lock(shard).len() as u64).sum(),
            bytes: self.meter.used() as u64,
            limit: self.meter.limit() as u64,
        })
    }
}

fn lock(shard: &Mutex<HashTable<Entry>>) -> MutexGuard<'_, HashTable<Entry>> {
    shard.lock().expect("no panic happens under this lock")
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
        }
    }

    /// The key's hash, and its shard.
    ///
    /// The first shards get twice as many keys as the last. If all were alike, all would double at
    /// about the same moment, and then all be half empty together.
    #[inline]
    fn shard(&self, key: &[u8]) -> (u64, &Mutex<HashTable<Entry>>) {
        const ONE: u64 = 1 << 20;
        let hash = self.hasher.hash_one(key);
        // The table itself uses the lowest bits and the highest seven.
        let share = (hash >> 32) % ONE;
        let shard = SHARDS * share * (2 * ONE + share) / (3 * ONE * ONE);
        (hash, &self.shards[shard as usize])
    }

    #[inline]
    fn locate(&self, key: &[u8]) -> (u64, MutexGuard<'_, HashTable<Entry>>) {
        let (hash, shard) = self.shard(key);
        (hash, lock(shard))
    }

    /// Brings the entries of the first few requests into the cache. A lookup is three reads that
    /// each depend on the last; taking each step for all keys together lets their waits overlap.
    fn warm(&self, requests: &[Request<'_>]) {
        let tables: [Option<_>; WARMED_AT_ONCE] = std::array::from_fn(|index| {
            let (hash, shard) = self.shard(&requests.get(index)?.key);
            // Waiting for one lock while holding another could deadlock.
            Some((hash, shard.try_lock().ok()?))
        });
        let likely = tables
            .each_ref()
            .map(|found| found.as_ref().and_then(|(hash, table)| table.iter_hash(*hash).next()));
        let blocks = likely.map(|entry| entry.map_or(&[][..], Entry::block));
        std::hint::black_box(blocks.map(|block| (block.first().copied(), block.last().copied())));
    }

    /// Hashes a long value outside its table's lock, once. Says how many bytes a `cas` of it hashes.
    async fn prepare_digest(&self, key: &[u8]) -> usize {
        let long = {
            let (hash, table) = self.locate(key);
            match table.find(hash, |entry| entry.key() == key) {
                Some(Entry::Long(long)) if !long.is_hashed() => Arc::clone(long),
                Some(Entry::Short(packed)) => return packed.len(),
                _ => return 0,
            }
        };
        offload(long.value.len(), || long.digest()).await;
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
        let (hash, mut table) = self.locate(key);
        let rehash = |entry: &Entry| self.hasher.hash_one(entry.key());
        let found = table.find_entry(hash, |entry| entry.key() == key).ok();
        let current = found.as_ref().map(|found| found.get());
        let (change, reply) = apply(&request.command, current)?;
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
            (Reply::Fixed(payload), _) => replies.push(payload),
            (Reply::Value, Change::Put(value)) => replies.push(&value),
            (Reply::Value, _) => {}
        }
        Ok(())
    }
}
