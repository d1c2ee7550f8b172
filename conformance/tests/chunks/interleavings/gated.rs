//! An engine whose transactions stop before their first read and before their commit, until the explorer lets one go on.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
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
    InFlight(Inner),
}

#[derive(Default)]
pub struct Gates {
    pub waiting: BTreeMap<Id, Waiting>,
    /// For each open transaction, the commits since its first read, which decide whether it conflicts.
    pub overtaken_by: BTreeMap<Id, BTreeSet<Id>>,
    /// All that each transaction has been told. A writer is deterministic, so this stands for its
    /// state. One that conflicts is forgotten, and its retry takes its number: the layer keeps nothing from it.
    told: BTreeMap<Id, DefaultHasher>,
    latest: [u32; 3],
}

impl Gates {
    pub fn committed(&mut self, id: Id) {
        self.overtaken_by.values_mut().for_each(|commits| _ = commits.insert(id));
    }

    /// A writer that has ended has no state.
    pub fn forget(&mut self, writer: usize) {
        self.told.retain(|id, _| id.writer != writer);
    }

    pub fn fingerprint(&self, into: &mut impl Hasher) {
        self.told.iter().for_each(|(id, told)| (id, told.finish()).hash(into));
        for (id, waiting) in &self.waiting {
            (id, std::mem::discriminant(waiting), self.overtaken_by.get(id)).hash(into);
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
            writes: false.into(),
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
    writes: AtomicBool,
}

impl GatedTransaction {
    async fn start(&self) {
        let first_read = async || {
            self.gate.wait(Waiting::ToRead).await;
            self.gate.engine.gates().overtaken_by.insert(self.gate.id, BTreeSet::new());
        };
        self.started.get_or_init(first_read).await;
    }
}

impl Transaction for GatedTransaction {
    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        self.start().await;
        self.gate.tell(self.inner.get(key, isolation).await)
    }

    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        self.start().await;
        self.gate.tell(self.inner.page(range, limit, isolation).await)
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        self.start().await;
        self.inner.read_version().await
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.writes.store(true, Relaxed);
        self.inner.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.writes.store(true, Relaxed);
        self.inner.clear(range);
    }

    async fn commit(self) -> Result<(), EngineError> {
        let Self { inner, gate, writes, .. } = self;
        if !writes.into_inner() {
            return Ok(());
        }
        let step = gate.wait(Waiting::ToCommit).await;
        let result = match step {
            Step::TimeOut => {
                gate.engine.gates().waiting.insert(gate.id, Waiting::InFlight(inner));
                return gate.tell(Err(EngineError::TIMED_OUT));
            }
            Step::LoseTheCommit => Err(EngineError::UNKNOWN_RESULT),
            _ => inner.commit().await,
        };
        if result.is_ok() {
            gate.engine.gates().committed(gate.id);
        }
        if step == Step::Commit && result == Err(EngineError::CONFLICT) {
            let mut gates = gate.engine.gates();
            gates.told.remove(&gate.id);
            gates.overtaken_by.remove(&gate.id);
            return result;
        }
        gate.tell(if step == Step::Commit { result } else { Err(EngineError::UNKNOWN_RESULT) })
    }
}
