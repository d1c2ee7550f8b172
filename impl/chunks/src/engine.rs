//! What the layer needs from a database.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

/// A database with FoundationDB's transactions.
pub trait Engine: Send + Sync {
    /// Its transactions.
    type Transaction: Transaction;

    /// Starts a transaction that fails with [`EngineError::TIMED_OUT`] once `timeout` has passed.
    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError>;

    /// Waits before a retry. A simulated engine need not wait.
    fn back_off(&self, at_most: Duration) -> impl Future<Output = ()> + Send {
        futures_timer::Delay::new(at_most.mul_f64(rand::random()))
    }

    /// A number that no other client will ever use. A simulated engine may count instead.
    fn unique_token(&self) -> u128 {
        rand::random()
    }
}

impl<E: Engine> Engine for Arc<E> {
    type Transaction = E::Transaction;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        E::begin(self, timeout)
    }

    fn back_off(&self, at_most: Duration) -> impl Future<Output = ()> + Send {
        E::back_off(self, at_most)
    }

    fn unique_token(&self) -> u128 {
        E::unique_token(self)
    }
}

/// A serializable, optimistic transaction. Reads see its own writes.
pub trait Transaction: Send + Sync {
    /// Reads one key.
    fn get(
        &self,
        key: &[u8],
        isolation: Isolation,
    ) -> impl Future<Output = Result<Option<Bytes>, EngineError>> + Send;

    /// Reads the first rows of a range, as many as one reply carries and at most `limit`.
    fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> impl Future<Output = Result<Page, EngineError>> + Send;

    /// The version that reads see. It grows by about a million a second.
    fn read_version(&self) -> impl Future<Output = Result<i64, EngineError>> + Send;

    /// Promises, before any other call, that no read will follow a write. FoundationDB's client
    /// then keeps no index of reads and writes, which is much of its work.
    fn promise_reads_first(&self) -> Result<(), EngineError> {
        Ok(())
    }

    /// Makes the commit fail if `key` has been written since this transaction's read version.
    fn depend_on(&self, key: &[u8]) -> impl Future<Output = Result<(), EngineError>> + Send {
        async { self.get(key, Isolation::Serializable).await.map(drop) }
    }

    /// Sets one key. A key or value out of bounds fails later reads and the commit.
    fn set(&self, key: &[u8], value: &[u8]);

    /// Removes a range of keys.
    fn clear(&self, range: Range<&[u8]>);

    /// Applies the writes, unless something that was read has changed since.
    fn commit(self) -> impl Future<Output = Result<(), EngineError>> + Send;
}

/// Whether a read takes part in conflict detection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// The commit fails if another transaction has changed what was read.
    Serializable,
    /// The same view, with no effect on the commit.
    Snapshot,
}

/// A stored key and its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
}

/// One reply to a range read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Page {
    /// Rows in key order.
    pub rows: Vec<Row>,
    /// Whether rows may follow. It can be true when none does.
    pub more: bool,
}

impl Page {
    /// Where the next page starts, unless this one is the last.
    pub fn next_key(&self) -> Option<Vec<u8>> {
        self.rows.last().filter(|_| self.more).map(|row| key_after(&row.key))
    }
}

/// The first key that sorts after `key`.
pub(crate) fn key_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Reads every row of a range, a page at a time.
pub async fn read_range(
    transaction: &impl Transaction,
    range: Range<&[u8]>,
    isolation: Isolation,
) -> Result<Vec<Row>, EngineError> {
    let mut rows = Vec::new();
    let mut cursor = Some(range.start.to_vec());
    while let Some(start) = cursor {
        let page = transaction.page(&start..range.end, None, isolation).await?;
        cursor = page.next_key();
        rows.extend(page.rows);
    }
    Ok(rows)
}

/// A FoundationDB error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngineError(pub i32);

impl EngineError {
    /// The read version is more than about five seconds old.
    pub const TOO_OLD: Self = Self(1007);
    /// Another transaction changed what this one read.
    pub const CONFLICT: Self = Self(1020);
    /// The commit may have been applied. If not, it never will be.
    pub const UNKNOWN_RESULT: Self = Self(1021);
    /// The client stopped waiting. A commit may still be applied later.
    pub const TIMED_OUT: Self = Self(1031);
    /// A key at or above `ff`.
    pub const RESERVED_KEY: Self = Self(2004);
    /// A range that ends before it begins.
    pub const INVERTED_RANGE: Self = Self(2005);
    /// More than [`TRANSACTION_BYTES`](crate::limits::TRANSACTION_BYTES).
    pub const TRANSACTION_TOO_LARGE: Self = Self(2101);
    /// More than [`KEY_BYTES`](crate::limits::KEY_BYTES).
    pub const KEY_TOO_LARGE: Self = Self(2102);
    /// More than [`VALUE_BYTES`](crate::limits::VALUE_BYTES).
    pub const VALUE_TOO_LARGE: Self = Self(2103);

    /// Whether a new transaction may succeed where this one failed.
    pub fn is_transient(self) -> bool {
        self.retry().is_some() || self == Self::TIMED_OUT
    }

    /// Whether a commit that failed so may have been applied all the same. Codes from 2000 to 2999
    /// are the client's own refusals; of any code not known to be one, the worst is assumed.
    pub fn may_have_committed(self) -> bool {
        self.retry() != Some(Retry::NotCommitted) && !(2000..3000).contains(&self.0)
    }

    /// The bound that FoundationDB's own client lets its pause grow to, if the cluster is in trouble.
    /// `None` where only this transaction was unlucky.
    pub(crate) fn longest_pause(self) -> Option<Duration> {
        match self.0 {
            1007 | 1009 | 1020 => None,
            // A proxy is out of memory.
            1042 | 1078 => Some(Duration::from_secs(30)),
            _ => Some(Duration::from_secs(1)),
        }
    }

    fn retry(self) -> Option<Retry> {
        cfg_select! {
            feature = "fdb" => {
                let error = foundationdb::FdbError::from_code(self.0);
                let retry = if error.is_maybe_committed() { Retry::MaybeCommitted } else { Retry::NotCommitted };
                error.is_retryable().then_some(retry)
            }
            _ => self.retry_in_7_3(),
        }
    }

    /// What `fdb_error_predicate` says, for a build without the client library.
    #[cfg(any(test, not(feature = "fdb")))]
    fn retry_in_7_3(self) -> Option<Retry> {
        match self.0 {
            1021 | 1039 => Some(Retry::MaybeCommitted),
            1007 | 1009 | 1020 | 1037 | 1038 | 1042 | 1051 | 1078 | 1213 | 1223 => {
                Some(Retry::NotCommitted)
            }
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq)]
enum Retry {
    NotCommitted,
    MaybeCommitted,
}

impl fmt::Display for EngineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match *self {
            Self::TOO_OLD => "the transaction ran for more than five seconds",
            Self::CONFLICT => "conflict with another transaction",
            Self::UNKNOWN_RESULT => "the result of the commit was lost",
            Self::TIMED_OUT => "the cluster did not answer in time",
            Self::RESERVED_KEY => "keys from ff on are reserved",
            Self::INVERTED_RANGE => "the range ends before it begins",
            Self::TRANSACTION_TOO_LARGE => "the transaction is too large",
            Self::KEY_TOO_LARGE => "a key is too long",
            Self::VALUE_TOO_LARGE => "a value is too long",
            Self(1038) => "the database is locked",
            Self(1515) => "no such cluster file",
            Self(2104) => "the cluster file holds no valid connection string",
            #[cfg(feature = "fdb")]
            Self(code) => foundationdb::FdbError::from_code(code).message(),
            #[cfg(not(feature = "fdb"))]
            Self(_) => "the database failed",
        };
        write!(f, "{meaning} (FoundationDB error {})", self.0)
    }
}

impl std::error::Error for EngineError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_blob_request_is_not_known_to_be_harmless() {
        assert!(!EngineError(1079).is_transient() && EngineError(1079).may_have_committed());
    }

    #[test]
    #[cfg_attr(not(feature = "fdb"), ignore = "needs the feature fdb")]
    fn the_client_library_decides_on_retries_and_explains_its_codes() {
        for error in (1000..7000).map(EngineError) {
            assert_eq!(error.retry(), error.retry_in_7_3(), "{error}");
        }
        let message = "CommitProxy commit memory limit exceeded (FoundationDB error 1042)";
        assert_eq!(EngineError(1042).to_string(), message);
    }
}
