//! A real FoundationDB 7.3 cluster as the engine.
//!
//! [`foundationdb::Database`] is an [`Engine`] and [`foundationdb::Transaction`] is a [`Transaction`],
//! so a program that already uses that crate passes its own. Any other starts a [`Network`].

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use foundationdb;
use foundationdb::api::{FdbApiBuilder, NetworkAutoStop, NetworkBuilder};
use foundationdb::options::{ConflictRangeType, NetworkOption, StreamingMode, TransactionOption};
use foundationdb::{FdbError, RangeOption};

use crate::engine::key_after;
use crate::{Engine, EngineError, Isolation, Page, Row, Transaction};

/// A connection to a cluster, shared by its clones.
pub type Cluster = Arc<foundationdb::Database>;

/// FoundationDB's network thread, which a process can start only once.
///
/// Keep it until the last call has ended, and drop it before the process exits: the C library's
/// destructors crash a thread that is still running.
pub struct Network {
    _stops_when_dropped: NetworkAutoStop,
}

impl Network {
    /// # Panics
    ///
    /// If the thread has been started before, by this or by [`foundationdb::boot`].
    pub fn start() -> Result<Self, EngineError> {
        Self::start_with([])
    }

    /// As [`Network::start`], for a program that puts concurrent work into one transaction itself.
    /// By default, FoundationDB's client holds each transaction back for half a round trip, so that
    /// others can share its request for a read version.
    pub fn start_eager() -> Result<Self, EngineError> {
        Self::start_with([NetworkOption::Knob("grv_batch_timeout=0".to_owned())])
    }

    #[expect(unsafe_code)]
    fn start_with(options: impl IntoIterator<Item = NetworkOption>) -> Result<Self, EngineError> {
        let builder = FdbApiBuilder::default().build()?;
        let builder = options.into_iter().try_fold(builder, NetworkBuilder::set_option)?;
        // SAFETY: `boot` asks that its result be dropped before the process exits, as this type does.
        Ok(Self { _stops_when_dropped: unsafe { builder.boot()? } })
    }

    /// Opens a cluster file. Nothing is sent until the first transaction.
    pub fn connect(&self, cluster_file: &Path) -> Result<Cluster, EngineError> {
        const NO_CLUSTER_FILE: EngineError = EngineError(1515);
        let path = cluster_file.to_str().ok_or(NO_CLUSTER_FILE)?;
        Ok(Arc::new(foundationdb::Database::from_path(path)?))
    }
}

impl From<FdbError> for EngineError {
    fn from(error: FdbError) -> Self {
        Self(error.code())
    }
}

impl Engine for foundationdb::Database {
    type Transaction = foundationdb::Transaction;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        let transaction = self.create_trx()?;
        // Zero would mean no timeout.
        transaction.set_option(TransactionOption::Timeout(
            timeout.as_millis().clamp(1, i32::MAX as u128) as i32,
        ))?;
        Ok(transaction)
    }
}

impl Transaction for foundationdb::Transaction {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        Ok(self
            .get(key, isolation == Isolation::Snapshot)
            .await?
            .map(|value| Bytes::copy_from_slice(&value)))
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        let options = RangeOption { limit, mode: StreamingMode::WantAll, ..range.into() };
        let found = self.get_range(&options, 1, isolation == Isolation::Snapshot).await?;
        let rows = found.iter().map(|row| Row {
            key: Bytes::copy_from_slice(row.key()),
            value: Bytes::copy_from_slice(row.value()),
        });
        Ok(Page { rows: rows.collect(), more: found.more() })
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        Ok(self.get_read_version().await?)
    }

    fn promise_reads_first(&self) -> Result<(), EngineError> {
        Ok(self.set_option(TransactionOption::ReadYourWritesDisable)?)
    }

    /// This costs no round trip.
    async fn depend_on(&self, key: &[u8]) -> Result<(), EngineError> {
        Ok(self.add_conflict_range(key, &key_after(key), ConflictRangeType::Read)?)
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.clear_range(range.start, range.end);
    }

    async fn commit(self) -> Result<(), EngineError> {
        self.commit().await.map(drop).map_err(|error| FdbError::from(error).into())
    }
}
