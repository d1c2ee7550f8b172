//! The layer under injected faults, on the in-memory engine.

use std::sync::Mutex;

use futures_util::future::join_all;
use lockstep_chunks::{Database, EngineError, Error, Faulty, Memory, Mode, Options};

/// Four writers and a reader on one key. Returns what happened, in order.
async fn race(seed: u64) -> Vec<String> {
    let options = Options { group_bytes: 300, ..Options::default() };
    let database = Database::with_options(Faulty::new(Memory::new(), seed, 0.2), options);
    let log = Mutex::new(Vec::new());
    let client = async |id: u8| {
        for round in 0..10 {
            let value = vec![id * 10 + round; usize::from(id + round + 1)];
            let mode = if round % 3 == 0 { Mode::Atomic } else { Mode::Swap };
            let written = database.set_with_chunk_size(b"k", &value, 2, mode).await;
            assert!(
                matches!(written, Ok(()) | Err(Error::OutcomeUnknown(_) | Error::Displaced(_))),
                "{written:?}"
            );
            if let Some(read) = database.get(b"k").await.unwrap() {
                assert_eq!(
                    read,
                    vec![read[0]; usize::from(read[0] / 10 + read[0] % 10 + 1)],
                    "seed {seed}"
                );
            }
            log.lock().unwrap().push(format!("{id} {written:?}"));
        }
    };
    join_all((0..4).map(client)).await;
    assert!(database.engine().injected() > 0);
    log.into_inner().unwrap()
}

#[tokio::test]
async fn racing_writers_never_leave_a_torn_value() {
    for seed in 0..200 {
        race(seed).await;
    }
}

#[tokio::test]
async fn the_seed_decides_the_schedule() {
    assert_eq!(race(1).await, race(1).await);
    assert_ne!(race(1).await, race(2).await);
}

#[tokio::test]
async fn retries_are_bounded() {
    let options = Options { retries: 3, ..Options::default() };
    let database = Database::with_options(Faulty::new(Memory::new(), 0, 10.0), options);
    assert_eq!(database.get(b"k").await, Err(EngineError::TOO_OLD.into()));
    assert_eq!(database.engine().injected(), 4);
}

#[test]
fn calls_can_be_spawned() {
    let database = Database::new(Memory::new());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(async move {
        database.set(b"k", b"v", Mode::Swap).await?;
        database.sweep(b"a"..b"z", std::time::Duration::ZERO).await?;
        database.get(b"k").await
    });
    assert_eq!(runtime.block_on(task).unwrap(), Ok(Some(b"v".to_vec())));
}
