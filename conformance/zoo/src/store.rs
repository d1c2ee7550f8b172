//! The state of a server, with more history than a correct one needs.

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use lockstep_model::commands::{self, Command, Effect, NULL};

use crate::connection::Connection;

#[derive(Default)]
pub(crate) struct Shared {
    store: Mutex<Store>,
    pub connections: AtomicUsize,
    pub is_stopped: AtomicBool,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("no hook panics")
    }
}

#[derive(Default)]
pub(crate) struct Store {
    pub entries: HashMap<Vec<u8>, Entry>,
    /// Keys that exist.
    pub live: usize,
    pub writes: u64,
    /// For the fault's own use.
    pub memo: Vec<u8>,
}

pub(crate) struct Entry {
    pub value: Vec<u8>,
    pub previous: Vec<u8>,
    pub writes: u64,
    /// Commands since the last write.
    pub idle_commands: u64,
    /// [`Store::writes`] at the last write.
    pub written_at: u64,
    pub written_time: Instant,
    /// For the fault's own use.
    pub memo: Vec<u8>,
}

impl Default for Entry {
    fn default() -> Self {
        let (value, previous) = (NULL.into(), NULL.into());
        Self {
            value,
            previous,
            writes: 0,
            idle_commands: 0,
            written_at: 0,
            written_time: Instant::now(),
            memo: Vec::new(),
        }
    }
}

/// A command whose right outcome is known, and not yet applied.
pub(crate) struct Step<'s> {
    pub key: &'s [u8],
    pub command: &'s Command,
    pub entry: &'s mut Entry,
    /// Without `entry`.
    pub store: &'s mut Store,
    pub connection: &'s mut Connection,
    pub reply: Vec<u8>,
    pub write: Option<Vec<u8>>,
}

impl Step<'_> {
    /// Goes on as if the key held `value`.
    pub fn run_on(&mut self, value: &[u8]) {
        if let Some(Effect { reply, write }) = commands::step(value, self.command) {
            (self.reply, self.write) = (reply, write);
        }
    }

    /// Answers and stores `value`, as `increment` does.
    pub fn sum_is(&mut self, value: Vec<u8>) {
        (self.reply, self.write) = (value.clone(), Some(value));
    }

    pub fn creates(&self) -> bool {
        self.entry.value == NULL && self.write.as_ref().is_some_and(|value| value != NULL)
    }
}

impl Store {
    pub fn value(&self, key: &[u8]) -> &[u8] {
        self.entries.get(key).map_or(NULL, |entry| &entry.value)
    }

    pub fn put(&mut self, key: &[u8], value: Vec<u8>) {
        let mut entry = self.entries.remove(key).unwrap_or_default();
        self.write(&mut entry, value);
        self.entries.insert(key.into(), entry);
    }

    /// Removes the key that was written longest ago.
    pub fn evict(&mut self) {
        let live = self.entries.iter().filter(|(_, entry)| entry.value != NULL);
        if let Some((key, _)) = live.min_by_key(|(_, entry)| entry.written_at) {
            self.put(&key.clone(), NULL.into());
        }
    }

    /// The reply, or `None` where the command fails.
    pub fn run(
        &mut self,
        key: &[u8],
        command: &Command,
        connection: &mut Connection,
        tamper: impl Fn(&mut Step<'_>),
    ) -> Option<Vec<u8>> {
        let Effect { reply, write } = commands::step(self.value(key), command)?;
        let (key, mut entry) =
            self.entries.remove_entry(key).unwrap_or_else(|| (key.into(), Entry::default()));
        let mut step =
            Step { key: &key, command, entry: &mut entry, store: self, connection, reply, write };
        tamper(&mut step);
        let Step { reply, write, .. } = step;
        match write {
            Some(value) => self.write(&mut entry, value),
            None => entry.idle_commands += 1,
        }
        self.entries.insert(key, entry);
        Some(reply)
    }

    fn write(&mut self, entry: &mut Entry, value: Vec<u8>) {
        self.live = self.live + usize::from(value != NULL) - usize::from(entry.value != NULL);
        self.writes += 1;
        entry.previous = mem::replace(&mut entry.value, value);
        // No fault looks back at a large value, and a suite writes gigabytes of them.
        if entry.previous.len() > 1 << 16 {
            entry.previous = NULL.into();
        }
        entry.written_time = Instant::now();
        (entry.writes, entry.idle_commands, entry.written_at) = (entry.writes + 1, 0, self.writes);
    }
}
