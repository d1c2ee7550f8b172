//! The layer under injected faults, on the in-memory engine.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use lockstep_chunks::limits::SWAP_BYTES;
use lockstep_chunks::{
    Database, Engine, EngineError, Error, Faulty, Memory, Mode, OnUnknown, Options,
};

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
        database.sweep(b"a"..b"z", Duration::ZERO).await?;
        database.get(b"k").await
    });
    assert_eq!(runtime.block_on(task).unwrap(), Ok(Some(b"v".to_vec())));
}

#[tokio::test]
async fn a_write_that_timed_out_never_replaces_a_later_one() {
    let options = Options { group_bytes: 300, ..Options::default() };
    let database = Database::with_options(Memory::new(), options);
    let long = [1; 400];
    for late in [
        Some((&long[..1], Mode::Atomic)),
        Some((&long[..1], Mode::Swap)),
        Some((&long, Mode::Swap)),
        None,
    ] {
        database.set(b"k", b"first", Mode::Atomic).await.unwrap();
        database.engine().delay_next_commit();
        let _ = match late {
            Some((value, mode)) => database.set(b"k", value, mode).await,
            None => database.delete(b"k").await,
        };
        database.set(b"k", b"later", Mode::Atomic).await.unwrap();
        assert_eq!(database.engine().deliver(), [Err(EngineError::CONFLICT)], "{late:?}");
        assert_eq!(database.get(b"k").await.unwrap().unwrap(), b"later");
    }
}

/// Notes its pauses, and takes none.
#[derive(Default)]
struct Impatient(Memory, Mutex<Vec<Duration>>);

impl Engine for Impatient {
    type Transaction = <Memory as Engine>::Transaction;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        self.0.begin(timeout)
    }

    async fn back_off(&self, at_most: Duration) {
        self.1.lock().unwrap().push(at_most);
    }
}

#[tokio::test]
async fn a_cluster_in_trouble_gets_the_pauses_of_its_own_client_and_is_named_as_the_cause() {
    for (code, [first, last]) in
        [(1020, [2, 250]), (1038, [10, 1000]), (1042, [10, 30_000]), (1078, [10, 30_000])]
    {
        let options = Options { retries: 15, timeout: Duration::MAX, ..Options::default() };
        let database = Database::with_options(Impatient::default(), options);
        let mut attempts = database.attempts(OnUnknown::Report);
        for _ in 0..15 {
            assert_eq!(attempts.check::<()>(Err(EngineError(code).into())).await, Ok(None));
        }
        let outcome = attempts.check::<()>(Err(EngineError::TIMED_OUT.into())).await;
        assert_eq!(outcome, Err(EngineError(code).into()));
        let pauses = database.engine().1.lock().unwrap();
        assert_eq!([pauses[0], pauses[14]], [first, last].map(Duration::from_millis), "{code}");
    }
}

#[tokio::test]
async fn a_swap_that_could_not_be_read_is_refused_and_leaves_nothing() {
    let database = Database::new(Memory::new());
    let refusal = Error::TooLarge { value_size: SWAP_BYTES + 1, max_size: SWAP_BYTES };
    assert_eq!(database.set(b"k", &vec![0; SWAP_BYTES + 1], Mode::Swap).await, Err(refusal));

    // `Faulty` yields before each read, and meanwhile the clock moves on.
    let (memory, value) = (Memory::new(), vec![7; 40_000_000]);
    let slow = Database::new(Faulty::new(memory.clone(), 1, 0.0));
    slow.set(b"k", b"old", Mode::Atomic).await.unwrap();
    let before = memory.rows();
    let mut write = std::pin::pin!(slow.set(b"k", &value, Mode::Swap));
    let outcome = std::future::poll_fn(|context| {
        memory.advance(Duration::from_millis(70));
        write.as_mut().poll(context)
    });
    assert_eq!(outcome.await, Err(Error::Unreadable(value.len())));
    assert_eq!(memory.rows(), before);
}
