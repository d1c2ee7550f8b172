//! The stored format: fdb-php's `FDBCK1` rows, and the claim that this layer adds while it stages a value.

use std::ops::Range;

use bytes::{Buf, BufMut};
use foundationdb_tuple::{TuplePack, unpack};

use crate::limits::KEY_BYTES;
use crate::{Corruption, InvalidArgument, Row};

const METADATA_MAGIC: &[u8] = b"FDBCK1";
pub(crate) const METADATA_BYTES: usize = 22;
const CLAIM_MAGIC: &[u8] = b"FDBCL1";
const CLAIM_BYTES: usize = 32;

/// Borrows the bounds of a range.
pub(crate) fn bounds(range: &Range<Vec<u8>>) -> Range<&[u8]> {
    &range.start..&range.end
}

/// The length of a tuple-layer integer.
pub(crate) fn packed_length(number: u32) -> usize {
    5 - number.leading_zeros() as usize / 8
}

/// The keys that belong to one base key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keys<'a>(pub &'a [u8]);

impl Keys<'_> {
    /// Refuses a base key that is not allowed, or that leaves no room for `suffix` bytes.
    pub fn check(self, suffix: usize) -> Result<Self, InvalidArgument> {
        match self.0.first() {
            None => Err(InvalidArgument::EmptyKey),
            Some(0xff) => Err(InvalidArgument::ReservedKey),
            _ if self.0.len() + suffix > KEY_BYTES => {
                Err(InvalidArgument::KeyTooLong(self.0.len() + suffix))
            }
            _ => Ok(self),
        }
    }

    pub fn namespace(self) -> Range<Vec<u8>> {
        [self.0, &[0]].concat()..[self.0, &[1]].concat()
    }

    pub fn metadata(self) -> Vec<u8> {
        [self.0, &[0, 0]].concat()
    }

    pub fn chunk(self, generation: u32, index: u32) -> Vec<u8> {
        self.with((generation, index))
    }

    /// The first key of the generation. No reader sees it: it is gone before the generation is active.
    pub fn claim(self, generation: u32) -> Vec<u8> {
        self.with(generation)
    }

    pub fn generation(self, generation: u32) -> Range<Vec<u8>> {
        self.with(generation)..self.with(u64::from(generation) + 1)
    }

    /// The generation of `row_key`, if it is exactly the key of a chunk.
    pub fn generation_of_chunk(self, row_key: &[u8]) -> Option<u32> {
        let (generation, index) = unpack(row_key.strip_prefix(self.0)?.strip_prefix(&[0])?).ok()?;
        (self.chunk(generation, index) == row_key).then_some(generation)
    }

    fn with(self, suffix: impl TuplePack) -> Vec<u8> {
        let mut key = Vec::with_capacity(self.0.len() + 11);
        key.extend_from_slice(self.0);
        key.push(0);
        suffix.pack_into_vec(&mut key);
        key
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub length: u64,
    pub count: u32,
    pub generation: u32,
}

impl Metadata {
    pub fn encode(self) -> Vec<u8> {
        let mut record = METADATA_MAGIC.to_vec();
        record.put_u64(self.length);
        record.put_u32(self.count);
        record.put_u32(self.generation);
        record
    }

    pub fn decode(record: &[u8]) -> Result<Self, Corruption> {
        if record.len() != METADATA_BYTES {
            return Err(Corruption::MetadataLength(record.len()));
        }
        let mut fields = record.strip_prefix(METADATA_MAGIC).ok_or(Corruption::Magic)?;
        Ok(Self { length: fields.get_u64(), count: fields.get_u32(), generation: fields.get_u32() })
    }
}

/// One writer's hold on a generation that is not yet active.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// Generation numbers are used again, so the number alone does not say whose the chunks are.
    pub token: u128,
    /// The read version when the claim was made, from which a sweep tells its age.
    pub version: i64,
    /// Where the base key ends within the claim's key.
    pub key_length: u16,
}

impl Claim {
    pub fn encode(self) -> Vec<u8> {
        let mut record = CLAIM_MAGIC.to_vec();
        record.put_u128(self.token);
        record.put_i64(self.version);
        record.put_u16(self.key_length);
        record
    }

    fn decode(record: &[u8]) -> Option<Self> {
        let mut fields =
            record.strip_prefix(CLAIM_MAGIC).filter(|_| record.len() == CLAIM_BYTES)?;
        Some(Self {
            token: fields.get_u128(),
            version: fields.get_i64(),
            key_length: fields.get_u16(),
        })
    }
}

/// A row that shows, by its key and its magic, that some base key is in use.
pub(crate) enum Landmark {
    Metadata(Metadata),
    Claim { generation: u32, version: i64 },
}

impl Landmark {
    /// What `row` marks, and for which base key.
    pub fn of(row: &Row) -> Option<(Keys<'_>, Self)> {
        if let Ok(metadata) = Metadata::decode(&row.value) {
            return Some((Keys(row.key.strip_suffix(&[0, 0])?), Self::Metadata(metadata)));
        }
        let Claim { version, key_length, .. } = Claim::decode(&row.value)?;
        let (base, suffix) = row.key.split_at_checked(key_length.into())?;
        let generation = unpack(suffix.strip_prefix(&[0])?).ok()?;
        Some((Keys(base), Self::Claim { generation, version }))
    }
}
