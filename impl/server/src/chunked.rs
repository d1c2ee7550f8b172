//! The durable store: chunked values in FoundationDB, which any number of servers share.

mod batch;
mod keys;
mod queue;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use lockstep_chunks::{Database, Engine, Isolation, OnUnknown, Options, Transaction};
use lockstep_wire::{Command, Request};
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::keys::Layout;
use self::queue::{Job, Queue};
use crate::store::call;
use crate::{Failure, Probe, Replies, Store, Successor};

/// A batch that has lost a conflict competes with a server that never pauses, so it must not wait long.
const LONGEST_BACKOFF: Duration = Duration::from_millis(10);
/// Far longer than staging the largest value takes.
const STAGING_LEASE: Duration = Duration::from_secs(600);
const READY_WITHIN: Duration = Duration::from_secs(3);

/// Keeps values in an [`Engine`]. A reply means that the command is committed, and commands are
/// linearizable across all servers on the same prefix.
///
/// Commands that arrive together share a transaction. Where its result is unknown, their
/// connections close with no reply, and nothing is tried again.
#[derive(Debug)]
pub struct ChunkedStore<E>(Arc<Shared<E>>);

#[derive(Debug)]
struct Shared<E> {
    database: Database<E>,
    layout: Layout,
    queue: Mutex<Queue>,
}

impl<E> Clone for ChunkedStore<E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<E: Engine + 'static> ChunkedStore<E> {
    /// Opens the store under `prefix`, or creates it. `timeout` bounds this call, each transaction
    /// with its retries, and a command's wait for its turn.
    pub async fn open(engine: E, prefix: &str, timeout: Duration) -> Result<Self, Failure> {
        let layout = Layout::new(prefix)?;
        let options = Options {
            timeout,
            retries: u32::MAX,
            longest_backoff: LONGEST_BACKOFF,
            ..Options::default()
        };
        let database = Database::with_options(engine, options);
        let mut attempts = database.attempts(OnUnknown::Retry);
        let format = loop {
            let transaction = attempts.begin()?;
            let found = transaction.get(&layout.format_key(), Isolation::Serializable).await;
            if found == Ok(None) {
                transaction.set(&layout.format_key(), keys::FORMAT);
            }
            if let Some(found) = attempts.commit(transaction, found.map_err(Into::into)).await? {
                break found;
            }
        };
        if let Some(other) = format.filter(|format| format != keys::FORMAT) {
            let (other, known) = (other.escape_ascii(), keys::FORMAT.escape_ascii());
            return Err(
                format!("the store has format {other}, and this release reads {known}").into()
            );
        }
        Ok(Self(Arc::new(Shared { database, layout, queue: Mutex::default() })))
    }

    /// After an hour and then once a day, removes what servers that died had staged of values above
    /// 8,000,000 bytes. A sweep reads the start of every value. This never returns.
    pub async fn sweep_daily(self) {
        let range = self.0.layout.range();
        tokio::time::sleep(Duration::from_hours(1)).await;
        loop {
            match self.0.database.sweep(&range.start..&range.end, STAGING_LEASE).await {
                Ok(swept) => tracing::info!(removed = swept.removed, "swept abandoned writes"),
                Err(error) => tracing::warn!(%error, "cannot sweep abandoned writes"),
            }
            tokio::time::sleep(Duration::from_hours(24)).await;
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().expect("nothing panics while it holds the lock")
    }

    /// Starts what waits, once the other connections that have input have been read. Otherwise the
    /// first few of a burst would each take a lane alone, and the rest would wait a whole transaction.
    fn dispatch_soon(&self) {
        let store = self.clone();
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            let batches = store.queue().dispatch();
            batches.into_iter().for_each(|jobs| store.start(jobs));
        });
    }

    /// Runs a batch on a task of its own, so that it ends even if its clients leave.
    fn start(&self, jobs: Vec<Job>) {
        let store = self.clone();
        tokio::spawn(async move {
            let outcomes = batch::run(&store.0.database, &jobs).await;
            let timeout = store.0.database.options().timeout;
            let next = store.queue().finish(jobs.into_iter().zip(outcomes), timeout);
            next.into_iter().for_each(|jobs| store.start(jobs));
        });
    }
}

/// The replies to the first requests of a job, and why the next one failed, if it did.
#[derive(Debug)]
struct Outcome {
    replies: Vec<Bytes>,
    failure: Option<Failure>,
}

impl Outcome {
    fn failed(failure: impl Into<Failure>) -> Self {
        Self { replies: Vec::new(), failure: Some(failure.into()) }
    }
}

impl<E: Engine + 'static> Store for ChunkedStore<E> {
    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        let (sender, answer) = oneshot::channel();
        let job = Job::new(&self.0.layout, requests, sender);
        if self.queue().submit(job) {
            self.dispatch_soon();
        }
        let Outcome { replies: payloads, failure } = answer.await?;
        let count = payloads.len();
        for (request, payload) in requests.iter().zip(payloads) {
            replies.note_answer(&request.command, &payload);
            replies.push_bytes(payload);
        }
        failure.map_or(Ok(count), Err)
    }

    async fn troubles(&self) -> Vec<String> {
        let read = call(self, Probe::Ready.key(), Command::Get);
        let outcome = timeout(READY_WITHIN, read).await.map_err(|_| "no answer in time".into());
        Vec::from_iter(outcome.flatten().err().map(|cause| format!("FoundationDB fails: {cause}")))
    }
}

impl<E: Engine + 'static> Successor for ChunkedStore<E> {
    const IS_DURABLE: bool = true;

    async fn is_empty(&self) -> Result<bool, Failure> {
        let (range, mut attempts) =
            (self.0.layout.range(), self.0.database.attempts(OnUnknown::Retry));
        loop {
            let transaction = attempts.begin()?;
            let page =
                transaction.page(&range.start..&range.end, Some(2), Isolation::Snapshot).await;
            if let Some(page) = attempts.check(page.map_err(Into::into)).await? {
                return Ok(page.rows.iter().all(|row| row.key == self.0.layout.format_key()));
            }
        }
    }

    async fn remove_prefixed(&self, prefix: &[u8]) -> Result<(), Failure> {
        let (start, mut attempts) =
            (self.0.layout.base_key(prefix), self.0.database.attempts(OnUnknown::Retry));
        loop {
            let transaction = attempts.begin()?;
            transaction.clear(&start..&[&start[..], b"\xff"].concat());
            if attempts.commit(transaction, Ok(())).await?.is_some() {
                return Ok(());
            }
        }
    }

    async fn persist(&self) -> Result<(), Failure> {
        Ok(())
    }
}
