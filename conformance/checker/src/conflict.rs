//! Finds a few operations that have no order whatever the others did.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::Model;
use crate::search::{Outcome, Search};
use crate::timeline::{OpId, StateId, Timeline};

/// Looks around `suspects` for conflicting members, for about `steps` steps.
pub(crate) fn find<M: Model>(
    timeline: &mut Timeline<'_, M>,
    suspects: &[OpId],
    steps: u64,
) -> Option<Vec<OpId>> {
    let share = steps / (2 * suspects.len().max(1) as u64);
    [Trials::follow_sources, Trials::widen].into_iter().find_map(|strategy| {
        suspects.iter().find_map(|&suspect| {
            let limit = timeline.steps.saturating_add(share);
            strategy(&Trials { limit }, timeline, suspect).break_value().flatten()
        })
    })
}

/// Ignores ever shorter runs of `members` while the rest still conflict.
pub(crate) fn minimise<M: Model>(
    timeline: &mut Timeline<'_, M>,
    mut members: Vec<OpId>,
    steps: u64,
) -> Vec<OpId> {
    let limit = timeline.steps.saturating_add(steps);
    let mut run = members.len();
    while run > 1 {
        run = run.div_ceil(2);
        let mut end = members.len();
        while end > 0 && timeline.steps < limit {
            let start = end.saturating_sub(run);
            let rest = [&members[..start], &members[end..]].concat();
            // One hard trial must not use up the steps of the easy ones after it.
            let steps = (limit - timeline.steps) / 16;
            if Search::new(timeline, rest.clone()).run(timeline, steps) == Outcome::Impossible {
                members = rest;
            }
            end = start;
        }
    }
    members
}

/// Ends a strategy with a conflict, or with none when the steps have run out.
type Trial<T> = ControlFlow<Option<Vec<OpId>>, T>;

struct Trials {
    limit: u64,
}

impl Trials {
    /// Most conflicts are the suspect, the writes that it rests on, and one more operation: the
    /// write that made it stale, or the other `cas` that won.
    fn follow_sources<M: Model>(&self, timeline: &mut Timeline<'_, M>, suspect: OpId) -> Trial<()> {
        const ROUNDS: usize = 4;

        let mut members = wildcards(timeline, suspect);
        members.push(suspect);
        for round in 0..ROUNDS {
            let borrowed = self.attempt(timeline, members.clone())?;
            if borrowed.is_empty() && round > 0 {
                break;
            }
            members.extend(borrowed);
            let answered = members.iter().map(|&op| &timeline.ops[op]).filter(|op| op.answered);
            let earliest = answered.map(|op| op.called).min().unwrap_or(0);
            for other in (0..called_by_return_of(timeline, suspect)).rev() {
                if timeline.ops[other].returned >= earliest {
                    self.attempt(timeline, [&members[..], &[other]].concat())?;
                }
            }
        }
        Continue(())
    }

    /// Takes ever more of the operations around the suspect.
    fn widen<M: Model>(&self, timeline: &mut Timeline<'_, M>, suspect: OpId) -> Trial<()> {
        let count = timeline.ops.len();
        let wildcards = wildcards(timeline, suspect);
        let reaches = std::iter::successors(Some(2), |reach| Some(reach * 2));
        for reach in reaches.take_while(|&reach| reach < count) {
            let around = suspect.saturating_sub(reach)..count.min(suspect + reach);
            self.attempt(timeline, around.chain(wildcards.iter().copied()).collect())?;
        }
        Continue(())
    }

    /// Goes on with the borrowed writes if `members` have an order.
    fn attempt<M: Model>(
        &self,
        timeline: &mut Timeline<'_, M>,
        mut members: Vec<OpId>,
    ) -> Trial<Vec<OpId>> {
        if timeline.steps >= self.limit {
            return Break(None);
        }
        members.sort_unstable();
        members.dedup();
        let mut search = Search::new(timeline, members.clone());
        match search.run(timeline, self.limit.saturating_sub(timeline.steps)) {
            Outcome::Ordered => Continue(search.borrowed().collect()),
            Outcome::Impossible => Break(Some(members)),
            Outcome::Paused | Outcome::Full => Break(None),
        }
    }
}

/// The operations that, once ignored, could explain any reply of `suspect`, however old they are.
fn wildcards<M: Model>(timeline: &mut Timeline<'_, M>, suspect: OpId) -> Vec<OpId> {
    let returned = timeline.ops[suspect].returned;
    let mut writes = timeline.writes_during(returned, returned);
    writes.retain(|&op| !timeline.ops[op].answered && timeline.left_by(op) == StateId::Anything);
    writes
}

/// How many operations had been called when `op` returned.
fn called_by_return_of<M: Model>(timeline: &Timeline<'_, M>, op: OpId) -> usize {
    timeline.ops.partition_point(|other| other.called <= timeline.ops[op].returned)
}
