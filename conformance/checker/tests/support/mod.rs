//! A small key-value model, for this checker and for porcupine-rs, and a simulated store.
#![allow(dead_code)]

use std::sync::Arc;

use fastrand::Rng;
use lockstep_checker::{Effect, Model, Operation, Reply};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Null,
    Bool(bool),
    Int(u64),
    Text(Arc<[u8]>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Get,
    Set(Value),
    Add(Value),
    Cas(Value, Value),
    Increment(u64),
    Delete,
}

pub type Op = Operation<(u8, Command), Value>;

pub fn step(state: &Value, command: &Command) -> (Value, Option<Value>) {
    let write = |value: &Value| (Value::Bool(true), Some(value.clone()));
    match (command, state) {
        (Command::Get, _) => (state.clone(), None),
        (Command::Set(value), _) | (Command::Add(value), Value::Null) => write(value),
        (Command::Cas(old, new), _) if old == state => write(new),
        (Command::Delete, _) => write(&Value::Null),
        (Command::Add(_) | Command::Cas(..), _) | (_, Value::Null) => (Value::Bool(false), None),
        (Command::Increment(by), Value::Int(n)) => (Value::Int(n + by), Some(Value::Int(n + by))),
        (Command::Increment(by), _) => (Value::Int(*by), Some(Value::Int(*by))),
    }
}

pub struct Store {
    pub declares_effects: bool,
}

pub const STORE: Store = Store { declares_effects: true };

impl Model for Store {
    type Key = u8;
    type State = Value;
    type Input = (u8, Command);
    type Output = Value;

    fn key(&self, input: &Self::Input) -> u8 {
        input.0
    }

    fn initial(&self, _: &u8) -> Value {
        Value::Null
    }

    fn step(&self, state: &Value, input: &Self::Input) -> (Value, Option<Value>) {
        step(state, &input.1)
    }

    fn effect(&self, input: &Self::Input, output: Option<&Value>) -> Effect<Value> {
        match (&input.1, output) {
            _ if !self.declares_effects => Effect::Depends,
            (Command::Get, _) | (_, Some(Value::Bool(false))) => Effect::Reads,
            (Command::Set(new) | Command::Add(new) | Command::Cas(_, new), _) => {
                Effect::Writes(new.clone())
            }
            (Command::Delete, _) => Effect::Writes(Value::Null),
            (Command::Increment(_), Some(sum)) => Effect::Writes(sum.clone()),
            (Command::Increment(_), None) => Effect::Depends,
        }
    }
}

#[derive(Clone)]
pub struct Porcupine;

impl porcupine_rs::Model for Porcupine {
    type State = Value;
    type Op = (u8, Command, Option<Value>);
    type Metadata = ();

    fn partition_operations(
        history: &[porcupine_rs::Operation<Self>],
    ) -> Vec<Vec<porcupine_rs::Operation<Self>>> {
        let mut keys =
            vec![Vec::new(); history.iter().map(|o| o.op.0 + 1).max().unwrap_or(0).into()];
        history.iter().for_each(|o| keys[usize::from(o.op.0)].push(o.clone()));
        keys
    }

    fn init() -> Value {
        Value::Null
    }

    fn step(state: &Value, (_, command, seen): &Self::Op) -> (bool, Value) {
        let (output, next) = step(state, command);
        (seen.as_ref().is_none_or(|seen| *seen == output), next.unwrap_or_else(|| state.clone()))
    }
}

/// Porcupine has no order within a connection: compare only on histories that do not pipeline.
pub fn for_porcupine(history: &[Op]) -> Vec<porcupine_rs::Operation<Porcupine>> {
    let convert = |op: &Op| porcupine_rs::Operation {
        client_id: None,
        call_time: op.called as i64,
        return_time: op.reply.as_ref().map_or(i64::MAX, |reply| reply.returned as i64),
        op: (op.input.0, op.input.1.clone(), op.reply.as_ref().map(|reply| reply.output.clone())),
        metadata: None,
    };
    history.iter().map(convert).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub operations: usize,
    pub connections: usize,
    /// Requests sent at once on a connection.
    pub pipeline: usize,
    pub keys: u8,
    /// Written values are drawn from this many.
    pub values: u64,
    /// The length of written strings. With 0, integers are written.
    pub value_bytes: usize,
    /// One reply in this many is lost.
    pub lose_one_in: usize,
    /// From this operation on, the first that can tell the difference runs on an earlier state.
    pub stale_at: Option<usize>,
}

pub const WORKLOAD: Workload = Workload {
    operations: 2000,
    connections: 8,
    pipeline: 1,
    keys: 1,
    values: 1 << 40,
    value_bytes: 0,
    lose_one_in: usize::MAX,
    stale_at: None,
};

impl Workload {
    /// Linearizable unless `stale_at` is set. Even then it may be, by luck.
    pub fn run(mut self, seed: u64) -> Vec<Op> {
        let rng = &mut Rng::with_seed(seed);
        let mut versions = vec![vec![Value::Null]; self.keys.into()];
        // Each connection's batch, and how much of it the store has run.
        let mut batches = vec![(0..0, 0); self.connections];
        let mut history: Vec<Op> = Vec::new();
        let mut now = 0;
        while history.len() < self.operations || batches.iter().any(|(ops, _)| !ops.is_empty()) {
            now += 1;
            let connection = rng.usize(..self.connections);
            let (batch, ran) = &mut batches[connection];
            if batch.start == batch.end {
                let size = rng.usize(1..=self.pipeline).min(self.operations - history.len());
                (*batch, *ran) = (history.len()..history.len() + size, history.len());
                history.extend((0..size).map(|_| {
                    let key = rng.u8(..self.keys);
                    let input = (key, self.command(rng, &versions[usize::from(key)]));
                    Operation { input, called: now, reply: None, connection: Some(connection) }
                }));
            } else if *ran < batch.end {
                let end = rng.usize(*ran + 1..=batch.end);
                while *ran < end {
                    self.execute(rng, *ran, &mut history[*ran], &mut versions);
                    *ran += 1;
                }
            } else {
                let replies = history[batch.clone()].iter_mut().filter_map(|op| op.reply.as_mut());
                replies.for_each(|reply| reply.returned = now);
                *batch = 0..0;
            }
        }
        history
    }

    fn execute(&mut self, rng: &mut Rng, index: usize, op: &mut Op, versions: &mut [Vec<Value>]) {
        let versions = &mut versions[usize::from(op.input.0)];
        let mut result = step(versions.last().unwrap(), &op.input.1);
        if self.stale_at.is_some_and(|at| index >= at) {
            let age = rng.usize(1..=3).min(versions.len() - 1);
            let stale = step(&versions[versions.len() - 1 - age], &op.input.1);
            if stale.0 != result.0 {
                (result, self.stale_at) = (stale, None);
            }
        }
        let is_lost = rng.usize(..self.lose_one_in) == 0;
        if !is_lost || rng.bool() {
            versions.extend(result.1);
        }
        op.reply = (!is_lost).then_some(Reply { output: result.0, returned: 0 });
    }

    fn command(&self, rng: &mut Rng, versions: &[Value]) -> Command {
        let number = rng.u64(..self.values);
        let value = match self.value_bytes {
            0 => Value::Int(number),
            length => Value::Text(number.to_le_bytes().into_iter().cycle().take(length).collect()),
        };
        match rng.u8(..20) {
            0..7 => Command::Get,
            7..11 => Command::Set(value),
            11..15 => Command::Cas(versions.last().unwrap().clone(), value),
            15..17 => Command::Increment(1 + number % 1000),
            17..19 => Command::Add(value),
            _ => Command::Delete,
        }
    }
}
