//! Reading a value inside a transaction.

use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::engine::key_after;
use crate::layout::{Keys, Metadata};
use crate::limits::{ATOMIC_BYTES, PAGE_BYTES, VALUE_BYTES};
use crate::{Corruption, EngineError, Error, Isolation, Page, Row, Transaction};

/// Range reads under way at once for one value: about 3 MB in flight.
const CONCURRENT_READS: usize = 32;

/// Reads the value under `key`: `None` if there is none, which is not the same as an empty one.
pub async fn get(transaction: &impl Transaction, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    get_at_most(transaction, key, usize::MAX, Isolation::Serializable).await
}

/// As [`get`], but a later write to `key` by another transaction does not fail this one's commit.
pub async fn get_snapshot(
    transaction: &impl Transaction,
    key: &[u8],
) -> Result<Option<Vec<u8>>, Error> {
    get_at_most(transaction, key, usize::MAX, Isolation::Snapshot).await
}

/// As [`get`], but a value longer than `max_size` is [`Error::TooLarge`] and is not fetched.
pub async fn get_at_most(
    transaction: &impl Transaction,
    key: &[u8],
    max_size: usize,
    isolation: Isolation,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(reading) = Reading::start(transaction, key, isolation).await? else { return Ok(None) };
    reading.finish(max_size).await.map(Some)
}

/// A read after its first round trip, for a caller that decides by the length whether to go on.
#[derive(Debug)]
pub struct Reading<'a, T> {
    transaction: &'a T,
    isolation: Isolation,
    keys: Keys<'a>,
    metadata: Metadata,
    first: Page,
}

impl<'a, T: Transaction> Reading<'a, T> {
    /// `None` if there is no value under `key`.
    pub async fn start(
        transaction: &'a T,
        key: &'a [u8],
        isolation: Isolation,
    ) -> Result<Option<Self>, Error> {
        let keys = Keys(key).check(2)?;
        let metadata_key = keys.metadata();
        // Generation 0 follows the metadata, so one round trip reads a small value that was written atomically.
        let first =
            transaction.page(&metadata_key..&keys.generation(0).end, None, isolation).await?;
        let Some(record) = first.rows.first().filter(|row| row.key == metadata_key) else {
            return Ok(None);
        };
        let metadata = Metadata::decode(&record.value)?;
        Ok(Some(Self { transaction, isolation, keys, metadata, first }))
    }

    /// The length that the value's metadata declares.
    pub fn length(&self) -> u64 {
        self.metadata.length
    }

    /// Reads the rest. A value longer than `max_size` is [`Error::TooLarge`] and is not fetched.
    pub async fn finish(self, max_size: usize) -> Result<Vec<u8>, Error> {
        let Self { transaction, isolation, keys, metadata, first } = self;
        let mut assembly = Assembly::new(keys, metadata, max_size)?;
        if metadata.count == 0 {
            return Ok(Vec::new());
        }

        let mut rest = keys.generation(metadata.generation);
        if metadata.generation == 0 {
            first
                .rows
                .iter()
                .filter(|row| row.key >= rest.start)
                .try_for_each(|row| assembly.push(row))?;
            let Some(next) = first.next_key() else { return Ok(assembly.finish()?) };
            rest.start = rest.start.max(next);
        }
        let mut pieces = stream::iter(pieces(keys, metadata, assembly.next_index, rest))
            .map(|piece| read_piece(transaction, piece, isolation))
            .buffered(CONCURRENT_READS);
        while let Some(piece) = pieces.next().await {
            let (rows, through) = piece?;
            rows.iter().try_for_each(|row| assembly.push(row))?;
            assembly.expect_chunks(through)?;
        }
        Ok(assembly.finish()?)
    }
}

/// Fetches the chunks of a generation that need not be active, as a read does, and drops them.
pub(crate) async fn fetch_chunks(
    transaction: &impl Transaction,
    keys: Keys<'_>,
    metadata: Metadata,
) -> Result<(), EngineError> {
    stream::iter(pieces(keys, metadata, 0, keys.generation(metadata.generation)))
        .map(|piece| read_piece(transaction, piece, Isolation::Snapshot))
        .buffered(CONCURRENT_READS)
        .try_for_each(|_| std::future::ready(Ok(())))
        .await
}

/// A part of the active generation that one page is expected to cover.
struct Piece {
    range: Range<Vec<u8>>,
    /// How many chunks lie before the end of the range.
    through: u32,
}

/// Cuts `rest` into pieces with no gap between them, so that a stray row anywhere is seen. They are
/// made on demand: metadata that declares 2^32 chunks costs no more than the first that is missing.
fn pieces(
    keys: Keys<'_>,
    metadata: Metadata,
    mut through: u32,
    rest: Range<Vec<u8>>,
) -> impl Iterator<Item = Piece> {
    let row_bytes = metadata.length.div_ceil(metadata.count.into()) as usize + keys.0.len() + 16;
    let chunks_per_page = PAGE_BYTES.div_ceil(row_bytes) as u32;
    let mut cursor = Some(rest.start);
    std::iter::from_fn(move || {
        let start = cursor.take()?;
        let unread = metadata.count - through;
        through += unread.min(chunks_per_page);
        // After a full last page comes a piece with no chunks, sent with the others instead of after them.
        cursor = (unread >= chunks_per_page)
            .then(|| key_after(&keys.chunk(metadata.generation, through - 1)));
        Some(Piece { range: start..cursor.clone().unwrap_or_else(|| rest.end.clone()), through })
    })
}

async fn read_piece(
    transaction: &impl Transaction,
    Piece { range, through }: Piece,
    isolation: Isolation,
) -> Result<(Vec<Row>, u32), EngineError> {
    let mut rows = Vec::new();
    let mut cursor = Some(range.start);
    // A piece ends just after a chunk's key, so finding that chunk saves asking whether more follows.
    while let Some(start) = cursor.filter(|start| *start < range.end) {
        let page = transaction.page(&start..&range.end, None, isolation).await?;
        cursor = page.next_key();
        rows.extend(page.rows);
    }
    Ok((rows, through))
}

/// The value so far, checked row by row against its metadata.
struct Assembly<'a> {
    keys: Keys<'a>,
    metadata: Metadata,
    next_index: u32,
    value: Vec<u8>,
}

impl<'a> Assembly<'a> {
    fn new(keys: Keys<'a>, metadata: Metadata, max_size: usize) -> Result<Self, Error> {
        let Metadata { length, count, .. } = metadata;
        if !(u64::from(count)..=u64::from(count) * VALUE_BYTES as u64).contains(&length) {
            return Err(Corruption::ImpossibleMetadata { length, count }.into());
        }
        if length > max_size as u64 {
            return Err(Error::TooLarge {
                value_size: length.try_into().unwrap_or(usize::MAX),
                max_size,
            });
        }
        Ok(Self { keys, metadata, next_index: 0, value: Vec::new() })
    }

    fn push(&mut self, row: &Row) -> Result<(), Corruption> {
        let expected = self.keys.chunk(self.metadata.generation, self.next_index);
        if self.next_index == self.metadata.count || row.key < expected {
            return Err(Corruption::StrayRow(row.key.to_vec()));
        }
        if row.key != expected {
            return Err(Corruption::MissingChunk(self.next_index));
        }
        let found = self.value.len() + row.value.len();
        if found as u64 > self.metadata.length {
            return Err(Corruption::Length { declared: self.metadata.length, found: found as u64 });
        }
        if found > self.value.capacity() {
            // Room follows the bytes that really arrived, never the declared length alone.
            let room = found + (found * 16).min(ATOMIC_BYTES.max(found));
            self.value
                .reserve_exact(self.metadata.length.min(room as u64) as usize - self.value.len());
        }
        self.value.extend_from_slice(&row.value);
        self.next_index += 1;
        Ok(())
    }

    fn expect_chunks(&self, count: u32) -> Result<(), Corruption> {
        if self.next_index < count {
            Err(Corruption::MissingChunk(self.next_index))
        } else {
            Ok(())
        }
    }

    fn finish(self) -> Result<Vec<u8>, Corruption> {
        self.expect_chunks(self.metadata.count)?;
        let (declared, found) = (self.metadata.length, self.value.len() as u64);
        if found == declared { Ok(self.value) } else { Err(Corruption::Length { declared, found }) }
    }
}
