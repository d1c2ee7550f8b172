//! Running a batch of jobs in one transaction.

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use lockstep_chunks::limits::{ATOMIC_BYTES, VALUE_BYTES};
use lockstep_chunks::{
    Database, Engine, Error, Isolation, OnUnknown, Staged, Transaction, Write, delete_unchecked,
    get_at_most,
};
use lockstep_wire::Command;

use super::Outcome;
use super::queue::{Job, value_of};
use crate::command::{Change, Reply, apply};

/// Values of one chunk are read all at once. Larger ones are read in turn, until a batch has this much of them.
const LARGE_READ_BYTES: usize = 4 << 20;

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
    let oversized = value_of(command).filter(|value| value.len() > ATOMIC_BYTES);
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
            large_bytes: 0,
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
    large_bytes: usize,
}

fn is_blind(command: &Command<'_>) -> bool {
    matches!(command, Command::Set(_) | Command::Delete)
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
        self.read_small_values(jobs).await?;
        let mut outcomes = Vec::with_capacity(jobs.len());
        for job in jobs {
            outcomes.push(self.run_job(job).await?);
        }
        match staged {
            None => self.write_changes()?,
            Some(staged) if self.changed.is_empty() => staged.discard(self.transaction).await?,
            Some(staged) => return Ok(staged.publish(self.transaction).await?.then_some(outcomes)),
        }
        Ok(Some(outcomes))
    }

    async fn read_small_values(&mut self, jobs: &'a [Job]) -> Result<(), Error> {
        let mut seen = HashSet::default();
        let commands = jobs.iter().flat_map(|job| &job.commands);
        let keys: Vec<&Bytes> = commands
            .filter(|(key, command)| seen.insert(key) && !is_blind(command))
            .map(|(key, _)| key)
            .collect();
        let reads =
            keys.iter().map(|key| get_at_most(self.transaction, key, VALUE_BYTES, self.isolation));
        for (key, read) in keys.iter().zip(join_all(reads).await) {
            if !matches!(read, Err(Error::TooLarge { .. })) {
                self.values.insert(key, per_key(read)?);
            }
        }
        Ok(())
    }

    async fn run_job(&mut self, job: &'a Job) -> Result<Outcome, Error> {
        let mut replies = Vec::with_capacity(job.commands.len());
        for (key, command) in &job.commands {
            if !is_blind(command) && !self.values.contains_key(key) {
                if self.large_bytes >= LARGE_READ_BYTES {
                    break;
                }
                let read = get_at_most(self.transaction, key, usize::MAX, self.isolation).await;
                let read = per_key(read)?;
                self.large_bytes += read.iter().flatten().map(Bytes::len).sum::<usize>();
                self.values.insert(key, read);
            }
            match self.run_command(key, command) {
                Ok(reply) => replies.push(reply),
                failure => return Ok(Outcome { replies, failure: failure.err() }),
            }
        }
        Ok(Outcome { replies, failure: None })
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
