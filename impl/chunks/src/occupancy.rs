//! What a writer must know before it clears a namespace.
//!
//! The format lets namespaces nest: that of `K 00 …` lies inside that of `K`, as with the tuples
//! `("a", null)` and `("a")`. A write to either can destroy the other, so only one of them may exist.
//! All reads here are serializable, which keeps two writers from creating both at once.

use std::collections::BTreeSet;

use futures_util::future::{try_join, try_join_all};

use crate::layout::{Keys, Landmark, Metadata};
use crate::limits::{TRANSACTION_BYTES, conflict_cost, get_cost};
use crate::{EngineError, Error, InvalidArgument, Isolation, Row, Transaction};

/// Enough rows to settle most namespaces with the first page, without fetching thousands of tiny chunks.
const FIRST_PAGE_ROWS: usize = 32;

#[derive(Default)]
pub(crate) struct Occupancy {
    /// The key's metadata, if it is well-formed.
    pub metadata: Option<Metadata>,
    /// Generations that hold chunks or a claim.
    pub occupied: BTreeSet<u32>,
    /// A base key in use whose namespace holds this one.
    pub outer: Option<Vec<u8>>,
    /// A base key in use inside this namespace.
    pub inner: Option<Vec<u8>>,
    /// What reading it added to the transaction, at most.
    pub cost: usize,
}

impl Occupancy {
    pub async fn read(transaction: &impl Transaction, keys: Keys<'_>) -> Result<Self, Error> {
        let namespace_start = keys.namespace().start;
        let probes = outer_landmark_keys(&namespace_start);
        let probe_cost: usize =
            probes.iter().map(|(stem, suffix)| get_cost(stem.len() + suffix.len())).sum();
        if probe_cost > TRANSACTION_BYTES {
            return Err(InvalidArgument::TransactionTooLarge(probe_cost).into());
        }
        let probes = try_join_all(
            probes.iter().map(|(stem, suffix)| probe(transaction, [*stem, *suffix].concat())),
        );
        let (inside, outer) = try_join(Self::scan(transaction, keys), probes).await?;
        Ok(Self {
            outer: outer.into_iter().flatten().next(),
            cost: inside.cost + probe_cost,
            ..inside
        })
    }

    /// Refuses a write that could harm another value, or be harmed by it.
    pub fn require_alone(&self) -> Result<(), InvalidArgument> {
        self.outer
            .as_ref()
            .or(self.inner.as_ref())
            .map_or(Ok(()), |other| Err(InvalidArgument::Overlap(other.clone())))
    }

    /// Walks the namespace. It jumps over the chunks of a key that is in use: no other value can
    /// have been written among them, since its writer would have found this key's landmark.
    async fn scan(transaction: &impl Transaction, keys: Keys<'_>) -> Result<Self, EngineError> {
        let mut occupancy = Self::default();
        let (mut cursor, end) = (keys.metadata(), keys.namespace().end);
        let mut limit = Some(FIRST_PAGE_ROWS);
        loop {
            let page =
                transaction.page(&cursor..&end, limit.take(), Isolation::Serializable).await?;
            let next = page.next_key();
            occupancy.cost += conflict_cost(cursor.len(), next.as_ref().unwrap_or(&end).len());
            let settled = page.rows.iter().filter_map(|row| occupancy.note(keys, row)).max();
            match next {
                Some(next) if occupancy.inner.is_none() => {
                    cursor = next.max(
                        settled
                            .map(|generation| keys.generation(generation).end)
                            .unwrap_or_default(),
                    );
                }
                _ => return Ok(occupancy),
            }
        }
    }

    /// Takes in one row, and returns its generation if the rest of that need not be read.
    fn note(&mut self, keys: Keys<'_>, row: &Row) -> Option<u32> {
        if let Some(generation) = keys.generation_of_chunk(&row.key) {
            self.occupied.insert(generation);
            return self.metadata.map(|_| generation);
        }
        match Landmark::of(row)? {
            (Keys(other), _) if other != keys.0 => self.inner = Some(other.to_vec()),
            (_, Landmark::Metadata(metadata)) => self.metadata = Some(metadata),
            (_, Landmark::Claim { generation, .. }) => {
                self.occupied.insert(generation);
                return Some(generation);
            }
        }
        None
    }
}

/// Where the metadata of an outer key would be, and its claim on the generation that holds this
/// namespace. Each key comes in two parts, as a key of many NULs has too many to build.
fn outer_landmark_keys(namespace_start: &[u8]) -> Vec<(&[u8], &'static [u8])> {
    let mut landmarks = Vec::new();
    for separator in (1..namespace_start.len() - 1).filter(|&at| namespace_start[at] == 0) {
        let (stem, rest) = namespace_start.split_at(separator + 1);
        landmarks.push((stem, &[0][..]));
        // These are the tuple layer's codes for positive integers of one to four bytes.
        if let code @ 0x15..=0x18 = rest[0]
            && let Some(claim) = namespace_start.get(..stem.len() + 1 + usize::from(code - 0x14))
        {
            landmarks.push((claim, &[][..]));
        }
    }
    landmarks
}

/// The base key that the row at `key` shows to be in use, if any.
async fn probe(
    transaction: &impl Transaction,
    key: Vec<u8>,
) -> Result<Option<Vec<u8>>, EngineError> {
    let row = transaction
        .get(&key, Isolation::Serializable)
        .await?
        .map(|value| Row { key: key.into(), value });
    Ok(row.and_then(|row| Some(Landmark::of(&row)?.0.0.to_vec())))
}
