//! Writing a value that no single transaction can carry.
//!
//! The writer claims a free generation, fills it in groups, and swaps the metadata. Each of those
//! transactions first reads the claim, and every write or delete that takes effect removes all
//! claims. So a writer that has been overtaken can add nothing and publish nothing.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use crate::layout::{Claim, Keys, Metadata, bounds};
use crate::occupancy::Occupancy;
use crate::read::fetch_chunks;
use crate::retry::transact;
use crate::{Database, Engine, EngineError, Error, Isolation, OnUnknown, Transaction, Write};

/// A value that costs more than this to write is read back before it is published.
const SURELY_READABLE_COST: usize = 16_000_000;
/// Half of a transaction's life, so that a reader still succeeds on a worse day.
const READ_BACK_TIME: Duration = Duration::from_millis(2500);
const READ_BACK_TRIES: u32 = 3;

/// A value whose chunks are all stored, and that no reader sees yet. If it is dropped, the key's
/// next write or a sweep removes them.
#[derive(Clone, Debug)]
pub struct Staged {
    key: Vec<u8>,
    metadata: Metadata,
    claim: Vec<u8>,
}

impl Staged {
    /// Makes the value visible when `transaction` commits. Returns false, with nothing written, if the
    /// key has been written since the value was staged, or a sweep has collected it.
    pub async fn publish(&self, transaction: &impl Transaction) -> Result<bool, Error> {
        let keys = Keys(&self.key);
        let (claimed, occupancy) = futures_util::try_join!(
            self.is_claimed(transaction),
            Occupancy::read(transaction, keys)
        )?;
        if claimed {
            occupancy.require_alone()?;
            let Metadata { generation, count, .. } = self.metadata;
            let namespace = keys.namespace();
            transaction.clear(&namespace.start..&keys.chunk(generation, 0));
            transaction.clear(&keys.chunk(generation, count)..&namespace.end);
            transaction.set(&keys.metadata(), &self.metadata.encode());
        }
        Ok(claimed)
    }

    /// Removes the staged chunks when `transaction` commits.
    pub async fn discard(&self, transaction: &impl Transaction) -> Result<(), Error> {
        if self.is_claimed(transaction).await? {
            transaction.clear(bounds(&Keys(&self.key).generation(self.metadata.generation)));
        }
        Ok(())
    }

    async fn is_claimed(&self, transaction: &impl Transaction) -> Result<bool, Error> {
        let key = Keys(&self.key).claim(self.metadata.generation);
        Ok(transaction
            .get(&key, Isolation::Serializable)
            .await?
            .is_some_and(|claim| claim == self.claim))
    }
}

impl<E: Engine> Database<E> {
    /// Stores the chunks of `value` out of sight, so that a transaction of the caller's can
    /// [publish](Staged::publish) a large value on a condition of its own. Returns `None` if
    /// another write to the key removed them on the way.
    pub async fn stage(
        &self,
        key: &[u8],
        value: &[u8],
        chunk_size: usize,
    ) -> Result<Option<Staged>, Error> {
        match self.claim_and_fill(Write::for_swap(key, value, chunk_size)?).await {
            // Applied or not, none of these commits changes what readers see.
            Err(Error::OutcomeUnknown(cause)) => Err(cause.into()),
            outcome => outcome,
        }
    }

    pub(crate) async fn stage_and_swap(
        &self,
        key: &[u8],
        value: &[u8],
        chunk_size: usize,
    ) -> Result<(), Error> {
        for _ in 0..=self.options.restarts {
            let Some(staged) = self.stage(key, value, chunk_size).await? else { continue };
            let mut attempts = self.attempts(OnUnknown::Retry);
            let published =
                transact!(attempts, |transaction| match staged.publish(transaction).await {
                    Err(refusal @ Error::InvalidArgument(_)) =>
                        staged.discard(transaction).await.map(|()| Err(refusal)),
                    outcome => outcome.map(Ok),
                })??;
            match attempts.unknown() {
                _ if published => return Ok(()),
                // The claim may be gone because our own swap was applied, so staging again could apply it twice.
                Some(_) if self.holds(key, Some(value)).await => return Ok(()),
                Some(cause) => return Err(Error::OutcomeUnknown(cause)),
                // Calling this a success, ordered just before the write that overtook it, would be
                // wrong if that write first read the key.
                None => {}
            }
        }
        Err(Error::Displaced(self.options.restarts.saturating_add(1)))
    }

    async fn claim_and_fill(&self, write: Write<'_>) -> Result<Option<Staged>, Error> {
        let keys = write.keys;
        let (write, claim) = transact!(self.attempts(OnUnknown::Retry), |transaction| {
            let occupancy = Occupancy::read(transaction, keys).await?;
            occupancy.require_alone()?;
            let write = write
                .after(occupancy.metadata, |generation| occupancy.occupied.contains(&generation))?;
            transaction.clear(bounds(&keys.generation(write.metadata.generation)));
            Ok((write, self.claim(transaction, keys, write.metadata.generation).await?))
        })?;
        let staged = Staged { key: keys.0.to_vec(), metadata: write.metadata, claim };

        let count = write.metadata.count;
        let group_size = (self.options.group_bytes / write.chunk_cost()).max(1);
        let mut groups = stream::iter((0..count).step_by(group_size))
            .map(|first| {
                self.fill(&staged, write, first..count.min(first.saturating_add(group_size as u32)))
            })
            .buffer_unordered(self.options.concurrent_groups);
        while let Some(claimed) = groups.next().await {
            if !claimed? {
                return Ok(None);
            }
        }
        drop(groups);
        if write.cost() > SURELY_READABLE_COST && !self.is_readable(&staged).await? {
            transact!(self.attempts(OnUnknown::Retry), |transaction| staged
                .discard(transaction)
                .await)?;
            return Err(Error::Unreadable(write.metadata.length as usize));
        }
        Ok(Some(staged))
    }

    async fn is_readable(&self, staged: &Staged) -> Result<bool, Error> {
        let (mut attempts, mut tries) = (self.attempts(OnUnknown::Report), 0);
        while tries < READ_BACK_TRIES {
            let (transaction, began) = (attempts.begin_reads_first()?, Instant::now());
            match fetch_chunks(&transaction, Keys(&staged.key), staged.metadata).await {
                Ok(()) if began.elapsed() <= READ_BACK_TIME => return Ok(true),
                Ok(()) | Err(EngineError::TOO_OLD) => tries += 1,
                Err(error) => _ = attempts.check::<()>(Err(error.into())).await?,
            }
        }
        Ok(false)
    }

    /// Sets a new claim on `generation` and returns the claim's record.
    pub(crate) async fn claim(
        &self,
        transaction: &E::Transaction,
        keys: Keys<'_>,
        generation: u32,
    ) -> Result<Vec<u8>, Error> {
        let version = transaction.read_version().await?;
        let record =
            Claim { token: self.engine.unique_token(), version, key_length: keys.0.len() as u16 }
                .encode();
        transaction.set(&keys.claim(generation), &record);
        Ok(record)
    }

    async fn fill(
        &self,
        staged: &Staged,
        write: Write<'_>,
        indices: Range<u32>,
    ) -> Result<bool, Error> {
        transact!(self.attempts(OnUnknown::Retry), |transaction| {
            let claimed = staged.is_claimed(transaction).await?;
            if claimed {
                write.set_chunks(transaction, indices.clone());
            }
            Ok(claimed)
        })
    }
}
