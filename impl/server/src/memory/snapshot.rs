//! Saving the store as it was at one moment, while clients go on changing it.
//!
//! A save copies one shard after another. Until it has copied a shard, the first write to each key
//! there sets the earlier value aside, and the save takes that one.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use lockstep_wire::{Command, Request};

use super::format::{Writer, read_snapshot};
use super::{MemoryStore, lock};
use crate::metrics::{Metrics, unix_seconds};
use crate::{Failure, Replies};

const OWNER_ONLY: u32 = 0o600;

#[derive(Debug)]
pub(super) struct Snapshot {
    path: PathBuf,
    /// Locked against other processes for good, and against other threads during a save.
    lock: Mutex<File>,
    /// Why the last save failed, if it did.
    failure: Mutex<Option<String>>,
    failures: AtomicU64,
    saved_at: AtomicU64,
}

impl Snapshot {
    pub fn trouble(&self) -> Option<String> {
        lock(&self.failure).clone()
    }

    pub fn report(&self, metrics: &mut Metrics) {
        let (failures, saved_at) = (self.failures.load(Relaxed), self.saved_at.load(Relaxed));
        metrics.plain("snapshot_failures_total", "Saves that failed.", failures);
        metrics.plain("snapshot_timestamp_seconds", "When the last good save began.", saved_at);
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(OWNER_ONLY).open(path)
}

impl MemoryStore {
    /// Loads the snapshot at `path` if there is one, and [saves](Self::save) there from now on.
    pub fn with_snapshot(mut self, path: &Path) -> Result<Self, Failure> {
        // A save must replace what a link points at, and not the link.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let guard = path.with_added_extension("lock");
        let guard = create(&guard).or_else(|error| File::open(&guard).map_err(|_| error))?;
        match guard.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("another server is using it".into()),
            locked => locked?,
        }
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => read_snapshot(&file?, |key, value| {
                let request = Request { key: key.into(), command: Command::Set(value.into()) };
                let stored = self.run(&request, None, &mut Replies::default());
                Ok(stored.map_err(|full| format!("it is too large: {full}"))?)
            })?,
        }
        let (failure, failures, saved_at) = Default::default();
        let lock = Mutex::new(guard);
        self.snapshot = Some(Arc::new(Snapshot { path, lock, failure, failures, saved_at }));
        Ok(self)
    }

    /// Replaces its snapshot, if it has one, once the new one is whole on disk.
    pub async fn save(&self) -> Result<(), Failure> {
        let (Some(snapshot), store) = (self.snapshot.clone(), self.clone()) else { return Ok(()) };
        let save = move || {
            let _turn = lock(&snapshot.lock);
            let (path, began) = (&snapshot.path, unix_seconds());
            let failure = (store.replace(path).err())
                .map(|cause| format!("cannot save the snapshot {}: {cause}", path.display()));
            match failure {
                None => snapshot.saved_at.store(began, Relaxed),
                Some(_) => _ = snapshot.failures.fetch_add(1, Relaxed),
            }
            lock(&snapshot.failure).clone_from(&failure);
            failure.map_or(Ok(()), Err)
        };
        Ok(tokio::task::spawn_blocking(save).await??)
    }

    fn replace(&self, path: &Path) -> io::Result<()> {
        let unfinished = path.with_added_extension("tmp");
        // A killed server leaves one. If it cannot be removed, creating it says why.
        let _ = fs::remove_file(&unfinished);
        let file = create(&unfinished)?;
        let written = self.write(&file).and_then(|()| file.sync_all());
        written.and_then(|()| fs::rename(&unfinished, path)).inspect_err(|_| {
            let _ = fs::remove_file(&unfinished);
        })?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    }

    fn write(&self, file: &File) -> io::Result<()> {
        let (mut writer, mut outcome) = (Writer::new(file)?, Ok(()));
        self.first_unsaved.store(0, SeqCst);
        // Even after an error, so that every shard stops setting values aside.
        for index in 0..self.shards.len() {
            // A thread that serves clients may be waiting for this core.
            std::thread::yield_now();
            let entries = self.copy_shard(index);
            outcome = outcome.and_then(|()| {
                entries.iter().try_for_each(|(key, value)| writer.entry(key, value))
            });
        }
        outcome.and_then(|()| writer.finish())
    }

    fn copy_shard(&self, index: usize) -> Vec<(Box<[u8]>, Bytes)> {
        let mut shard = lock(&self.shards[index]);
        self.first_unsaved.store(index + 1, SeqCst);
        let earlier = shard.earlier.take().unwrap_or_default();
        let mut entries = Vec::with_capacity(shard.table.len());
        let unchanged = shard.table.iter().filter(|entry| !earlier.contains_key(entry.key()));
        entries.extend(unchanged.map(|entry| (entry.key().into(), entry.value())));
        drop(shard);
        entries.extend(earlier.into_iter().filter_map(|(key, value)| Some((key, value?))));
        entries
    }
}
