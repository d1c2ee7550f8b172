//! FoundationDB's limits, all inclusive, and how its client counts the size of a transaction.

/// The longest key.
pub const KEY_BYTES: usize = 10_000;
/// The longest value, which is also the largest and the default chunk size.
pub const VALUE_BYTES: usize = 100_000;
/// The largest transaction: its mutations and conflict ranges, each with its overhead.
pub const TRANSACTION_BYTES: usize = 10_000_000;
/// The longest value that an atomic write takes.
pub const ATOMIC_BYTES: usize = 8_000_000;
/// The longest value that a swap takes. A read is one transaction, which lasts five seconds.
pub const SWAP_BYTES: usize = 500_000_000;

/// A page of a range read ends with the row that reaches this size.
pub(crate) const PAGE_BYTES: usize = 80_000;
pub(crate) const VERSIONS_PER_SECOND: f64 = 1e6;

pub(crate) const fn mutation_cost(first_operand: usize, second_operand: usize) -> usize {
    44 + first_operand + second_operand
}

pub(crate) const fn conflict_cost(begin: usize, end: usize) -> usize {
    24 + begin + end
}

/// What reading a key of this length adds to a transaction.
pub const fn get_cost(key: usize) -> usize {
    conflict_cost(key, key + 1)
}

/// What setting a key and value of these lengths adds to a transaction.
pub const fn set_cost(key: usize, value: usize) -> usize {
    mutation_cost(key, value) + get_cost(key)
}

/// A set inside a range that the same transaction cleared splits that clear in two.
pub(crate) const fn overwrite_cost(key: usize, value: usize) -> usize {
    mutation_cost(key, value) + mutation_cost(key, key + 1)
}

/// What clearing a range with bounds of these lengths adds to a transaction.
pub const fn clear_cost(begin: usize, end: usize) -> usize {
    mutation_cost(begin, end) + conflict_cost(begin, end)
}
