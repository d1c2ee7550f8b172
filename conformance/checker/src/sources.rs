//! Which writes can explain which replies, learnt at dead ends.
//!
//! Overwriting a value that a later `get` returns is a mistake that shows only at that `get`. A
//! plain search would try every order of the operations in between before it undid the mistake.

use foldhash::HashMap;

use crate::Model;
use crate::timeline::{OpId, StateId, Timeline};

#[derive(Default)]
pub(crate) struct Sources {
    /// For an operation, the writes that can come last before it and leave a state its reply fits.
    of: HashMap<OpId, Vec<OpId>>,
    /// The same relation, from the write.
    needed_by: HashMap<OpId, Vec<OpId>>,
    entries: usize,
}

impl Sources {
    pub fn learn<M: Model>(
        &mut self,
        timeline: &mut Timeline<'_, M>,
        op: OpId,
        is_member: impl Fn(OpId) -> bool,
    ) {
        if self.of.contains_key(&op) || self.entries >= timeline.budget.entries {
            return;
        }
        let (mut writes, _) = timeline.last_writes_before(op, is_member);
        writes.retain(|&write| timeline.fits(op, timeline.left_by(write)));
        for &write in &writes {
            self.needed_by.entry(write).or_default().push(op);
        }
        self.entries += writes.len();
        self.of.insert(op, writes);
    }

    pub fn needing(&self, write: OpId) -> &[OpId] {
        self.needed_by.get(&write).map_or(&[], Vec::as_slice)
    }

    /// Whether `op` is still to come, does not fit `state`, and has no source left.
    pub fn is_starved<M: Model>(
        &self,
        timeline: &mut Timeline<'_, M>,
        op: OpId,
        state: StateId,
        is_done: impl Fn(OpId) -> bool,
    ) -> bool {
        timeline.steps += 1;
        !is_done(op)
            && self.of.get(&op).is_some_and(|writes| writes.iter().all(|&write| is_done(write)))
            && !timeline.fits(op, state)
    }
}
