//! A key and its canonical value, and what they cost.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lockstep_php::Scalar;

use super::meter::{Full, Meter};
use crate::Replies;
use crate::command::{Stored, digest, digest_in_17_digits};

/// Up to this size a value is cheaper to copy into a reply than to share with it.
const SHORT_VALUE_BYTES: usize = 4 << 10;
/// An entry's share of its table, which is between 7/16 and 7/8 full.
const SLOT_BYTES: usize = 28;
const HEADER_BYTES: usize = 2;

#[derive(Debug)]
pub(super) enum Entry {
    /// One allocation: the key's length, whether the value is a string, the key, and the value.
    /// Of a string it holds only the content, which is a sixth less for a typical small entry.
    Short(Box<[u8]>),
    Long(Arc<Long>),
}

/// It counts against the limit until the last reply that holds it has been written.
#[derive(Debug)]
pub(super) struct Long {
    key: Box<[u8]>,
    pub value: Bytes,
    digest: OnceLock<[u8; 32]>,
    digest_in_17_digits: OnceLock<Option<[u8; 32]>>,
    cost: usize,
    meter: Arc<Meter>,
}

/// What an entry is made from.
#[derive(Clone, Copy)]
pub(super) struct Source<'s> {
    key: &'s [u8],
    value: &'s [u8],
    /// The request's own buffer, where the value lies in it and fills nearly all of it.
    frame: Option<&'s Bytes>,
}

impl<'s> Source<'s> {
    #[inline]
    pub fn new(key: &'s [u8], value: &'s [u8], frame: Option<&'s Bytes>) -> Self {
        const ENVELOPE_BYTES: usize = 512;
        let is_worth_keeping = |frame: &&Bytes| {
            frame.as_ptr_range().contains(&value.as_ptr())
                && frame.len() - value.len() <= ENVELOPE_BYTES
        };
        Source { key, value, frame: frame.filter(is_worth_keeping) }
    }
}

/// Allocators round a small block up to 16 bytes, and a larger one by up to a quarter. Pages of a
/// very large one that are never written cost nothing.
fn allocated(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).clamp(16, 4096))
}

fn short_cost(packed_bytes: usize) -> usize {
    allocated(packed_bytes) + SLOT_BYTES
}

/// Whether canonical `text` is a string, and what a short entry keeps of it.
#[inline]
fn trimmed(text: &[u8]) -> (bool, &[u8]) {
    let quote = text.starts_with(b"s").then(|| text.iter().position(|byte| *byte == b'"'));
    quote.flatten().map_or((false, text), |at| (true, &text[at + 1..text.len() - b"\";".len()]))
}

/// What [`trimmed`] gave for the value of a short entry.
#[inline]
fn unpacked(packed: &[u8]) -> (bool, &[u8]) {
    (packed[1] != 0, &packed[HEADER_BYTES + usize::from(packed[0])..])
}

impl Entry {
    /// Fails if that would take the store past its limit, although it replaces `old_cost` bytes.
    pub fn new(source: Source<'_>, old_cost: usize, meter: &Arc<Meter>) -> Result<Self, Full> {
        let Source { key, value, frame } = source;
        if let Ok(key_length) = u8::try_from(key.len())
            && value.len() <= SHORT_VALUE_BYTES
        {
            let (is_string, kept) = trimmed(value);
            meter.admit(short_cost(HEADER_BYTES + key.len() + kept.len()), old_cost)?;
            return Ok(Entry::Short([&[key_length, is_string.into()], key, kept].concat().into()));
        }
        let cost =
            allocated(key.len()) + allocated(value.len()) + size_of::<Long>() + 2 * SLOT_BYTES;
        meter.admit(cost, old_cost)?;
        Ok(Entry::Long(Arc::new(Long {
            key: key.into(),
            value: frame.map_or_else(|| Bytes::copy_from_slice(value), |all| all.slice_ref(value)),
            digest: OnceLock::new(),
            digest_in_17_digits: OnceLock::new(),
            cost,
            meter: Arc::clone(meter),
        })))
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        match self {
            Entry::Short(packed) => &packed[HEADER_BYTES..][..usize::from(packed[0])],
            Entry::Long(long) => &long.key,
        }
    }

    /// Its canonical text. That of a long value is not copied.
    pub fn value(&self) -> Bytes {
        match self {
            Entry::Long(long) => long.value.clone(),
            Entry::Short(_) => self.text().into_owned().into(),
        }
    }

    /// The memory that a lookup reads next.
    #[inline]
    pub fn block(&self) -> &[u8] {
        match self {
            Entry::Short(packed) => packed,
            Entry::Long(long) => &long.key,
        }
    }

    #[inline]
    pub fn replace(&mut self, source: Source<'_>, meter: &Arc<Meter>) -> Result<(), Full> {
        let old_cost = match self {
            Entry::Short(packed) => {
                let (start, (is_string, kept)) =
                    (HEADER_BYTES + source.key.len(), trimmed(source.value));
                if packed.len() - start == kept.len() {
                    packed[1] = is_string.into();
                    packed[start..].copy_from_slice(kept);
                    return Ok(());
                }
                short_cost(packed.len())
            }
            Entry::Long(long) => long.cost,
        };
        std::mem::replace(self, Entry::new(source, old_cost, meter)?).release(meter);
        Ok(())
    }

    pub fn release(self, meter: &Meter) {
        if let Entry::Short(packed) = self {
            meter.release(short_cost(packed.len()));
        }
    }

    #[inline]
    pub fn reply(&self, replies: &mut Replies) {
        match self {
            Entry::Long(long) if long.value.len() > SHORT_VALUE_BYTES => {
                replies.push_shared(Bytes::from_owner(Lent(Arc::clone(long))));
            }
            Entry::Long(long) => replies.push(&long.value),
            Entry::Short(packed) => match unpacked(packed) {
                (true, content) => replies.push_string(content),
                (false, text) => replies.push(text),
            },
        }
    }
}

impl Stored for Entry {
    fn text(&self) -> Cow<'_, [u8]> {
        match self {
            Entry::Long(long) => long.value[..].into(),
            Entry::Short(packed) => match unpacked(packed) {
                (true, content) => Scalar::string(content).serialize().into(),
                (false, text) => text.into(),
            },
        }
    }

    fn has_digest(&self, md5: &[u8; 32]) -> bool {
        match self {
            Entry::Long(long) => long.has_digest(md5),
            Entry::Short(_) => self.text().has_digest(md5),
        }
    }
}

impl Long {
    /// Whether [`has_digest`](Self::has_digest) needs no more hashing.
    pub fn is_hashed_for(&self, md5: &[u8; 32]) -> bool {
        self.digest.get() == Some(md5) || self.digest_in_17_digits.get().is_some()
    }

    pub fn has_digest(&self, md5: &[u8; 32]) -> bool {
        self.digest.get_or_init(|| digest(&self.value)) == md5
            || *self.digest_in_17_digits.get_or_init(|| digest_in_17_digits(&self.value))
                == Some(*md5)
    }
}

impl Drop for Long {
    fn drop(&mut self) {
        self.meter.release(self.cost);
    }
}

struct Lent(Arc<Long>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.value
    }
}
