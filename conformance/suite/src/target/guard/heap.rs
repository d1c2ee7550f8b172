//! How much of its heap 64-bit PHP takes for strings, arrays and keys.

/// A bucket, and its share of the hash table.
const SLOT_BYTES: usize = 40;
/// With the closing zero. Some builds take seven bytes less.
const STRING_HEADER_BYTES: usize = 32;
const ARRAY_HEADER_BYTES: usize = 56;

/// How large a value is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Size {
    /// The bytes of its serialized form.
    pub text: usize,
    /// The bytes that PHP holds it in, or more.
    pub heap: usize,
}

/// PHP's allocator has four sizes to each doubling, and whole pages past 3 kB.
fn allocated(bytes: usize) -> usize {
    let step = if bytes > 3072 { 4096 } else { (bytes.next_power_of_two() / 8).max(8) };
    bytes.next_multiple_of(step)
}

pub(super) fn string_heap_bytes(length: usize) -> usize {
    allocated(STRING_HEADER_BYTES + length)
}

/// Without the strings and arrays inside it.
pub(super) fn array_heap_bytes(entries: usize) -> usize {
    ARRAY_HEADER_BYTES + allocated(entries.next_power_of_two().max(8) * SLOT_BYTES)
}

/// What a key of this length adds to the store. While that doubles, it has three slots for each key.
pub fn key_heap_bytes(length: usize) -> usize {
    string_heap_bytes(length) + 3 * SLOT_BYTES
}
