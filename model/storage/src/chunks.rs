//! Chunked values: what a call does to the rows of a database, and what those rows mean.
//!
//! A value under the base key `K` is one metadata row and one row for each chunk:
//!
//! ```text
//! K 00 00                        "FDBCK1" | total length | chunk count | generation
//! K 00 pack(generation, index)   the chunk's bytes
//! ```
//!
//! The model has no transactions. It says what must be true between calls, and leaves out how
//! many commits a call takes and how much one commit may carry.

mod layout;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use layout::{Metadata, chunk_key, generation_range, metadata_key, namespace, rows_of};

/// The most that an atomic write takes.
pub const ATOMIC_CAP: usize = 8_000_000;
/// The default chunk size, and the largest: FoundationDB's limit on a value.
pub const MAX_CHUNK_SIZE: usize = 100_000;
/// FoundationDB's limit on a key.
pub const MAX_KEY_LENGTH: usize = 10_000;

/// The raw contents of a database.
pub type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

/// How a write becomes visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In one transaction, always as generation 0, up to [`ATOMIC_CAP`].
    Atomic,
    /// Under the next generation, by a swap of the metadata, with no cap.
    Swap,
}

/// Why a call fails. A call that fails changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The chunk size or the key is out of range, or the key shares its namespace with another value.
    InvalidArgument,
    /// An atomic write is above the cap.
    TooLarge {
        /// The length of the value.
        value_size: usize,
        /// The cap.
        max_size: usize,
    },
    /// The rows are not those of any value.
    Corrupted(Corruption),
}

/// What is wrong with the rows of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corruption {
    /// The metadata is not 22 bytes that start with the magic.
    Metadata,
    /// The active generation does not hold as many rows as declared.
    ChunkCount,
    /// Its rows do not add up to the declared length.
    TotalLength,
    /// The metadata declares bytes but no chunk. fdb-php reads this as the empty string.
    LengthWithoutChunks,
    /// Its rows are not numbered 0, 1, 2 and so on. fdb-php returns them in key order.
    Numbering,
}

/// Reads `key`: `None` if it is missing, which is not the same as empty.
pub fn get(rows: &Rows, key: &[u8]) -> Result<Option<Vec<u8>>, Failure> {
    check_key(key, &metadata_key(key))?;
    let Some(record) = rows.get(&metadata_key(key)) else { return Ok(None) };
    assemble(rows, key, record).map(Some).map_err(Failure::Corrupted)
}

fn assemble(rows: &Rows, key: &[u8], record: &[u8]) -> Result<Vec<u8>, Corruption> {
    let Metadata { total_length, chunk_count, generation } =
        Metadata::parse(record).ok_or(Corruption::Metadata)?;
    if chunk_count == 0 {
        return if total_length == 0 {
            Ok(Vec::new())
        } else {
            Err(Corruption::LengthWithoutChunks)
        };
    }
    let (keys, chunks): (Vec<&Vec<u8>>, Vec<&[u8]>) = rows
        .range(generation_range(key, generation))
        .map(|(key, chunk)| (key, chunk.as_slice()))
        .unzip();
    let value = chunks.concat();
    if chunks.len() != chunk_count as usize {
        Err(Corruption::ChunkCount)
    } else if value.len() as u64 != total_length {
        Err(Corruption::TotalLength)
    } else if !(0..).zip(keys).all(|(index, found)| *found == chunk_key(key, generation, index)) {
        Err(Corruption::Numbering)
    } else {
        Ok(value)
    }
}

/// Writes `value` under `key`, leaving nothing else in the key's namespace: no stale tail, no
/// earlier generation, no leftovers of an interrupted write.
pub fn set(
    rows: &mut Rows,
    key: &[u8],
    value: &[u8],
    chunk_size: i64,
    mode: Mode,
) -> Result<(), Failure> {
    let chunk_size =
        usize::try_from(chunk_size).ok().filter(|size| (1..=MAX_CHUNK_SIZE).contains(size));
    let chunk_size = chunk_size.ok_or(Failure::InvalidArgument)?;
    let generation = match mode {
        Mode::Atomic if value.len() > ATOMIC_CAP => {
            return Err(Failure::TooLarge { value_size: value.len(), max_size: ATOMIC_CAP });
        }
        Mode::Atomic => 0,
        Mode::Swap => active_generation(rows, key).unwrap_or(0).checked_add(1).unwrap_or(1),
    };
    if mode == Mode::Swap {
        // The swap clears up to the first chunk's key, even where the value has no chunk.
        check_key(key, &chunk_key(key, generation, 0))?;
    }
    let written = rows_of(key, value, chunk_size, generation);
    written.keys().try_for_each(|row_key| check_key(key, row_key))?;
    if lies_in_another(rows, key) {
        return Err(Failure::InvalidArgument);
    }
    delete(rows, key)?;
    rows.extend(written);
    Ok(())
}

/// Removes the metadata, all chunks and all generations of `key`.
pub fn delete(rows: &mut Rows, key: &[u8]) -> Result<(), Failure> {
    let namespace = namespace(key);
    check_key(key, &namespace.end)?;
    if lies_in_another(rows, key) {
        return Ok(());
    }
    if keys_in_use(rows).any(|other| other.starts_with(&namespace.start)) {
        return Err(Failure::InvalidArgument);
    }
    rows.retain(|row_key, _| !namespace.contains(row_key));
    Ok(())
}

/// The namespace of `K 00 …` is inside that of `K`, so the two cannot both hold a value.
fn lies_in_another(rows: &Rows, key: &[u8]) -> bool {
    keys_in_use(rows).any(|other| key.starts_with(&namespace(other).start))
}

fn keys_in_use(rows: &Rows) -> impl Iterator<Item = &[u8]> {
    let records = rows.iter().filter(|(_, value)| Metadata::parse(value).is_some());
    records.filter_map(|(row_key, _)| row_key.strip_suffix(&[0, 0]))
}

/// The generation that the metadata of `key` points at, if it has well-formed metadata.
pub fn active_generation(rows: &Rows, key: &[u8]) -> Option<u32> {
    Some(Metadata::parse(rows.get(&metadata_key(key))?)?.generation)
}

/// Keys from `ff` on are FoundationDB's own, and the empty key's namespace is every key that starts with `00`.
fn check_key(key: &[u8], derived: &[u8]) -> Result<(), Failure> {
    let usable = matches!(key.first(), Some(..=0xfe)) && derived.len() <= MAX_KEY_LENGTH;
    usable.then_some(()).ok_or(Failure::InvalidArgument)
}
