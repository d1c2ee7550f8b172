//! Calls that run their own transactions.

use std::time::Duration;

use crate::limits::{ATOMIC_BYTES, VALUE_BYTES};
use crate::occupancy::Occupancy;
use crate::retry::transact;
use crate::{Attempts, Engine, EngineError, Error, OnUnknown, Write};

/// How a write becomes visible. Either way, readers see the whole old value or the whole new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In one transaction, up to 8,000,000 bytes.
    Atomic,
    /// Under a new generation, in as many transactions as it takes, the last of which swaps the metadata.
    Swap,
}

/// The bounds on a [`Database`]'s calls.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How long one transaction may take, with all its retries. Default: 20 s.
    pub timeout: Duration,
    /// How often one transaction is retried. Default: 100.
    pub retries: u32,
    /// The pause after a conflict is random, up to a bound that doubles from 2 ms to this. Default: 250 ms.
    /// A cluster in trouble gets the longer pauses of FoundationDB's own client.
    pub longest_backoff: Duration,
    /// How often a swap is staged again after another write to the key has removed it. Default: 16.
    pub restarts: u32,
    /// The size of the transactions that stage a swap, by FoundationDB's count. Default: 2,000,000; at most 8,000,000.
    pub group_bytes: usize,
    /// How many of them are under way at once. Default: 3.
    pub concurrent_groups: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(20),
            retries: 100,
            longest_backoff: Duration::from_millis(250),
            restarts: 16,
            group_bytes: 2_000_000,
            concurrent_groups: 3,
        }
    }
}

/// Chunked values on an [`Engine`]. Calls are linearizable, and a write is applied at most once.
#[derive(Clone, Debug)]
pub struct Database<E> {
    pub(crate) engine: E,
    pub(crate) options: Options,
}

impl<E: Engine> Database<E> {
    /// With the default [`Options`].
    pub fn new(engine: E) -> Self {
        Self::with_options(engine, Options::default())
    }

    /// With other bounds.
    pub fn with_options(engine: E, mut options: Options) -> Self {
        options.group_bytes = options.group_bytes.min(ATOMIC_BYTES);
        options.concurrent_groups = options.concurrent_groups.max(1);
        Self { engine, options }
    }

    /// The engine underneath.
    pub fn engine(&self) -> &E {
        &self.engine
    }

    /// The bounds in force.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// A retry loop for a transaction of the caller's own.
    pub fn attempts(&self, on_unknown: OnUnknown) -> Attempts<'_, E> {
        Attempts::new(&self.engine, &self.options, on_unknown)
    }

    /// Reads the value under `key`. All of it must arrive within FoundationDB's five seconds.
    pub async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let mut attempts = self.attempts(OnUnknown::Report);
        loop {
            let outcome = crate::get_snapshot(&attempts.begin_reads_first()?, key).await;
            if let Some(value) = attempts.check(outcome).await? {
                return Ok(value);
            }
        }
    }

    /// Replaces the value under `key`, in chunks of 100,000 bytes.
    pub async fn set(&self, key: &[u8], value: &[u8], mode: Mode) -> Result<(), Error> {
        self.set_with_chunk_size(key, value, VALUE_BYTES, mode).await
    }

    /// Replaces the value under `key`. Success means that the value was visible at some moment during the call.
    pub async fn set_with_chunk_size(
        &self,
        key: &[u8],
        value: &[u8],
        chunk_size: usize,
        mode: Mode,
    ) -> Result<(), Error> {
        let mut attempts = self.attempts(OnUnknown::Report);
        let outcome = match mode {
            Mode::Atomic => {
                transact!(attempts, |transaction| crate::set(transaction, key, value, chunk_size)
                    .await)
            }
            Mode::Swap => {
                let write = Write::for_swap(key, value, chunk_size)?;
                if value.len() > self.options.group_bytes || write.cost() > self.options.group_bytes
                {
                    return self.stage_and_swap(key, value, chunk_size).await;
                }
                transact!(attempts, |transaction| {
                    let occupancy = Occupancy::read(transaction, write.keys).await?;
                    occupancy.require_alone()?;
                    write.after(occupancy.metadata, |_| false)?.apply_unchecked(transaction);
                    Ok(())
                })
            }
        };
        self.settle(outcome, key, Some(value)).await
    }

    /// Removes the value under `key`, with every generation and all leftovers.
    pub async fn delete(&self, key: &[u8]) -> Result<(), Error> {
        let outcome = transact!(self.attempts(OnUnknown::Report), |transaction| crate::delete(
            transaction,
            key
        )
        .await);
        self.settle(outcome, key, None).await
    }

    /// A commit with a lost result is never repeated: after A, B and A again, readers would see A twice.
    /// But it is no longer in flight, so if the key now reads as intended, the call has succeeded.
    async fn settle(
        &self,
        outcome: Result<(), Error>,
        key: &[u8],
        intended: Option<&[u8]>,
    ) -> Result<(), Error> {
        match outcome {
            Err(Error::OutcomeUnknown(EngineError::UNKNOWN_RESULT))
                if self.holds(key, intended).await =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub(crate) async fn holds(&self, key: &[u8], intended: Option<&[u8]>) -> bool {
        self.get(key).await.is_ok_and(|found| found.as_deref() == intended)
    }
}
