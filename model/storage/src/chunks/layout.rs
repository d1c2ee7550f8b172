//! The frozen `FDBCK1` storage format.

use std::ops::Range;

use super::Rows;

const MAGIC: &[u8] = b"FDBCK1";

/// The record that says which rows make up a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// The length of the whole value.
    pub total_length: u64,
    /// How many chunks hold it.
    pub chunk_count: u32,
    /// The generation that those chunks are stored under.
    pub generation: u32,
}

impl Metadata {
    /// The 22 stored bytes.
    pub fn record(self) -> Vec<u8> {
        [
            MAGIC,
            &self.total_length.to_be_bytes(),
            &self.chunk_count.to_be_bytes(),
            &self.generation.to_be_bytes(),
        ]
        .concat()
    }

    /// `None` unless `record` has the right length and magic.
    pub fn parse(record: &[u8]) -> Option<Self> {
        let (total_length, rest) = record.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (chunk_count, generation) = rest.split_first_chunk()?;
        Some(Self {
            total_length: u64::from_be_bytes(*total_length),
            chunk_count: u32::from_be_bytes(*chunk_count),
            generation: u32::from_be_bytes(generation.try_into().ok()?),
        })
    }
}

/// Every key that belongs to the value under `key`.
pub fn namespace(key: &[u8]) -> Range<Vec<u8>> {
    [key, &[0]].concat()..[key, &[1]].concat()
}

/// Where the [`Metadata`] of `key` is stored.
pub fn metadata_key(key: &[u8]) -> Vec<u8> {
    [key, &[0, 0]].concat()
}

/// Where one chunk is stored.
pub fn chunk_key(key: &[u8], generation: u32, index: u32) -> Vec<u8> {
    [key, &[0], &pack(generation.into()), &pack(index.into())].concat()
}

/// Every key that a reader counts as a chunk of `generation`.
pub fn generation_range(key: &[u8], generation: u32) -> Range<Vec<u8>> {
    let start_of = |generation: u64| [key, &[0], &pack(generation)].concat();
    start_of(generation.into())..start_of(u64::from(generation) + 1)
}

/// The rows that store `value`.
pub fn rows_of(key: &[u8], value: &[u8], chunk_size: usize, generation: u32) -> Rows {
    let chunks = (0..).zip(value.chunks(chunk_size));
    let mut rows: Rows =
        chunks.map(|(index, chunk)| (chunk_key(key, generation, index), chunk.to_vec())).collect();
    let metadata =
        Metadata { total_length: value.len() as u64, chunk_count: rows.len() as u32, generation };
    rows.insert(metadata_key(key), metadata.record());
    rows
}

/// A tuple-layer integer: `0x14` plus the number of its bytes, then those bytes, big-endian.
fn pack(number: u64) -> Vec<u8> {
    let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    [&[0x14 + digits.len() as u8], digits].concat()
}
