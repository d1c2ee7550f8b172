//! Which commands share a transaction.
//!
//! Batches that run at the same time have no key in common, so a server never conflicts with
//! itself. Whatever arrives together, or has to wait for a key or a free lane, forms one batch.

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
const LANES: usize = 8;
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
            let bytes = job.bytes + command.value().map_or(0, <[u8]>::len);
            if bytes > BATCH_BYTES && !job.commands.is_empty() {
                break;
            }
            job.bytes = bytes;
            job.commands.push((layout.base_key(key), owned(command)));
        }
        job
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
    /// Whether a call to [`Queue::dispatch`] is on its way.
    is_dispatch_due: bool,
}

impl Queue {
    /// Adds a job, and says whether the caller must see to a [dispatch](Queue::dispatch). If not,
    /// one is due already, or the end of another batch will start the job.
    pub fn submit(&mut self, job: Job) -> bool {
        let needs_dispatch = !self.is_dispatch_due
            && self.running < LANES
            && job.keys().all(|key| !self.demand.contains_key(key));
        self.is_dispatch_due |= needs_dispatch;
        job.keys().for_each(|key| *self.demand.entry(key.clone()).or_default() += 1);
        self.waiting.push(job);
        needs_dispatch
    }

    /// The batches to start.
    pub fn dispatch(&mut self) -> Vec<Vec<Job>> {
        self.is_dispatch_due = false;
        std::iter::from_fn(|| self.next_batch()).collect()
    }

    /// Ends a batch, fails the jobs that have waited longer than `timeout`, and returns the batches to start.
    pub fn finish(
        &mut self,
        batch: impl Iterator<Item = (Job, Outcome)>,
        timeout: Duration,
    ) -> Vec<Vec<Job>> {
        self.running -= 1;
        // A batch that has read enough leaves its last jobs untouched. They keep their turn.
        let mut untouched = Vec::new();
        for (job, outcome) in batch {
            job.keys().for_each(|key| _ = self.busy.remove(key));
            if outcome.replies.is_empty() && outcome.failure.is_none() {
                untouched.push(job);
            } else {
                self.answer(job, outcome);
            }
        }
        self.waiting.splice(..0, untouched);
        let now = Instant::now();
        let expired = self.waiting.extract_if(.., |job| now - job.since > timeout);
        for job in expired.collect::<Vec<_>>() {
            let cause = format!("FoundationDB kept a command waiting for more than {timeout:?}");
            self.answer(job, Outcome::failed(cause));
        }
        self.dispatch()
    }

    fn answer(&mut self, job: Job, outcome: Outcome) {
        for key in job.keys() {
            if let Entry::Occupied(mut demand) = self.demand.entry(key.clone()) {
                *demand.get_mut() -= 1;
                if *demand.get() == 0 {
                    demand.remove();
                }
            }
        }
        // The connection may have been shut down.
        let _ = job.sender.send(outcome);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_postponed_job_does_not_hide_an_older_one_from_the_timeout() {
        const TIMEOUT: Duration = Duration::from_secs(3600);
        let (layout, mut queue) = (Layout::new("").unwrap(), Queue::default());
        let mut submit = |key: &'static [u8], age| {
            let (sender, answer) = oneshot::channel();
            let requests = [Request { key: key.into(), command: Command::Get }];
            let mut job = Job::new(&layout, &requests, sender);
            job.since -= age;
            queue.submit(job);
            (queue.dispatch().pop(), answer)
        };
        let _stalled = submit(b"a", Duration::ZERO);
        let (_, mut overdue) = submit(b"a", 2 * TIMEOUT);
        let postponed = submit(b"b", Duration::ZERO).0.unwrap();

        let untouched = Outcome { replies: Vec::new(), failure: None };
        let next = queue.finish(postponed.into_iter().zip([untouched]), TIMEOUT);
        assert_eq!(next.len(), 1, "the postponed job runs again");
        assert!(overdue.try_recv().unwrap().failure.is_some());
    }
}
