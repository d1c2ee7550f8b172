//! Writing and deleting a value inside one transaction.

use std::ops::Range;

use crate::layout::{Keys, METADATA_BYTES, Metadata, bounds, packed_length};
use crate::limits::{
    ATOMIC_BYTES, KEY_BYTES, SWAP_BYTES, TRANSACTION_BYTES, VALUE_BYTES, clear_cost,
    overwrite_cost, set_cost,
};
use crate::occupancy::Occupancy;
use crate::{Error, InvalidArgument, Transaction};

/// Replaces the value under `key` with one of up to 8,000,000 bytes.
///
/// An error leaves the transaction's writes as they were, so the caller may still commit. Only this
/// write is held against the transaction's size limit; if the caller's other writes push it over,
/// the commit fails as a whole.
pub async fn set(
    transaction: &impl Transaction,
    key: &[u8],
    value: &[u8],
    chunk_size: usize,
) -> Result<(), Error> {
    let write = Write::new(key, value, chunk_size)?;
    let occupancy = Occupancy::read(transaction, write.keys).await?;
    occupancy.require_alone()?;
    check_size(write.cost() + occupancy.cost)?;
    write.apply_unchecked(transaction);
    Ok(())
}

/// Removes the value under `key`, with every generation and all leftovers.
///
/// Refuses if another chunked value lies inside its namespace; that one can be deleted first.
pub async fn delete(transaction: &impl Transaction, key: &[u8]) -> Result<(), Error> {
    let keys = Keys(key).check(1)?;
    let occupancy = Occupancy::read(transaction, keys).await?;
    match (occupancy.outer, occupancy.inner) {
        // The rows here are the outer value's.
        (Some(_), _) if occupancy.metadata.is_none() => {}
        (_, Some(inner)) => return Err(InvalidArgument::Overlap(inner).into()),
        // Another library wrote both. The first key of this namespace may be the outer one's metadata.
        (Some(_), None) => transaction.clear(&keys.metadata()..&keys.namespace().end),
        (None, None) => transaction.clear(bounds(&keys.namespace())),
    }
    Ok(())
}

/// Keeps `transaction` from committing after a later write to the value under `key`. A commit that
/// has timed out can still arrive, so call this before a write that has not read the value.
pub async fn fence(transaction: &impl Transaction, key: &[u8]) -> Result<(), Error> {
    // Every write and delete sets or clears the metadata.
    Ok(transaction.depend_on(&Keys(key).metadata()).await?)
}

/// As [`delete`] with no read, for a caller none of whose keys is another followed by `00`. It needs a [`fence`].
pub fn delete_unchecked(transaction: &impl Transaction, key: &[u8]) -> Result<(), Error> {
    transaction.clear(bounds(&Keys(key).check(1)?.namespace()));
    Ok(())
}

fn check_size(cost: usize) -> Result<(), InvalidArgument> {
    if cost > TRANSACTION_BYTES { Err(InvalidArgument::TransactionTooLarge(cost)) } else { Ok(()) }
}

/// A write that has passed every check that needs no read.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub(crate) keys: Keys<'a>,
    value: &'a [u8],
    chunk_size: usize,
    pub(crate) metadata: Metadata,
}

impl<'a> Write<'a> {
    /// Checks an atomic write.
    pub fn new(key: &'a [u8], value: &'a [u8], chunk_size: usize) -> Result<Self, Error> {
        let write = Self::checked(key, value, chunk_size, 0, ATOMIC_BYTES)?;
        check_size(write.cost())?;
        Ok(write)
    }

    /// Checks a write by generation swap, for generation 1.
    pub(crate) fn for_swap(
        key: &'a [u8],
        value: &'a [u8],
        chunk_size: usize,
    ) -> Result<Self, Error> {
        Self::checked(key, value, chunk_size, 1, SWAP_BYTES)
    }

    fn checked(
        key: &'a [u8],
        value: &'a [u8],
        chunk_size: usize,
        generation: u32,
        cap: usize,
    ) -> Result<Self, Error> {
        if !(1..=VALUE_BYTES).contains(&chunk_size) {
            return Err(InvalidArgument::ChunkSize.into());
        }
        if value.len() > cap {
            return Err(Error::TooLarge { value_size: value.len(), max_size: cap });
        }
        let count = value
            .len()
            .div_ceil(chunk_size)
            .try_into()
            .map_err(|_| InvalidArgument::TooManyChunks)?;
        let metadata = Metadata { length: value.len() as u64, count, generation };
        let write = Self { keys: Keys(key), value, chunk_size, metadata };
        write.keys.check(if (count, generation) == (0, 0) { 2 } else { write.longest_suffix() })?;
        Ok(write)
    }

    /// How much this write adds to a transaction, by FoundationDB's own count.
    pub fn cost(&self) -> usize {
        let key = self.keys.0.len();
        let stem = key + 1 + packed_length(self.metadata.generation);
        let chunks: usize = (0..self.metadata.count)
            .map(|index| overwrite_cost(stem + packed_length(index), 0))
            .sum();
        clear_cost(key + 1, key + 1)
            + overwrite_cost(key + 2, METADATA_BYTES)
            + chunks
            + self.value.len()
    }

    /// As [`set`] with no read, for a caller none of whose keys is another followed by `00`. It needs a [`fence`].
    pub fn apply_unchecked(&self, transaction: &impl Transaction) {
        transaction.clear(bounds(&self.keys.namespace()));
        self.set_chunks(transaction, 0..self.metadata.count);
        transaction.set(&self.keys.metadata(), &self.metadata.encode());
    }

    pub(crate) fn set_chunks(&self, transaction: &impl Transaction, indices: Range<u32>) {
        let chunks = self.value[indices.start as usize * self.chunk_size..].chunks(self.chunk_size);
        for (index, chunk) in indices.zip(chunks) {
            transaction.set(&self.keys.chunk(self.metadata.generation, index), chunk);
        }
    }

    /// The most that one chunk adds to a transaction that stages it.
    pub(crate) fn chunk_cost(&self) -> usize {
        set_cost(self.keys.0.len() + self.longest_suffix(), self.chunk_size)
    }

    /// This write under the first generation after the active one that is not `taken`. The count
    /// starts again at 1 where the next number would not fit in 32 bits, or in the key.
    pub(crate) fn after(
        mut self,
        active: Option<Metadata>,
        taken: impl Fn(u32) -> bool,
    ) -> Result<Self, Error> {
        let active = active.map_or(0, |metadata| metadata.generation);
        let digits = KEY_BYTES - self.keys.0.len() - self.longest_suffix()
            + packed_length(self.metadata.generation)
            - 1;
        let last = u32::MAX >> (32 - 8 * digits.min(4));
        let mut cycle = (active..last)
            .map(|before| before + 1)
            .chain((1..=last).take_while(|&next| next < active));
        self.metadata.generation =
            cycle.find(|&next| !taken(next)).ok_or(InvalidArgument::KeyTooLong(KEY_BYTES + 1))?;
        Ok(self)
    }

    fn longest_suffix(&self) -> usize {
        1 + packed_length(self.metadata.generation)
            + packed_length(self.metadata.count.saturating_sub(1))
    }
}
