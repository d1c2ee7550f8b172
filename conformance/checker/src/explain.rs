//! Turns conflicting operations into what a report needs to say about them.

use crate::Model;
use crate::search::Search;
use crate::timeline::{OpId, StateId, Timeline};

/// Operations that contradict each other. Every number is an index into the history.
///
/// It reads: "after `order`, the key held one of `possibilities`, so `stuck` should have answered
/// as they say; its reply fits what `fits_after` wrote, but that cannot have been the last write".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict<State, Output> {
    /// The operations to show, by time of call. They are not linearizable by themselves, nor
    /// together with any other operations of the history.
    pub operations: Vec<usize>,
    /// The longest sequence of them found that the model accepts. Every other fails too.
    pub order: Vec<usize>,
    /// The operation that has to come after `order`, and cannot.
    pub stuck: usize,
    /// What the key could have held at that point, counting the writes that are not shown.
    pub possibilities: Vec<Possibility<State, Output>>,
    /// A write that leaves a state in which the reply of `stuck` is right, if there is one: the
    /// latest that was called in time, or else the first that came too late. One of `operations`.
    pub fits_after: Option<usize>,
}

/// A state that the stuck operation could have met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Possibility<State, Output> {
    /// What the key held.
    pub state: State,
    /// The operation that left it, or `None` for the initial state.
    pub written_by: Option<usize>,
    /// What the model answers there.
    pub expected: Output,
}

pub(crate) fn explain<M: Model>(
    timeline: &mut Timeline<'_, M>,
    members: &[OpId],
) -> Conflict<M::State, M::Output> {
    let attempt = Search::best_attempt(timeline, members.to_vec());
    let stuck = attempt.stuck.expect("members without an order leave an answered one waiting");

    // The members alone may allow states that the whole history shows to be long gone.
    let (last_writes, may_be_initial) = timeline.last_writes_before(stuck, |_| true);
    let is_recent = |writer: Option<OpId>| match writer {
        Some(write) => last_writes.contains(&write),
        None => may_be_initial,
    };
    let own = attempt.state.map(|state| (state, attempt.writer));
    let borrowable = attempt.borrowable.iter().map(|&write| (timeline.left_by(write), Some(write)));
    let mut states: Vec<_> = own.into_iter().chain(borrowable).collect();
    if states.iter().any(|&(_, writer)| is_recent(writer)) {
        let is_shown = |writer: Option<OpId>| writer.is_some_and(|w| members.contains(&w));
        states.retain(|&(_, writer)| is_recent(writer) || is_shown(writer));
    }
    let possibilities = states.into_iter().filter_map(|(state, writer)| {
        let state = timeline.state(state)?;
        let written_by = writer.map(|write| timeline.ops[write].index);
        Some(Possibility {
            state: state.clone(),
            written_by,
            expected: timeline.step(stuck, state).0,
        })
    });
    let possibilities = possibilities.collect();

    let fits_after = fitting_write(timeline, stuck);
    let mut operations = [members, &attempt.order, fits_after.as_slice()].concat();
    operations.sort_unstable();
    operations.dedup();
    let index = |op: OpId| timeline.ops[op].index;
    Conflict {
        operations: operations.into_iter().map(index).collect(),
        order: attempt.order.into_iter().map(index).collect(),
        stuck: index(stuck),
        possibilities,
        fits_after: fits_after.map(index),
    }
}

fn fitting_write<M: Model>(timeline: &mut Timeline<'_, M>, stuck: OpId) -> Option<OpId> {
    let others = (0..timeline.ops.len()).filter(|&op| op != stuck);
    let (late, in_time): (Vec<_>, Vec<_>) = others.partition(|&op| timeline.precedes(stuck, op));
    in_time.into_iter().rev().chain(late).find(|&write| {
        let state = timeline.left_by(write);
        state != StateId::Anything && timeline.fits(stuck, state)
    })
}
