//! The retry loop, bounded in time and in attempts.

use std::time::{Duration, Instant};

use crate::{Engine, EngineError, Error, Options, Transaction};

const FIRST_BACKOFF: Duration = Duration::from_millis(2);
/// Where the pauses of FoundationDB's own client start.
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// What to do when a commit may or may not have been applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnUnknown {
    /// Stop with [`Error::OutcomeUnknown`].
    Report,
    /// Go on. Only for a transaction that is harmless twice, or that can tell that it has already run.
    Retry,
}

/// The attempts at one transaction.
///
/// ```
/// # use lockstep_chunks::{Database, Memory, OnUnknown};
/// # #[tokio::main] async fn main() -> Result<(), lockstep_chunks::Error> {
/// # let database = Database::new(Memory::new());
/// let mut attempts = database.attempts(OnUnknown::Report);
/// loop {
///     let transaction = attempts.begin()?;
///     let outcome = async {
///         let mut log = lockstep_chunks::get(&transaction, b"log").await?.unwrap_or_default();
///         log.extend(b"one more line\n");
///         lockstep_chunks::set(&transaction, b"log", &log, 100_000).await
///     }
///     .await;
///     if attempts.commit(transaction, outcome).await?.is_some() {
///         break;
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Attempts<'a, E> {
    engine: &'a E,
    on_unknown: OnUnknown,
    started: Instant,
    options: &'a Options,
    retries_left: u32,
    backoff: Duration,
    /// Takes the place of `backoff` while the cluster is in trouble.
    pause: Duration,
    /// The last error that was retried, other than a timeout.
    cause: Option<EngineError>,
    unknown: Option<EngineError>,
}

impl<'a, E: Engine> Attempts<'a, E> {
    pub(crate) fn new(engine: &'a E, options: &'a Options, on_unknown: OnUnknown) -> Self {
        Self {
            engine,
            on_unknown,
            started: Instant::now(),
            options,
            retries_left: options.retries,
            backoff: FIRST_BACKOFF,
            pause: FIRST_PAUSE,
            cause: None,
            unknown: None,
        }
    }

    /// Starts the next attempt, with the time that is left.
    pub fn begin(&self) -> Result<E::Transaction, Error> {
        self.engine.begin(self.time_left()).map_err(|error| self.give_up(error.into()))
    }

    /// As [`Attempts::begin`], for a transaction that [reads first](Transaction::promise_reads_first).
    pub fn begin_reads_first(&self) -> Result<E::Transaction, Error> {
        let transaction = self.begin()?;
        transaction.promise_reads_first().map_err(|error| self.give_up(error.into()))?;
        Ok(transaction)
    }

    /// Commits if `outcome` is good. `None` asks for another attempt.
    pub async fn commit<T>(
        &mut self,
        transaction: E::Transaction,
        outcome: Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.check(outcome).await? else { return Ok(None) };
        let committed = transaction.commit().await;
        if let Err(error) = committed
            && error.may_have_committed()
        {
            self.unknown = Some(error);
            if self.on_unknown == OnUnknown::Report {
                return Err(Error::OutcomeUnknown(error));
            }
        }
        self.check(committed.map(|()| value).map_err(Error::Engine)).await
    }

    /// As [`Attempts::commit`], for an attempt that only reads.
    pub async fn check<T>(&mut self, outcome: Result<T, Error>) -> Result<Option<T>, Error> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(Error::Engine(error))
                if error.is_transient() && self.retries_left > 0 && !self.time_left().is_zero() =>
            {
                self.retries_left -= 1;
                self.cause = Some(error).filter(|it| *it != EngineError::TIMED_OUT).or(self.cause);
                let wait = error.longest_pause().map_or(self.backoff, |most| self.pause.min(most));
                self.engine.back_off(wait.min(self.time_left())).await;
                self.pause = self.pause.saturating_mul(2);
                self.backoff = (self.backoff * 2).min(self.options.longest_backoff);
                Ok(None)
            }
            Err(error) => Err(self.give_up(error)),
        }
    }

    /// The error of the last commit that may have been applied, if there was one.
    pub fn unknown(&self) -> Option<EngineError> {
        self.unknown
    }

    fn give_up(&self, error: Error) -> Error {
        match (self.unknown, error, self.cause) {
            (Some(unknown), ..) => Error::OutcomeUnknown(unknown),
            // The last attempt only had what time the others left it.
            (_, Error::Engine(EngineError::TIMED_OUT), Some(cause)) => cause.into(),
            (_, error, _) => error,
        }
    }

    fn time_left(&self) -> Duration {
        self.options.timeout.saturating_sub(self.started.elapsed())
    }
}

/// Runs `$body`, which reads first, in `$transaction` until an attempt commits. A macro, because a
/// future that borrows from an async closure's argument cannot be required to be `Send`.
macro_rules! transact {
    ($attempts:expr, |$transaction:ident| $body:expr) => {
        async {
            let attempts = &mut $attempts;
            loop {
                let transaction = attempts.begin_reads_first()?;
                let $transaction = &transaction;
                let outcome: Result<_, $crate::Error> = async { $body }.await;
                if let Some(value) = attempts.commit(transaction, outcome).await? {
                    break Ok::<_, $crate::Error>(value);
                }
            }
        }
        .await
    };
}
pub(crate) use transact;
