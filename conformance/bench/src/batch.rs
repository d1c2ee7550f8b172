//! Requests that are sent together, and the very bytes that must come back.

use std::io::IoSlice;

use lockstep_model::frame::Framing;

/// Shorter values are cheaper to copy than to keep apart.
const SHORTEST_BORROWED: usize = 2048;

/// Bytes, of which one long value is borrowed instead of copied.
#[derive(Default)]
pub(super) struct Spliced<'v> {
    pub bytes: Vec<u8>,
    /// The value, and where in `bytes` it belongs.
    borrowed: Option<(usize, &'v [u8])>,
}

impl<'v> Spliced<'v> {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn push_value(&mut self, value: &'v [u8]) {
        if value.len() >= SHORTEST_BORROWED && self.borrowed.is_none() {
            self.borrowed = Some((self.bytes.len(), value));
        } else {
            self.push(value);
        }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.borrowed.map_or(0, |(_, value)| value.len())
    }

    /// At most `limit` bytes, starting at `from`.
    pub fn slices(&self, mut from: usize, mut limit: usize) -> [IoSlice<'_>; 3] {
        let (at, value) = self.borrowed.unwrap_or((self.bytes.len(), &[]));
        [&self.bytes[..at], value, &self.bytes[at..]].map(|part| {
            let skipped = from.min(part.len());
            let taken = limit.min(part.len() - skipped);
            (from, limit) = (from - skipped, limit - taken);
            IoSlice::new(&part[skipped..skipped + taken])
        })
    }

    /// Whether `bytes` stand at `from`.
    pub fn holds(&self, from: usize, mut bytes: &[u8]) -> bool {
        let parts = self.slices(from, bytes.len());
        parts.iter().all(|part| bytes.split_off(..part.len()) == Some(part)) && bytes.is_empty()
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.borrowed = None;
    }
}

/// What a batch adds to the figures.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Counts {
    /// Each reply ends an operation.
    #[default]
    EachReply,
    /// It is part of an operation that a later batch ends.
    Later,
    /// It is background load.
    Never,
}

#[derive(Default)]
pub(super) struct Batch<'v> {
    pub framing: Framing,
    pub requests: Spliced<'v>,
    /// If empty, one wire frame is read for the driver to judge.
    pub replies: Spliced<'v>,
    /// Where each of `replies` ends.
    pub ends: Vec<usize>,
    pub counts: Counts,
    /// The connection is closed afterwards.
    pub closes: bool,
}

impl Batch<'_> {
    pub fn end_reply(&mut self) {
        self.ends.push(self.replies.len());
    }

    pub fn clear(&mut self) {
        self.requests.clear();
        self.replies.clear();
        self.ends.clear();
        (self.counts, self.closes) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_is_compared_exactly() {
        let value: Vec<u8> = (0..3000u32).map(|at| (at % 251) as u8).collect();
        let mut spliced = Spliced::default();
        spliced.push(b"head");
        spliced.push_value(&value);
        spliced.push_value(&value);
        let whole = [b"head", &value[..], &value[..]].concat();
        for (from, to) in [(0, whole.len()), (2, 9), (3000, 3010), (3004, 3005)] {
            assert!(spliced.holds(from, &whole[from..to]));
            let mut damaged = whole[from..to].to_vec();
            damaged[to - from - 1] ^= 1;
            assert!(!spliced.holds(from, &damaged));
        }
        assert!(!spliced.holds(0, &[&whole[..], b"x"].concat()));
    }
}
