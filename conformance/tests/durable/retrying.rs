//! A seeded fault: an engine that calls every failed commit a conflict, so that the server repeats it.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use lockstep_chunks::{Engine, EngineError, Isolation, Page, Transaction};

#[derive(Clone)]
pub struct Retrying<T>(pub T);

impl<E: Engine> Engine for Retrying<E> {
    type Transaction = Retrying<E::Transaction>;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        self.0.begin(timeout).map(Retrying)
    }
}

impl<T: Transaction> Transaction for Retrying<T> {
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
        self.0.commit().await.map_err(|_| EngineError::CONFLICT)
    }
}
