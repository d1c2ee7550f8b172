//! Running a batch of jobs in one transaction.

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, stream};
use lockstep_chunks::limits::{ATOMIC_BYTES, VALUE_BYTES};
use lockstep_chunks::{
    Database, Engine, Error, Isolation, OnUnknown, Reading, Staged, Transaction, Write,
    delete_unchecked, fence,
};
use lockstep_wire::Command;

use super::Outcome;
use super::queue::Job;
use crate::command::{Change, Reply, apply};

/// Once a batch has read this much, it leaves its other reads for a later one.
const READ_BYTES: u64 = 4 << 20;
/// A value's length comes with its first chunk, so this also bounds the chunks that a batch reads in vain.
const CONCURRENT_READS: usize = 64;

/// The outcome of each job.
pub(super) async fn run(database: &Database<impl Engine>, jobs: &[Job]) -> Vec<Outcome> {
    let failed = |error: Error| jobs.iter().map(|_| Outcome::failed(error.clone())).collect();
    stage_and_commit(database, jobs).await.unwrap_or_else(failed)
}

async fn stage_and_commit(
    database: &Database<impl Engine>,
    jobs: &[Job],
) -> Result<Vec<Outcome>, Error> {
    // A command with so large a value is always alone in its batch.
    let (key, command) = &jobs[0].commands[0];
    let oversized = command.value().filter(|value| value.len() > ATOMIC_BYTES);
    let tries = database.options().restarts + 1;
    for _ in 0..tries {
        let staged = match oversized {
            Some(value) => match database.stage(key, value, VALUE_BYTES).await? {
                None => continue,
                staged => staged,
            },
            None => None,
        };
        if let Some(outcomes) = commit(database, jobs, staged.as_ref()).await? {
            return Ok(outcomes);
        }
    }
    Err(Error::Displaced(tries))
}

/// `None` if a write through another server has removed the staged value.
async fn commit(
    database: &Database<impl Engine>,
    jobs: &[Job],
    staged: Option<&Staged>,
) -> Result<Option<Vec<Outcome>>, Error> {
    let mut attempts = database.attempts(OnUnknown::Report);
    let mut commands = jobs.iter().flat_map(|job| &job.commands);
    // A batch that cannot write never commits, so it need not note what it reads.
    let isolation = if commands.all(|(_, command)| matches!(command, Command::Get)) {
        Isolation::Snapshot
    } else {
        Isolation::Serializable
    };
    loop {
        let transaction = attempts.begin_reads_first()?;
        let mut view = View {
            transaction: &transaction,
            isolation,
            values: HashMap::default(),
            changed: HashSet::default(),
        };
        let outcomes = view.run(jobs, staged).await;
        let done = if view.changed.is_empty() && staged.is_none() {
            attempts.check(outcomes).await?
        } else {
            attempts.commit(transaction, outcomes).await?
        };
        if let Some(outcomes) = done {
            return Ok(outcomes);
        }
    }
}

/// The keys of a batch, as its commands so far have left them.
struct View<'a, T> {
    transaction: &'a T,
    isolation: Isolation,
    values: HashMap<&'a Bytes, Result<Option<Bytes>, Error>>,
    changed: HashSet<&'a Bytes>,
}

fn is_blind(command: &Command<'_>) -> bool {
    matches!(command, Command::Set(_) | Command::Delete)
}

async fn finish(
    start: Result<Option<Reading<'_, impl Transaction>>, Error>,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(reading) = start? else { return Ok(None) };
    reading.finish(usize::MAX).await.map(Some)
}

/// A corrupted value fails the commands that read it. An engine's error fails the attempt.
fn per_key(read: Result<Option<Vec<u8>>, Error>) -> Result<Result<Option<Bytes>, Error>, Error> {
    match read {
        Err(error @ Error::Engine(_)) => Err(error),
        read => Ok(read.map(|value| value.map(Bytes::from))),
    }
}

impl<'a, T: Transaction> View<'a, T> {
    async fn run(
        &mut self,
        jobs: &'a [Job],
        staged: Option<&Staged>,
    ) -> Result<Option<Vec<Outcome>>, Error> {
        self.read_values(jobs).await?;
        let read = HashSet::from_iter(self.values.keys().copied());
        let outcomes = jobs.iter().map(|job| self.run_job(job)).collect();
        try_join_all(self.changed.difference(&read).map(|key| fence(self.transaction, key)))
            .await?;
        match staged {
            None => self.write_changes()?,
            Some(staged) if self.changed.is_empty() => staged.discard(self.transaction).await?,
            Some(staged) => return Ok(staged.publish(self.transaction).await?.then_some(outcomes)),
        }
        Ok(Some(outcomes))
    }

    /// Reads the keys whose first command needs their value, until it has [`READ_BYTES`]. They are
    /// taken in the order of the commands, so the first job always gets on.
    async fn read_values(&mut self, jobs: &'a [Job]) -> Result<(), Error> {
        let mut seen = HashSet::default();
        let commands = jobs.iter().flat_map(|job| &job.commands);
        let keys: Vec<&Bytes> = commands
            .filter(|(key, command)| seen.insert(key) && !is_blind(command))
            .map(|(key, _)| key)
            .collect();
        let mut starts = stream::iter(0..keys.len())
            .map(|index| Reading::start(self.transaction, keys[index], self.isolation))
            .buffered(CONCURRENT_READS);
        let (mut reads, mut room) = (Vec::with_capacity(keys.len()), READ_BYTES);
        while room > 0
            && let Some(start) = starts.next().await
        {
            room = room.saturating_sub(start.iter().flatten().map(Reading::length).sum());
            reads.push(finish(start));
        }
        drop(starts);
        for (key, read) in keys.into_iter().zip(join_all(reads).await) {
            self.values.insert(key, per_key(read)?);
        }
        Ok(())
    }

    /// Stops before a command whose value was not read.
    fn run_job(&mut self, job: &'a Job) -> Outcome {
        let mut replies = Vec::with_capacity(job.commands.len());
        for (key, command) in &job.commands {
            if !is_blind(command) && !self.values.contains_key(key) {
                break;
            }
            match self.run_command(key, command) {
                Ok(reply) => replies.push(reply),
                failure => return Outcome { replies, failure: failure.err() },
            }
        }
        Outcome { replies, failure: None }
    }

    fn run_command(
        &mut self,
        key: &'a Bytes,
        command: &Command<'_>,
    ) -> Result<Bytes, crate::Failure> {
        let named = |error: &Error| format!("{}: {error}", key.escape_ascii());
        let mut value = if is_blind(command) {
            None
        } else {
            self.values[key].as_ref().map_err(named)?.clone()
        };
        let (change, reply) = apply(command, value.as_deref())?;
        if !matches!(change, Change::Keep) {
            value =
                if let Change::Put(new) = change { Some(new.into_owned().into()) } else { None };
            self.values.insert(key, Ok(value.clone()));
            self.changed.insert(key);
        }
        Ok(match reply {
            Reply::Fixed(payload) => Bytes::from_static(payload),
            Reply::Value => value.expect("only a key that has a value replies with it"),
        })
    }

    /// Only the last value of each key is written. The layout keeps namespaces apart, so none is checked.
    fn write_changes(&self) -> Result<(), Error> {
        for key in &self.changed {
            match &self.values[key] {
                Ok(Some(value)) => {
                    Write::new(key, value, VALUE_BYTES)?.apply_unchecked(self.transaction)
                }
                _ => delete_unchecked(self.transaction, key)?,
            }
        }
        Ok(())
    }
}
