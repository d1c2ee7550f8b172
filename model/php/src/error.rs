use crate::MAX_DEPTH;

/// Why PHP's `unserialize` would reject some bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct ParseError {
    /// Where the offending token starts.
    pub offset: usize,
    /// What is wrong with it.
    pub problem: Problem,
}

/// The cause of a [`ParseError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Problem {
    #[error("malformed or truncated serialized value")]
    Syntax,
    #[error("invalid class name")]
    ClassName,
    #[error("a key that is neither an integer nor a string")]
    KeyType,
    #[error("a reference that names no suitable earlier value")]
    Reference,
    #[error("nesting deeper than {MAX_DEPTH} levels")]
    Depth,
}

/// A value's references run through a `C:` body whose numbering only its class knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("references in or after a Serializable (C:) body cannot be renumbered with certainty")]
pub struct UncertainReference;
