//! Lockstep's own chunk layer as a [`Library`].

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use lockstep_chunks::limits::VALUE_BYTES;
use lockstep_chunks::{
    Database, Engine, Error, Faulty, Isolation, Memory, Mode, OnUnknown, Transaction, read_range,
};
use lockstep_suite::{Answer, Call, Library, LibraryClient, Via};

/// The layer on an engine.
#[derive(Clone, Debug)]
pub struct Layer<E>(pub Database<E>);

impl Layer<Faulty<Memory>> {
    /// On an empty in-memory engine, where `seed` decides how concurrent calls interleave.
    pub fn in_memory(seed: u64) -> Self {
        Self(Database::new(Faulty::new(Memory::new(), seed, 0.0)))
    }
}

impl<E: Engine + Clone + 'static> Library for Layer<E> {
    fn open(&self) -> Result<Box<dyn LibraryClient>> {
        Ok(Box::new(self.clone()))
    }
}

impl<E: Engine> LibraryClient for Layer<E> {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>> {
        self.answer(call).map(Ok).boxed_local()
    }
}

fn refusal(error: Error) -> Answer {
    match error {
        Error::TooLarge { value_size, max_size } => Answer::TooLarge { value_size, max_size },
        Error::InvalidArgument(cause) => Answer::Invalid(cause.to_string()),
        Error::Corrupted(cause) => Answer::Corrupted(cause.to_string()),
        Error::OutcomeUnknown(cause) => Answer::Unknown(cause.to_string()),
        other => Answer::Error(other.to_string()),
    }
}

fn found(value: Option<Vec<u8>>) -> Answer {
    value.map_or(Answer::Missing, Answer::Value)
}

impl<E: Engine> Layer<E> {
    /// Makes one call.
    pub async fn answer(&self, call: &Call) -> Answer {
        let done = |()| Answer::Ok;
        let answer = match call {
            Call::Set { key, value, chunk_size, via } => {
                // The layer's types have no negative size.
                let chunk_size = usize::try_from(*chunk_size).unwrap_or(0);
                let in_transaction =
                    async |transaction: &E::Transaction| match lockstep_chunks::set(
                        transaction,
                        key,
                        value,
                        chunk_size,
                    )
                    .await
                    {
                        Err(error @ Error::Engine(_)) => Err(error),
                        outcome => Ok(outcome.map_or_else(refusal, done)),
                    };
                let mode = if *via == Via::Swap { Mode::Swap } else { Mode::Atomic };
                match via {
                    Via::Transaction => self.transact(in_transaction).await,
                    _ => self.0.set_with_chunk_size(key, value, chunk_size, mode).await.map(done),
                }
            }
            Call::SetBoth { keys, value } => {
                self.transact(async |transaction| {
                    for key in keys {
                        lockstep_chunks::set(transaction, key, value, VALUE_BYTES).await?;
                    }
                    Ok(Answer::Ok)
                })
                .await
            }
            Call::Get { key, snapshot: true } => self.0.get(key).await.map(found),
            Call::Get { key, .. } => {
                self.transact(async |transaction| {
                    lockstep_chunks::get(transaction, key).await.map(found)
                })
                .await
            }
            Call::Delete { key } => self.0.delete(key).await.map(done),
            Call::Put { key, value } => self.write(|transaction| transaction.set(key, value)).await,
            Call::Clear { begin, end } => {
                self.write(|transaction| transaction.clear(begin..end)).await
            }
            Call::Rows { begin, end } => {
                self.transact(async |transaction| {
                    let rows = read_range(transaction, begin..end, Isolation::Snapshot).await?;
                    Ok(Answer::Rows(
                        rows.into_iter().map(|row| (row.key.into(), row.value.into())).collect(),
                    ))
                })
                .await
            }
        };
        answer.unwrap_or_else(refusal)
    }

    async fn write(&self, write: impl Fn(&E::Transaction)) -> Result<Answer, Error> {
        self.transact(async |transaction| {
            write(transaction);
            Ok(Answer::Ok)
        })
        .await
    }

    async fn transact(
        &self,
        body: impl AsyncFn(&E::Transaction) -> Result<Answer, Error>,
    ) -> Result<Answer, Error> {
        let mut attempts = self.0.attempts(OnUnknown::Report);
        loop {
            let transaction = attempts.begin()?;
            let outcome = body(&transaction).await;
            if let Some(answer) = attempts.commit(transaction, outcome).await? {
                return Ok(answer);
            }
        }
    }
}
