//! Why a call failed.

use crate::EngineError;
use crate::limits::{KEY_BYTES, TRANSACTION_BYTES, VALUE_BYTES};

/// A failed call. After any error but [`Error::OutcomeUnknown`], the call has changed no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The value is longer than this call takes.
    #[error("the value has {value_size} bytes, above the limit of {max_size}")]
    TooLarge {
        /// The length of the value.
        value_size: usize,
        /// The limit.
        max_size: usize,
    },
    /// The value was staged, but took too long to read back. Holds its length.
    #[error(
        "a value of {0} bytes in chunks of this size cannot be read from this cluster well within a transaction's five seconds"
    )]
    Unreadable(usize),
    /// The stored rows are not those of a value. A set or a delete repairs the key.
    #[error("the stored value is corrupted: {0}")]
    Corrupted(#[from] Corruption),
    /// The call cannot succeed with these arguments.
    #[error(transparent)]
    InvalidArgument(#[from] InvalidArgument),
    /// The write may have been applied, once, or not at all.
    #[error("the write may or may not have been applied: {0}")]
    OutcomeUnknown(EngineError),
    /// Each time this write was staged, another write to the key finished first and removed it.
    #[error("other writes to the key overtook this one {0} times")]
    Displaced(u32),
    /// The database failed, and retrying did not help or was not allowed.
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// What is wrong with the arguments of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidArgument {
    /// The chunk size is out of range.
    #[error("the chunk size must be from 1 to {VALUE_BYTES}")]
    ChunkSize,
    /// The empty key's namespace would be every key that starts with `00`.
    #[error("the key is empty")]
    EmptyKey,
    /// The key is in FoundationDB's own key space.
    #[error("keys that start with ff belong to FoundationDB")]
    ReservedKey,
    /// The key leaves no room for its suffix. Holds the length with that suffix.
    #[error("with its chunk suffix the key has {0} bytes, above the limit of {KEY_BYTES}")]
    KeyTooLong(usize),
    /// The metadata counts chunks in 32 bits.
    #[error("the value needs more than 2^32 - 1 chunks: use a larger chunk size")]
    TooManyChunks,
    /// Keys and overhead push one transaction over the limit. Holds its size.
    #[error(
        "the transaction would have {0} bytes, above the limit of {TRANSACTION_BYTES}: \
         use larger chunks, a shorter key or a swap"
    )]
    TransactionTooLarge(usize),
    /// One key is the other followed by `00`, so that writing either could destroy the other. Holds the other key.
    #[error("the key shares its namespace with the chunked value under \"{}\"", .0.escape_ascii())]
    Overlap(Vec<u8>),
}

/// What is wrong with the rows of a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Corruption {
    /// The metadata has this length.
    #[error("its metadata has {0} bytes instead of 22")]
    MetadataLength(usize),
    /// Something else wrote the metadata key.
    #[error("its metadata does not start with FDBCK1")]
    Magic,
    /// No chunk size gives this count for this length.
    #[error("its metadata declares {length} bytes in {count} chunks, which cannot be")]
    ImpossibleMetadata {
        /// The declared length.
        length: u64,
        /// The declared number of chunks.
        count: u32,
    },
    /// The chunk with this index is absent.
    #[error("chunk {0} is missing")]
    MissingChunk(u32),
    /// The active generation holds a row, with this key, that is none of the declared chunks.
    #[error("the row \"{}\" is not one of its chunks", .0.escape_ascii())]
    StrayRow(Vec<u8>),
    /// The chunks do not add up.
    #[error("its metadata declares {declared} bytes, but {found} were found")]
    Length {
        /// The declared length.
        declared: u64,
        /// The bytes read when the mismatch became certain.
        found: u64,
    },
}
