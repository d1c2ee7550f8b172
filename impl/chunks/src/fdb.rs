//! A real FoundationDB 7.3 cluster as the engine.
//!
//! [`foundationdb::Database`] is an [`Engine`] and [`foundationdb::Transaction`] is a [`Transaction`],
//! so a program that already uses that crate passes its own. Any other calls [`connect`].

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
pub use foundationdb;
use foundationdb::api::{FdbApiBuilder, NetworkAutoStop};
use foundationdb::options::{StreamingMode, TransactionOption};
use foundationdb::{FdbError, RangeOption};

use crate::{Engine, EngineError, Isolation, Page, Row, Transaction};

/// A connection to a cluster, shared by its clones.
pub type Cluster = Arc<foundationdb::Database>;

/// Opens a cluster file. Nothing is sent until the first transaction.
///
/// The first call starts FoundationDB's network thread, which a process can do only once: a program
/// that calls [`foundationdb::boot`] must not call this.
pub fn connect(cluster_file: &Path) -> Result<Cluster, EngineError> {
    static NETWORK: LazyLock<Result<(), FdbError>> = LazyLock::new(start_network);
    (*NETWORK)?;
    const NO_CLUSTER_FILE: EngineError = EngineError(1515);
    Ok(Arc::new(foundationdb::Database::from_path(cluster_file.to_str().ok_or(NO_CLUSTER_FILE)?)?))
}

/// The network thread must be stopped before the C library's destructors run at exit.
#[expect(unsafe_code)]
fn start_network() -> Result<(), FdbError> {
    static RUNNING: std::sync::Mutex<Option<NetworkAutoStop>> = std::sync::Mutex::new(None);
    extern "C" fn stop() {
        drop(RUNNING.lock().map(|mut network| network.take()));
    }
    let builder = FdbApiBuilder::default().build()?;
    // SAFETY: `boot` asks that its result be dropped before the process exits, which `stop` does.
    // Exit handlers run in reverse order, so `stop` comes before the library's own.
    unsafe {
        *RUNNING.lock().expect("first use") = Some(builder.boot()?);
        libc::atexit(stop);
    }
    Ok(())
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
