//! An engine whose transactions stop before their first read and before their commit, until the explorer lets one go on.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use lockstep_chunks::{Engine, EngineError, Isolation, Memory, Page, Transaction};
use tokio::sync::{OnceCell, oneshot};

type Inner = <Memory as Engine>::Transaction;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub writer: usize,
    pub transaction: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Read,
    Commit,
    /// The commit is applied, unless it conflicts, and the writer is not told.
    LoseTheReply,
    /// The commit never arrives, and the writer is not told.
    LoseTheCommit,
    /// The writer stops waiting, and the commit stays on its way.
    TimeOut,
    /// A commit that timed out arrives.
    Arrive,
}

pub enum Waiting {
    ToRead(oneshot::Sender<Step>),
    ToCommit(oneshot::Sender<Step>),
    InFlight(Commit),
}

/// A range that is cleared, or the one key in it that is set.
type Mutation = (Range<Vec<u8>>, Option<Vec<u8>>);

pub struct Commit(Inner, Vec<Mutation>);

#[derive(Default)]
struct Reads {
    ranges: Vec<Range<Vec<u8>>>,
    /// A commit has written there since. Each commit checks this against the engine's verdict.
    are_stale: bool,
}

#[derive(Default)]
pub struct Gates {
    pub waiting: BTreeMap<Id, Waiting>,
    reads: BTreeMap<Id, Reads>,
    /// All that each transaction has been told. A writer is deterministic, so this stands for its
    /// state. The layer keeps nothing from one that conflicts, so its retry takes its number, and
    /// from any other that writes it keeps only what it wrote, and the result.
    told: BTreeMap<Id, DefaultHasher>,
    latest: [u32; 3],
}

impl Gates {
    pub fn commit(&mut self, id: Id, Commit(inner, writes): Commit) -> Result<(), EngineError> {
        let result = inner.commit().now_or_never().unwrap();
        let reads = self.reads.remove(&id).unwrap_or_default();
        assert_eq!(result, if reads.are_stale { Err(EngineError::CONFLICT) } else { Ok(()) });
        for reads in self.reads.values_mut().filter(|_| result.is_ok()) {
            reads.are_stale |= reads.ranges.iter().any(|read| {
                writes
                    .iter()
                    .any(|(write, _)| (&read.start).max(&write.start) < (&read.end).min(&write.end))
            });
        }
        result
    }

    /// A writer that has ended has no state.
    pub fn forget(&mut self, writer: usize) {
        self.told.retain(|id, _| id.writer != writer);
    }

    pub fn fingerprint(&self, into: &mut impl Hasher) {
        self.told.iter().for_each(|(id, told)| (id, told.finish()).hash(into));
        for (id, waiting) in &self.waiting {
            let is_stale = self.reads.get(id).is_some_and(|reads| reads.are_stale);
            (id, std::mem::discriminant(waiting), is_stale).hash(into);
            if let Waiting::InFlight(Commit(_, writes)) = waiting {
                (writes, self.reads.get(id).map(|reads| &reads.ranges)).hash(into);
            }
        }
    }
}

#[derive(Clone)]
pub struct Gated {
    pub memory: Memory,
    pub gates: Arc<Mutex<Gates>>,
    pub writer: usize,
}

impl Gated {
    pub fn gates(&self) -> MutexGuard<'_, Gates> {
        self.gates.lock().unwrap()
    }
}

impl Engine for Gated {
    type Transaction = GatedTransaction;

    fn begin(&self, timeout: Duration) -> Result<GatedTransaction, EngineError> {
        let mut gates = self.gates();
        let mut ids = (0..).map(|transaction| Id { writer: self.writer, transaction });
        let id = ids.find(|id| !gates.told.contains_key(id)).unwrap();
        gates.told.insert(id, DefaultHasher::new());
        gates.latest[self.writer] = id.transaction;
        let gate = Gate { engine: self.clone(), id };
        Ok(GatedTransaction {
            inner: self.memory.begin(timeout)?,
            gate,
            started: OnceCell::new(),
            writes: Mutex::default(),
        })
    }

    async fn back_off(&self, _: Duration) {}

    fn unique_token(&self) -> u128 {
        (self.writer as u128) << 32 | u128::from(self.gates().latest[self.writer])
    }
}

struct Gate {
    engine: Gated,
    id: Id,
}

impl Gate {
    async fn wait(&self, waiting: fn(oneshot::Sender<Step>) -> Waiting) -> Step {
        let (sender, step) = oneshot::channel();
        self.engine.gates().waiting.insert(self.id, waiting(sender));
        step.await.unwrap()
    }

    fn tell<T: Hash>(&self, result: T) -> T {
        result.hash(self.engine.gates().told.get_mut(&self.id).unwrap());
        result
    }
}

pub struct GatedTransaction {
    inner: Inner,
    gate: Gate,
    started: OnceCell<()>,
    writes: Mutex<Vec<Mutation>>,
}

impl GatedTransaction {
    async fn start(&self) {
        let first_read = async || {
            self.gate.wait(Waiting::ToRead).await;
            self.gate.engine.gates().reads.insert(self.gate.id, Reads::default());
        };
        self.started.get_or_init(first_read).await;
    }

    fn note_read(&self, range: Range<Vec<u8>>, isolation: Isolation) {
        if isolation == Isolation::Serializable {
            self.gate.engine.gates().reads.get_mut(&self.gate.id).unwrap().ranges.push(range);
        }
    }
}

fn only(key: &[u8]) -> Range<Vec<u8>> {
    key.to_vec()..[key, b"\0"].concat()
}

impl Transaction for GatedTransaction {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        self.start().await;
        self.note_read(only(key), isolation);
        self.gate.tell(self.inner.get(key, isolation).await)
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        self.start().await;
        let page = self.gate.tell(self.inner.page(range.clone(), limit, isolation).await)?;
        self.note_read(
            range.start.to_vec()..page.next_key().unwrap_or(range.end.to_vec()),
            isolation,
        );
        Ok(page)
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        self.start().await;
        self.inner.read_version().await
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.writes.lock().unwrap().push((only(key), Some(value.to_vec())));
        self.inner.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.writes.lock().unwrap().push((range.start.to_vec()..range.end.to_vec(), None));
        self.inner.clear(range);
    }

    async fn commit(self) -> Result<(), EngineError> {
        let Self { inner, gate, writes, .. } = self;
        let writes = writes.into_inner().unwrap();
        if writes.is_empty() {
            return Ok(());
        }
        let step = gate.wait(Waiting::ToCommit).await;
        let (mut gates, mut told) = (gate.engine.gates(), DefaultHasher::new());
        writes.hash(&mut told);
        let commit = Commit(inner, writes);
        let result = match step {
            Step::TimeOut => {
                gates.waiting.insert(gate.id, Waiting::InFlight(commit));
                Err(EngineError::TIMED_OUT)
            }
            Step::LoseTheCommit => Err(EngineError::UNKNOWN_RESULT),
            Step::LoseTheReply => {
                _ = gates.commit(gate.id, commit);
                Err(EngineError::UNKNOWN_RESULT)
            }
            _ => gates.commit(gate.id, commit),
        };
        if result == Err(EngineError::CONFLICT) {
            gates.told.remove(&gate.id);
        } else {
            result.hash(&mut told);
            gates.told.insert(gate.id, told);
        }
        result
    }
}
