use std::hash::BuildHasher;
use std::sync::Mutex;

use bytes::Bytes;
use hashbrown::HashTable;
use lockstep_wire::{Refusal, Request};

use crate::command::{Change, Reply, apply};
use crate::{Failure, Replies, Store};

/// Many small tables, so that growing one of them never stalls clients for long.
const SHARDS: usize = 1024;
/// Up to this size a value is cheaper to copy into a reply than to share with it.
const PACKED_VALUE_BYTES: usize = 8 << 10;

/// The default store. It starts empty, and never evicts.
#[derive(Debug)]
pub struct MemoryStore {
    shards: Box<[Mutex<HashTable<Entry>>]>,
    hasher: foldhash::quality::RandomState,
}

impl Default for MemoryStore {
    fn default() -> Self {
        MemoryStore {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: Default::default(),
        }
    }
}

impl Store for MemoryStore {
    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        for (index, request) in requests.iter().enumerate() {
            self.run(request, replies)?;
            if replies.is_full() {
                return Ok(index + 1);
            }
        }
        Ok(requests.len())
    }
}

impl MemoryStore {
    fn run(&self, request: &Request<'_>, replies: &mut Replies) -> Result<(), Refusal> {
        let key: &[u8] = &request.key;
        let hash = self.hasher.hash_one(key);
        // The table itself uses the lowest bits and the highest seven.
        let mut table = self.shards[(hash >> 40) as usize % SHARDS]
            .lock()
            .expect("no panic happens under this lock");
        let found = table.find_entry(hash, |entry| entry.key() == key).ok();
        let (change, reply) =
            apply(&request.command, found.as_ref().map(|found| found.get().value()))?;
        match (reply, &change, &found) {
            (Reply::Fixed(payload), ..) => replies.push(payload),
            (Reply::Value, Change::Put(value), _) => replies.push(value),
            (Reply::Value, _, found) => found
                .as_ref()
                .expect("only a key that exists answers with its value")
                .get()
                .reply(replies),
        }
        match (change, found) {
            (Change::Put(value), Some(mut found)) => found.get_mut().replace(&value),
            (Change::Put(value), None) => {
                table.insert_unique(hash, Entry::new(key, &value), |entry| {
                    self.hasher.hash_one(entry.key())
                });
            }
            (Change::Remove, Some(found)) => drop(found.remove()),
            (Change::Remove, None) | (Change::Keep, _) => {}
        }
        Ok(())
    }
}

/// A key and its canonical value.
#[derive(Debug)]
enum Entry {
    /// One allocation: a byte for the key's length, the key, the value.
    Packed(Box<[u8]>),
    Shared(Box<(Box<[u8]>, Bytes)>),
}

impl Entry {
    fn new(key: &[u8], value: &[u8]) -> Self {
        match u8::try_from(key.len()) {
            Ok(length) if value.len() <= PACKED_VALUE_BYTES => {
                Entry::Packed([&[length], key, value].concat().into())
            }
            _ => Entry::Shared(Box::new((key.into(), Bytes::copy_from_slice(value)))),
        }
    }

    fn key(&self) -> &[u8] {
        match self {
            Entry::Packed(packed) => &packed[1..][..usize::from(packed[0])],
            Entry::Shared(shared) => &shared.0,
        }
    }

    fn value(&self) -> &[u8] {
        match self {
            Entry::Packed(packed) => &packed[1 + usize::from(packed[0])..],
            Entry::Shared(shared) => &shared.1,
        }
    }

    fn replace(&mut self, value: &[u8]) {
        let fits = self.value().len() == value.len();
        match self {
            Entry::Packed(packed) if fits => {
                let start = packed.len() - value.len();
                packed[start..].copy_from_slice(value);
            }
            _ => *self = Entry::new(self.key(), value),
        }
    }

    fn reply(&self, replies: &mut Replies) {
        match self {
            Entry::Packed(_) => replies.push(self.value()),
            Entry::Shared(shared) => replies.push_shared(shared.1.clone()),
        }
    }
}
