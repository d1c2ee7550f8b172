//! Visits every state that some schedule of a few writers can reach, and judges each.
//!
//! A crash needs no step of its own: it is a schedule that never runs that writer again, and every
//! such schedule is the start of one that is explored.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use lockstep_chunks::{Database, Engine, Error, Memory, Transaction};
use lockstep_model::chunks::{self as model, Rows};

use super::gated::{Gated, Id, Step, Waiting};
use super::{KEY, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Corrupted,
    /// The key reads as something that the committing writer did not write.
    Mixed,
    AppliedTwice,
    /// A writer reported success, and its value was never visible.
    Lost,
    /// A writer reported a plain failure, and its value was visible.
    AppliedDespiteFailure,
    /// A writer failed although no commit's result was lost.
    NeedlessFailure,
    /// Rows outlived a later write, or a sweep.
    Garbage,
}

pub struct Scenario<'a> {
    pub writers: &'a [Writer],
    pub initial: Rows,
    /// How many commits may have an unknown result.
    pub unknown_commits: u8,
    /// Whether others may run between a transaction's reads and its commit. Serializable
    /// transactions behave as if they did not, so this tests that the right reads conflict.
    pub split_transactions: bool,
}

#[derive(Default)]
pub struct Findings {
    pub states: usize,
    /// One schedule for each kind of fault.
    pub faults: BTreeMap<Fault, Vec<(Id, Step)>>,
}

pub fn explore(scenario: &Scenario<'_>) -> Findings {
    let (mut seen, mut swept) = (HashSet::new(), HashSet::new());
    let mut faults = BTreeMap::new();
    let mut schedules = vec![Vec::new()];
    // Futures cannot be copied, so each branch is reached by running its schedule from the start.
    while let Some(mut schedule) = schedules.pop() {
        let mut run = Run::new(scenario);
        let mut verdict = schedule.iter().try_for_each(|&(id, step)| run.take(id, step));
        while verdict.is_ok() && seen.insert(run.fingerprint()) {
            if swept.insert(run.rows.clone()) && !sweeps_clean(&run.rows) {
                faults.entry(Fault::Garbage).or_insert_with(|| schedule.clone());
            }
            let mut choices = run.choices();
            let Some((id, step)) = choices.pop() else { break };
            schedules.extend(choices.into_iter().map(|choice| [&schedule[..], &[choice]].concat()));
            schedule.push((id, step));
            verdict = run.take(id, step);
        }
        if let Err(fault) = verdict {
            faults.entry(fault).or_insert(schedule);
        }
    }
    Findings { states: seen.len(), faults }
}

fn load(rows: &Rows) -> Memory {
    let memory = Memory::new();
    let transaction = memory.begin(Duration::MAX).unwrap();
    rows.iter().for_each(|(key, value)| transaction.set(key, value));
    transaction.commit().now_or_never().unwrap().unwrap();
    memory
}

fn dump(memory: &Memory) -> Rows {
    memory.rows().into_iter().map(|row| (row.key.into(), row.value.into())).collect()
}

/// The rows of the visible value, and no others.
fn without_garbage(rows: &Rows) -> Rows {
    let value = model::get(rows, KEY).unwrap();
    value
        .map(|value| model::rows_of(KEY, &value, 1, model::active_generation(rows, KEY).unwrap()))
        .unwrap_or_default()
}

/// If every writer crashed now, would sweeps remove all that they left, and nothing else?
fn sweeps_clean(rows: &Rows) -> bool {
    let database = Database::new(load(rows));
    for _ in 0..2 {
        database.sweep(b"a"..b"z", Duration::ZERO).now_or_never().unwrap().unwrap();
    }
    dump(database.engine()) == without_garbage(rows)
}

#[derive(Clone, Default, Hash)]
struct Progress {
    /// Its commit changed what readers see.
    applied: bool,
    /// What it writes was visible at some moment since it started.
    visible: bool,
    started: bool,
    failed: bool,
}

struct Run<'a> {
    scenario: &'a Scenario<'a>,
    engine: Gated,
    calls: Vec<Option<LocalBoxFuture<'static, Result<(), Error>>>>,
    progress: Vec<Progress>,
    rows: Rows,
    visible: Option<Vec<u8>>,
    unknown_commits: u8,
    /// The transaction that must commit before anything else runs.
    unsplit: Option<Id>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario<'a>) -> Self {
        let engine = Gated { memory: load(&scenario.initial), gates: Arc::default(), writer: 0 };
        let call = |(writer, kind): (usize, &Writer)| {
            Some(kind.run(Gated { writer, ..engine.clone() }).boxed_local())
        };
        let mut run = Self {
            calls: scenario.writers.iter().enumerate().map(call).collect(),
            progress: vec![Progress::default(); scenario.writers.len()],
            rows: scenario.initial.clone(),
            visible: model::get(&scenario.initial, KEY).unwrap(),
            unknown_commits: 0,
            unsplit: None,
            scenario,
            engine,
        };
        (0..run.calls.len()).for_each(|writer| assert!(run.resume(writer).is_none()));
        run
    }

    /// Runs a writer until all its transactions wait, and returns its result if it has ended.
    fn resume(&mut self, writer: usize) -> Option<Result<(), Error>> {
        let woken = Arc::new(Woken(true.into()));
        let waker = Waker::from(woken.clone());
        while woken.0.swap(false, Relaxed) {
            if let Poll::Ready(result) =
                self.calls[writer].as_mut()?.poll_unpin(&mut Context::from_waker(&waker))
            {
                self.calls[writer] = None;
                self.engine.gates().forget(writer);
                return Some(result);
            }
        }
        None
    }

    fn choices(&self) -> Vec<(Id, Step)> {
        let commits = [Step::Commit, Step::LoseTheReply, Step::LoseTheCommit, Step::TimeOut];
        let commits =
            &commits[..if self.unknown_commits < self.scenario.unknown_commits { 4 } else { 1 }];
        let mut choices = Vec::new();
        for (&id, waiting) in self
            .engine
            .gates()
            .waiting
            .iter()
            .filter(|(id, _)| self.unsplit.is_none_or(|only| only == **id))
        {
            let steps = match waiting {
                Waiting::ToRead(_) => &[Step::Read][..],
                Waiting::ToCommit(_) => commits,
                Waiting::InFlight(_) => &[Step::Arrive],
            };
            choices.extend(steps.iter().map(|&step| (id, step)));
        }
        choices
    }

    fn take(&mut self, id: Id, step: Step) -> Result<(), Fault> {
        self.unknown_commits +=
            u8::from(matches!(step, Step::LoseTheReply | Step::LoseTheCommit | Step::TimeOut));
        let waiting = self.engine.gates().waiting.remove(&id).unwrap();
        match waiting {
            Waiting::ToRead(gate) | Waiting::ToCommit(gate) => gate.send(step).unwrap(),
            Waiting::InFlight(late) => _ = self.engine.gates().commit(id, late),
        }
        let result = self.resume(id.writer);

        let mut gates = self.engine.gates();
        gates.waiting.retain(|_, waiting| !matches!(waiting, Waiting::ToRead(gate) | Waiting::ToCommit(gate) if gate.is_closed()));
        let commits_next = matches!(gates.waiting.get(&id), Some(Waiting::ToCommit(_)));
        drop(gates);
        self.unsplit = (commits_next && !self.scenario.split_transactions).then_some(id);
        self.progress[id.writer].started = true;
        if step != Step::Read {
            self.judge_commit(id.writer)?;
        }
        for (progress, writer) in self.progress.iter_mut().zip(self.scenario.writers) {
            progress.visible |= progress.applied
                || progress.started && writer.intends(&self.visible) == self.visible;
        }
        self.judge_result(id.writer, result)
    }

    fn judge_commit(&mut self, writer: usize) -> Result<(), Fault> {
        self.rows = dump(&self.engine.memory);
        let visible = model::get(&self.rows, KEY).map_err(|_| Fault::Corrupted)?;
        if visible == self.visible {
            return Ok(());
        }
        if visible != self.scenario.writers[writer].intends(&self.visible) {
            return Err(Fault::Mixed);
        }
        if std::mem::replace(&mut self.progress[writer].applied, true) {
            return Err(Fault::AppliedTwice);
        }
        self.visible = visible;
        if self.scenario.writers[writer].cleans_up() && self.rows != without_garbage(&self.rows) {
            Err(Fault::Garbage)
        } else {
            Ok(())
        }
    }

    fn judge_result(
        &mut self,
        writer: usize,
        result: Option<Result<(), Error>>,
    ) -> Result<(), Fault> {
        let progress = &mut self.progress[writer];
        match result {
            Some(Ok(())) if !progress.visible => return Err(Fault::Lost),
            Some(Err(Error::Displaced(_))) => progress.failed = true,
            Some(Err(_)) if self.unknown_commits == 0 => return Err(Fault::NeedlessFailure),
            None | Some(Ok(()) | Err(Error::OutcomeUnknown(_))) => {}
            Some(Err(_)) => progress.failed = true,
        }
        if progress.failed && progress.applied { Err(Fault::AppliedDespiteFailure) } else { Ok(()) }
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.rows, &self.progress, self.unknown_commits, self.unsplit).hash(&mut hasher);
        self.engine.gates().fingerprint(&mut hasher);
        hasher.finish()
    }
}
