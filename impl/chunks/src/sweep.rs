//! Collecting what crashed writers left under keys that are never written again.

use std::ops::Range;
use std::time::Duration;

use crate::layout::{Keys, Landmark, Metadata, bounds};
use crate::limits::VERSIONS_PER_SECOND;
use crate::retry::transact;
use crate::{Database, Engine, Error, Isolation, OnUnknown, Row, Transaction};

/// What a sweep did, counted in generations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Swept {
    /// Removed, as their claims were older than the lease.
    pub removed: u64,
    /// Found with no claim, and given one, so that a sweep after the lease removes them.
    pub dated: u64,
}

impl<E: Engine> Database<E> {
    /// Removes the chunks within `range` that were staged more than `lease` ago and never published.
    ///
    /// It changes no value. A writer that is still at work after `lease` has to stage its value
    /// again. fdb-php makes no claims, so its leftovers are dated by one sweep and removed by a later
    /// one; choose a lease longer than its longest write.
    pub async fn sweep(&self, range: Range<&[u8]>, lease: Duration) -> Result<Swept, Error> {
        let lease = (lease.as_secs_f64() * VERSIONS_PER_SECOND) as i64;
        let mut swept = Swept::default();
        let mut owner: Option<(Vec<u8>, Metadata)> = None;
        let mut cursor = range.start.to_vec();
        while cursor.as_slice() < range.end {
            let (page, now) = transact!(self.attempts(OnUnknown::Retry), |transaction| {
                let page = transaction.page(&cursor..range.end, None, Isolation::Snapshot).await?;
                Ok((page, transaction.read_version().await?))
            })?;
            for row in &page.rows {
                if row.key < cursor {
                    continue;
                }
                if let Some((key, metadata)) = &owner
                    && let Some(generation) = Keys(key).generation_of_chunk(&row.key)
                {
                    if generation != metadata.generation {
                        swept.dated += u64::from(self.date(Keys(key), generation).await?);
                    }
                    cursor = Keys(key).generation(generation).end;
                    continue;
                }
                match Landmark::of(row) {
                    Some((Keys(key), Landmark::Metadata(metadata))) => {
                        owner = Some((key.to_vec(), metadata))
                    }
                    Some((keys, Landmark::Claim { generation, version })) => {
                        if now.saturating_sub(version) >= lease {
                            swept.removed += u64::from(self.remove(keys, generation, row).await?);
                        }
                        cursor = keys.generation(generation).end;
                    }
                    None => {}
                }
            }
            let Some(next) = page.next_key() else { break };
            cursor = cursor.max(next);
        }
        Ok(swept)
    }

    async fn date(&self, keys: Keys<'_>, generation: u32) -> Result<bool, Error> {
        let range = keys.generation(generation);
        transact!(self.attempts(OnUnknown::Retry), |transaction| {
            let first = transaction
                .page(bounds(&range), Some(1), Isolation::Serializable)
                .await?
                .rows
                .pop();
            let unclaimed = first.is_some_and(|row| row.key != range.start);
            let abandoned = unclaimed && is_inactive(transaction, keys, generation).await?;
            if abandoned {
                self.claim(transaction, keys, generation).await?;
            }
            Ok(abandoned)
        })
    }

    async fn remove(&self, keys: Keys<'_>, generation: u32, claim: &Row) -> Result<bool, Error> {
        transact!(self.attempts(OnUnknown::Retry), |transaction| {
            let unchanged = transaction.get(&claim.key, Isolation::Serializable).await?.as_ref()
                == Some(&claim.value);
            let abandoned = unchanged && is_inactive(transaction, keys, generation).await?;
            if abandoned {
                transaction.clear(bounds(&keys.generation(generation)));
            }
            Ok(abandoned)
        })
    }
}

async fn is_inactive(
    transaction: &impl Transaction,
    keys: Keys<'_>,
    generation: u32,
) -> Result<bool, Error> {
    let record = transaction.get(&keys.metadata(), Isolation::Serializable).await?;
    Ok(record
        .and_then(|record| Metadata::decode(&record).ok())
        .is_none_or(|active| active.generation != generation))
}
