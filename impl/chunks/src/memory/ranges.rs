//! Sets of keys, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

/// Ranges that neither overlap nor touch, by their first key.
#[derive(Debug, Default)]
pub(super) struct Ranges(BTreeMap<Vec<u8>, Vec<u8>>);

impl Ranges {
    pub fn insert(&mut self, range: Range<&[u8]>) {
        if range.is_empty() {
            return;
        }
        let mut merged = range.start.to_vec()..range.end.to_vec();
        while let Some((start, end)) =
            self.0.range::<[u8], _>((Unbounded, Included(range.end))).next_back()
            && end.as_slice() >= range.start
        {
            let (start, end) = self.0.remove_entry(&start.clone()).expect("just found");
            merged = merged.start.min(start)..merged.end.max(end);
        }
        self.0.insert(merged.start, merged.end);
    }

    /// The end of the range that holds `key`, if one does.
    pub fn end_around(&self, key: &[u8]) -> Option<&[u8]> {
        let (_, end) = self.0.range::<[u8], _>((Unbounded, Included(key))).next_back()?;
        (key < end.as_slice()).then_some(end)
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn gaps<'a>(&'a self, range: Range<&'a [u8]>) -> impl Iterator<Item = Range<&'a [u8]>> {
        let mut cursor = self.end_around(range.start).unwrap_or(range.start);
        let mut later = self.0.range::<[u8], _>((Excluded(range.start), Unbounded));
        std::iter::from_fn(move || {
            let (next_start, next_end) =
                later.next().map_or((range.end, range.end), |(start, end)| (start, end));
            let gap = std::mem::replace(&mut cursor, next_end)..next_start.min(range.end);
            (!gap.is_empty()).then_some(gap)
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.iter().any(|range| {
            let last = many.0.range::<[u8], _>((Unbounded, Excluded(range.end))).next_back();
            last.is_some_and(|(_, end)| end.as_slice() > range.start)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<&[u8]>> {
        self.0.iter().map(|(start, end)| start.as_slice()..end.as_slice())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
