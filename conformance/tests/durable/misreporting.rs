//! An engine that reports other outcomes than its commits had.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use lockstep_chunks::{Engine, EngineError, Isolation, Page, Transaction};

type Outcome = Result<(), EngineError>;

#[derive(Clone)]
pub struct Misreporting<T>(T, Arc<dyn Fn(Outcome) -> Outcome + Send + Sync>);

impl<E> Misreporting<E> {
    /// `report` is told how many commits have succeeded before, and the true outcome.
    pub fn new(
        engine: E,
        report: impl Fn(u64, Outcome) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let successes = AtomicU64::new(0);
        let count = move |outcome: Outcome| successes.fetch_add(outcome.is_ok().into(), Relaxed);
        Misreporting(engine, Arc::new(move |outcome| report(count(outcome), outcome)))
    }
}

impl<E: Engine> Engine for Misreporting<E> {
    type Transaction = Misreporting<E::Transaction>;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        Ok(Misreporting(self.0.begin(timeout)?, self.1.clone()))
    }
}

impl<T: Transaction> Transaction for Misreporting<T> {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        self.0.get(key, isolation).await
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        self.0.page(range, limit, isolation).await
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        self.0.read_version().await
    }

    fn promise_reads_first(&self) -> Result<(), EngineError> {
        self.0.promise_reads_first()
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.0.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.0.clear(range);
    }

    async fn commit(self) -> Result<(), EngineError> {
        self.1(self.0.commit().await)
    }
}
