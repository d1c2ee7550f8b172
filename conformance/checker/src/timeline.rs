//! The operations of one key in the order of their calls, and the states that they lead to.

use std::cell::OnceCell;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{Budget, Effect, History, Model};

/// A position in [`Timeline::ops`].
pub(crate) type OpId = usize;

/// A state by name, so that the search neither copies nor compares states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateId {
    Initial,
    DeclaredBy(OpId),
    Computed(usize),
    /// Left by an ignored operation whose effect is not declared. Every reply fits it.
    Anything,
}

pub(crate) struct Op<State> {
    /// The position in the caller's history.
    pub index: usize,
    pub called: u64,
    /// `u64::MAX` without an answer.
    pub returned: u64,
    pub answered: bool,
    pub connection: Option<usize>,
    pub effect: Effect<State>,
}

impl<State> Op<State> {
    pub fn reads(&self) -> bool {
        matches!(self.effect, Effect::Reads)
    }

    /// Whether what it leaves can vary with what it finds, among the states that its reply fits.
    pub fn is_sensitive(&self) -> bool {
        !self.answered || matches!(self.effect, Effect::Depends)
    }
}

/// Finds the writes around a time without a pass over all of them.
#[derive(Default)]
struct Writes {
    /// Answered writes, each with the latest return among it and those before it.
    answered: Vec<(OpId, u64)>,
    unanswered: Vec<OpId>,
}

pub(crate) struct Timeline<'a, M: Model> {
    model: &'a M,
    history: &'a History<M>,
    pub ops: Vec<Op<M::State>>,
    initial: M::State,
    computed: IndexSet<M::State, RandomState>,
    writes: OnceCell<Writes>,
    pub budget: Budget,
    pub steps: u64,
}

impl<'a, M: Model> Timeline<'a, M> {
    pub fn new(
        model: &'a M,
        history: &'a History<M>,
        mut indices: Vec<usize>,
        initial: M::State,
        budget: Budget,
    ) -> Self {
        indices.sort_by_key(|&index| history[index].called);
        let describe = |index: usize| {
            let operation = &history[index];
            let reply = operation.reply.as_ref();
            let returned = reply.map_or(u64::MAX, |reply| reply.returned);
            assert!(operation.called <= returned, "operation {index} returned before its call");
            Op {
                index,
                called: operation.called,
                returned,
                answered: reply.is_some(),
                connection: operation.connection,
                effect: model.effect(&operation.input, reply.map(|reply| &reply.output)),
            }
        };
        let mut ops: Vec<_> = indices.into_iter().map(describe).collect();
        ops.retain(|op| op.answered || !op.reads());
        let (computed, writes) = Default::default();
        Self { model, history, ops, initial, computed, writes, budget, steps: 0 }
    }

    pub fn all(&self) -> Vec<OpId> {
        (0..self.ops.len()).collect()
    }

    pub fn steps_left(&self) -> u64 {
        self.budget.steps.saturating_sub(self.steps)
    }

    pub fn computed_states(&self) -> usize {
        self.computed.len()
    }

    /// `None` for [`StateId::Anything`].
    pub fn state(&self, id: StateId) -> Option<&M::State> {
        match id {
            StateId::Initial => Some(&self.initial),
            StateId::DeclaredBy(op) => match &self.ops[op].effect {
                Effect::Writes(state) => Some(state),
                Effect::Reads | Effect::Depends => None,
            },
            StateId::Computed(index) => Some(&self.computed[index]),
            StateId::Anything => None,
        }
    }

    /// What `write` leaves, as far as is known without running it.
    pub fn left_by(&self, write: OpId) -> StateId {
        match self.ops[write].effect {
            Effect::Writes(_) => StateId::DeclaredBy(write),
            Effect::Reads | Effect::Depends => StateId::Anything,
        }
    }

    pub fn step(&self, op: OpId, state: &M::State) -> (M::Output, Option<M::State>) {
        self.model.step(state, &self.history[self.ops[op].index].input)
    }

    /// The state after `op`, or `None` if its reply does not fit `from`.
    pub fn apply(&mut self, op: OpId, from: StateId) -> Option<StateId> {
        self.steps += 1;
        let Op { index, effect, answered, .. } = &self.ops[op];
        let Some(state) = self.state(from) else {
            return Some(if *answered { self.left_by(op) } else { from });
        };
        let (output, next) = self.step(op, state);
        if self.history[*index].reply.as_ref().is_some_and(|reply| reply.output != output) {
            return None;
        }
        debug_assert!(
            match (effect, next.as_ref().unwrap_or(state)) {
                (Effect::Reads, left) => left == state,
                (Effect::Writes(declared), left) => left == declared || !answered && left == state,
                (Effect::Depends, _) => true,
            },
            "the model's effect and step disagree on operation {index}"
        );
        Some(match effect {
            Effect::Reads => from,
            Effect::Writes(_) if *answered => StateId::DeclaredBy(op),
            _ => next.map_or(from, |next| StateId::Computed(self.computed.insert_full(next).0)),
        })
    }

    pub fn fits(&mut self, op: OpId, state: StateId) -> bool {
        self.apply(op, state).is_some()
    }

    /// Whether `first` must take effect before `second`.
    pub fn precedes(&self, first: OpId, second: OpId) -> bool {
        let (a, b) = (&self.ops[first], &self.ops[second]);
        let same_connection = a.connection.is_some() && a.connection == b.connection;
        a.returned < b.called || same_connection && a.answered && first < second
    }

    /// The writes that overlap `from..=to`: answered ones first, the latest call first.
    pub fn writes_during(&mut self, from: u64, to: u64) -> Vec<OpId> {
        let Writes { answered, unanswered } = self.writes();
        let end = answered.partition_point(|&(write, _)| self.ops[write].called <= to);
        let start = answered[..end].partition_point(|&(_, latest)| latest < from);
        let answered = answered[start..end].iter().rev().map(|&(write, _)| write);
        let unanswered = unanswered.iter().copied().take_while(|&w| self.ops[w].called <= to);
        let mut found: Vec<_> = answered.chain(unanswered).collect();
        self.steps += found.len() as u64;
        found.retain(|&write| self.ops[write].returned >= from);
        found
    }

    /// The writes that can be the last one before `op`, and whether there may be none at all.
    /// Only a write that `counts` rules out those before it.
    pub fn last_writes_before(
        &mut self,
        op: OpId,
        counts: impl Fn(OpId) -> bool,
    ) -> (Vec<OpId>, bool) {
        let answered = &self.writes().answered;
        let earlier = &answered[..answered.partition_point(|&(write, _)| write < op)];
        // Whatever returned before this write was called has been overwritten.
        let cover = earlier
            .iter()
            .rev()
            .map(|&(write, _)| write)
            .find(|&w| self.precedes(w, op) && counts(w));
        let from = cover.map_or(0, |cover| self.ops[cover].called);
        let mut writes = self.writes_during(from, self.ops[op].returned);
        writes.retain(|&write| write != op && !self.precedes(op, write));
        (writes, cover.is_none())
    }

    fn writes(&self) -> &Writes {
        self.writes.get_or_init(|| {
            let mut writes = Writes::default();
            let mut latest = 0;
            for (id, op) in self.ops.iter().enumerate().filter(|(_, op)| !op.reads()) {
                if op.answered {
                    latest = op.returned.max(latest);
                    writes.answered.push((id, latest));
                } else {
                    writes.unanswered.push(id);
                }
            }
            writes
        })
    }
}
