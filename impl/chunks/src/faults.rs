//! Seeded failures and delays, around any engine.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::{Engine, EngineError, Isolation, Page, Transaction};

/// An engine that yields to other tasks around each call, and fails some calls as a cluster in
/// trouble does: a read that is too old, a conflict, a commit whose result is lost whether or not it
/// was applied, and one that times out and is applied later. With [`Memory`](crate::Memory) on one
/// thread, the seed decides the whole schedule.
pub struct Faulty<E: Engine> {
    engine: E,
    dice: Arc<Dice<E::Transaction>>,
}

struct Dice<T> {
    rate: f64,
    state: Mutex<DiceState<T>>,
}

struct DiceState<T> {
    random: SmallRng,
    injected: u64,
    /// Commits that have timed out and are still on their way.
    in_flight: Vec<T>,
}

impl<E: Engine> Faulty<E> {
    /// Fails about `rate` of the commits, from 0 to 1, and a tenth as many reads.
    pub fn new(engine: E, seed: u64, rate: f64) -> Self {
        let state =
            DiceState { random: SmallRng::seed_from_u64(seed), injected: 0, in_flight: Vec::new() };
        Self { engine, dice: Arc::new(Dice { rate, state: Mutex::new(state) }) }
    }

    /// How many calls have been failed so far.
    pub fn injected(&self) -> u64 {
        self.dice.state().injected
    }
}

impl<E: Engine + Clone> Clone for Faulty<E> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), dice: self.dice.clone() }
    }
}

impl<T> Dice<T> {
    fn state(&self) -> MutexGuard<'_, DiceState<T>> {
        self.state.lock().expect("nothing panics while it holds the lock")
    }

    fn below(&self, bound: u32) -> u32 {
        self.state().random.random_range(0..bound)
    }

    fn strikes(&self, share: f64) -> bool {
        let mut state = self.state();
        let strikes = state.random.random::<f64>() < self.rate * share;
        state.injected += u64::from(strikes);
        strikes
    }

    async fn delay(&self) {
        let mut turns = self.below(4).pow(2);
        std::future::poll_fn(|context| {
            let Some(fewer) = turns.checked_sub(1) else { return Poll::Ready(()) };
            turns = fewer;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    async fn before_read(&self) -> Result<(), EngineError> {
        self.delay().await;
        if self.strikes(0.1) { Err(EngineError::TOO_OLD) } else { Ok(()) }
    }
}

impl<E: Engine> Engine for Faulty<E> {
    type Transaction = FaultyTransaction<E::Transaction>;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        Ok(FaultyTransaction { inner: self.engine.begin(timeout)?, dice: self.dice.clone() })
    }

    async fn back_off(&self, at_most: Duration) {
        for _ in 0..self.dice.below(at_most.as_millis() as u32 + 1) {
            self.dice.delay().await;
        }
    }

    fn unique_token(&self) -> u128 {
        self.engine.unique_token()
    }
}

/// A transaction of [`Faulty`].
pub struct FaultyTransaction<T> {
    inner: T,
    dice: Arc<Dice<T>>,
}

impl<T: Transaction> Transaction for FaultyTransaction<T> {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        self.dice.before_read().await?;
        self.inner.get(key, isolation).await
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        self.dice.before_read().await?;
        self.inner.page(range, limit, isolation).await
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        self.inner.read_version().await
    }

    fn promise_reads_first(&self) -> Result<(), EngineError> {
        self.inner.promise_reads_first()
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.inner.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.inner.clear(range);
    }

    async fn commit(self) -> Result<(), EngineError> {
        let Self { inner, dice } = self;
        dice.delay().await;
        let late = if dice.below(2) == 0 { dice.state().in_flight.pop() } else { None };
        if let Some(late) = late {
            // Nobody is waiting for this result.
            _ = late.commit().await;
        }
        let result = match dice.strikes(1.0).then(|| dice.below(6)) {
            None => inner.commit().await,
            Some(0) => Err(EngineError::CONFLICT),
            Some(1 | 2) => Err(EngineError::UNKNOWN_RESULT),
            Some(3 | 4) => inner.commit().await.and(Err(EngineError::UNKNOWN_RESULT)),
            Some(_) => {
                dice.state().in_flight.push(inner);
                Err(EngineError::TIMED_OUT)
            }
        };
        dice.delay().await;
        result
    }
}
