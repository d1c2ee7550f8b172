//! Which commands share a transaction.
//!
//! Batches that run at the same time have no key in common, so a server never conflicts with
//! itself. Whatever has to wait, for a key or for a free lane, goes into the next batch together.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use lockstep_wire::{Command, Request};
use tokio::sync::oneshot;

use super::Outcome;
use super::keys::Layout;

/// Batches under way at once.
const LANES: usize = 4;
/// These bound a batch, except that one command always fits.
const BATCH_COMMANDS: usize = 512;
const BATCH_BYTES: usize = 1 << 20;

/// Consecutive requests of one connection.
#[derive(Debug)]
pub(super) struct Job {
    /// Each with the base key of its value.
    pub commands: Vec<(Bytes, Command<'static>)>,
    bytes: usize,
    since: Instant,
    sender: oneshot::Sender<Outcome>,
}

/// The value that a command may write.
pub(super) fn value_of<'c>(command: &'c Command<'_>) -> Option<&'c [u8]> {
    match command {
        Command::Set(value) | Command::Add(value) | Command::Cas { value, .. } => Some(value),
        Command::Get | Command::Increment(_) | Command::Delete => None,
    }
}

fn owned(command: &Command<'_>) -> Command<'static> {
    let copy = |value: &[u8]| Cow::Owned(value.to_vec());
    match command {
        Command::Get => Command::Get,
        Command::Set(value) => Command::Set(copy(value)),
        Command::Add(value) => Command::Add(copy(value)),
        Command::Increment(step) => Command::Increment(*step),
        Command::Cas { md5, value } => Command::Cas { md5: *md5, value: copy(value) },
        Command::Delete => Command::Delete,
    }
}

impl Job {
    /// Takes as many of `requests` as one batch can.
    pub fn new(
        layout: &Layout,
        requests: &[Request<'_>],
        sender: oneshot::Sender<Outcome>,
    ) -> Self {
        let mut job = Self { commands: Vec::new(), bytes: 0, since: Instant::now(), sender };
        for Request { key, command } in requests.iter().take(BATCH_COMMANDS) {
            let bytes = job.bytes + value_of(command).map_or(0, <[u8]>::len);
            if bytes > BATCH_BYTES && !job.commands.is_empty() {
                break;
            }
            job.bytes = bytes;
            job.commands.push((layout.base_key(key), owned(command)));
        }
        job
    }

    pub fn answer(self, outcome: Outcome) {
        // The connection may have been shut down.
        let _ = self.sender.send(outcome);
    }

    fn keys(&self) -> impl Iterator<Item = &Bytes> {
        self.commands.iter().map(|(key, _)| key)
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    waiting: Vec<Job>,
    /// How many commands, waiting or running, are on each key.
    demand: HashMap<Bytes, usize>,
    /// The keys of running batches.
    busy: HashSet<Bytes>,
    running: usize,
}

impl Queue {
    /// Hands the job back if it is to run now, as a batch of its own.
    pub fn submit(&mut self, job: Job) -> Option<Job> {
        let runnable = self.running < LANES && job.keys().all(|key| !self.demand.contains_key(key));
        job.keys().for_each(|key| *self.demand.entry(key.clone()).or_default() += 1);
        if !runnable {
            self.waiting.push(job);
            return None;
        }
        self.running += 1;
        self.busy.extend(job.keys().cloned());
        Some(job)
    }

    /// Ends a batch, fails the jobs that have waited longer than `timeout`, and returns the batches to start.
    pub fn finish(&mut self, jobs: &[Job], timeout: Duration) -> Vec<Vec<Job>> {
        self.running -= 1;
        for job in jobs {
            job.keys().for_each(|key| _ = self.busy.remove(key));
            self.forget(job);
        }
        let expired = self.waiting.iter().take_while(|job| job.since.elapsed() > timeout).count();
        for job in self.waiting.drain(..expired).collect::<Vec<_>>() {
            self.forget(&job);
            job.answer(Outcome::failed(format!(
                "FoundationDB kept a command waiting for more than {timeout:?}"
            )));
        }
        std::iter::from_fn(|| self.next_batch()).collect()
    }

    fn forget(&mut self, job: &Job) {
        for key in job.keys() {
            if let Entry::Occupied(mut demand) = self.demand.entry(key.clone()) {
                *demand.get_mut() -= 1;
                if *demand.get() == 0 {
                    demand.remove();
                }
            }
        }
    }

    fn next_batch(&mut self) -> Option<Vec<Job>> {
        if self.running == LANES {
            return None;
        }
        let (mut commands, mut bytes) = (0, 0);
        // No job passes an earlier one on the same key, or one with several keys could wait for ever.
        let mut passed_over = HashSet::default();
        let taken = self.waiting.extract_if(.., |job| {
            let fits = commands == 0
                || commands + job.commands.len() <= BATCH_COMMANDS
                    && bytes + job.bytes <= BATCH_BYTES;
            let taken = fits
                && job.keys().all(|key| !self.busy.contains(key) && !passed_over.contains(key));
            if taken {
                commands += job.commands.len();
                bytes += job.bytes;
            } else {
                passed_over.extend(job.keys().cloned());
            }
            taken
        });
        let batch: Vec<Job> = taken.collect();
        self.busy.extend(batch.iter().flat_map(Job::keys).cloned());
        self.running += usize::from(!batch.is_empty());
        (!batch.is_empty()).then_some(batch)
    }
}
