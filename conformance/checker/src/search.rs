//! A depth-first search for an order of some of a key's operations, its *members*.
//!
//! The other operations are *ignored*, not dropped: their replies go unchecked, and the search may
//! *borrow* what they wrote, any number of times, wherever the members' order lets them fall. An
//! order of the whole history is therefore also an order of any members, and members that have no
//! order prove a violation.

mod pending;

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::Model;
use crate::sources::Sources;
use crate::timeline::{Op, OpId, StateId, Timeline};
use pending::{Mark, Pending, Slot, scatter};

/// So few members have fewer orders than the history has possible sources.
const FEW_MEMBERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Ordered,
    Impossible,
    /// Out of steps. The search can be run further.
    Paused,
    /// Out of memory.
    Full,
}

#[derive(Clone, Copy)]
enum Move {
    Take(Slot),
    Borrow(OpId),
}

/// A point of the search, after a move and the reads that it allowed.
#[derive(Clone, Copy)]
struct Frame {
    state: StateId,
    /// The operation that left `state`.
    writer: Option<OpId>,
    /// The state before the move, if the move was optional and no read has used it yet.
    detour_from: Option<StateId>,
    borrowed: bool,
    /// The latest call of a write taken: what returned earlier can no longer be borrowed.
    floor: u64,
    /// How to undo the move.
    before: Mark,
    /// Where this frame's untried moves begin in `Search::moves`.
    first_move: usize,
    has_advanced: bool,
}

/// The furthest that a search came.
#[derive(Default)]
pub(crate) struct Attempt {
    /// Members and borrowed writes.
    pub order: Vec<OpId>,
    pub state: Option<StateId>,
    pub writer: Option<OpId>,
    /// The member that had to come next.
    pub stuck: Option<OpId>,
    pub borrowable: Vec<OpId>,
}

pub(crate) struct Search {
    pending: Pending,
    /// With every operation a member, there is nothing to borrow.
    is_whole: bool,
    frames: Vec<Frame>,
    moves: Vec<Move>,
    dead_ends: HashSet<u128>,
    sources: Sources,
    /// How often each operation was starved.
    blame: HashMap<OpId, u64>,
    /// The number of answered members taken at the deepest dead end, and what blocked it.
    deepest: Option<(usize, Vec<OpId>)>,
    /// Kept only for [`Search::best_attempt`], since each one costs a copy of the order.
    attempt: Option<Attempt>,
}

impl Search {
    /// `members` must be ascending.
    pub fn new<M: Model>(timeline: &mut Timeline<'_, M>, members: Vec<OpId>) -> Self {
        timeline.steps += members.len() as u64;
        let mut search = Self {
            is_whole: members.len() == timeline.ops.len(),
            frames: Vec::with_capacity(members.len() + 1),
            pending: Pending::new(&timeline.ops, members),
            moves: Vec::with_capacity(64),
            dead_ends: HashSet::default(),
            sources: Sources::default(),
            blame: HashMap::default(),
            deepest: None,
            attempt: None,
        };
        let root = Frame {
            state: StateId::Initial,
            writer: None,
            detour_from: None,
            borrowed: false,
            floor: 0,
            before: search.pending.mark(),
            first_move: 0,
            has_advanced: false,
        };
        search.enter(timeline, root, None);
        search
    }

    /// The longest order found among `members`, which have no complete one.
    pub fn best_attempt<M: Model>(timeline: &mut Timeline<'_, M>, members: Vec<OpId>) -> Attempt {
        let mut search = Self::new(timeline, members);
        search.attempt = Some(Attempt::default());
        // The budget may end the search, but not before there is a dead end to show.
        let steps = timeline.budget.steps.max(1);
        while search.run(timeline, steps) == Outcome::Paused && search.deepest.is_none() {}
        if search.deepest.is_none() {
            search.note_dead_end(timeline, &[]);
        }
        search.attempt.unwrap_or_default()
    }

    pub fn run<M: Model>(&mut self, timeline: &mut Timeline<'_, M>, steps: u64) -> Outcome {
        let limit = timeline.steps.saturating_add(steps);
        while let Some(&frame) = self.frames.last() {
            if self.pending.is_complete() {
                return Outcome::Ordered;
            }
            if self.moves.len().max(timeline.computed_states()) > timeline.budget.entries {
                return Outcome::Full;
            }
            if timeline.steps >= limit {
                return Outcome::Paused;
            }
            match self.moves[frame.first_move..].last() {
                Some(&next) => {
                    self.moves.pop();
                    self.advance(timeline, frame, next);
                }
                None => self.retreat(timeline, frame),
            }
        }
        Outcome::Impossible
    }

    /// The ignored writes that the present order relies on.
    pub fn borrowed(&self) -> impl Iterator<Item = OpId> {
        self.frames.iter().filter(|frame| frame.borrowed).filter_map(|frame| frame.writer)
    }

    /// The operations most likely to be part of a conflict.
    pub fn suspects(&self) -> Vec<OpId> {
        let mut blamed: Vec<_> = self.blame.iter().map(|(&op, &count)| (count, op)).collect();
        blamed.sort_unstable_by_key(|&entry| Reverse(entry));
        let mut suspects = self.deepest.clone().map(|(_, ops)| ops).unwrap_or_default();
        suspects.retain(|op| blamed.first().is_none_or(|(_, most)| most != op));
        suspects.truncate(3);
        suspects.splice(..0, blamed.first().map(|&(_, op)| op));
        suspects
    }

    fn advance<M: Model>(&mut self, timeline: &mut Timeline<'_, M>, from: Frame, next: Move) {
        let mut frame = Frame {
            detour_from: Some(from.state),
            borrowed: matches!(next, Move::Borrow(_)),
            before: self.pending.mark(),
            first_move: self.moves.len(),
            has_advanced: false,
            ..from
        };
        match next {
            Move::Borrow(write) => {
                (frame.state, frame.writer) = (timeline.left_by(write), Some(write));
            }
            Move::Take(slot) => {
                let id = self.pending.op(slot);
                let Some(state) = timeline.apply(id, from.state) else { return };
                let Op { answered, called, .. } = timeline.ops[id];
                // An optional move is worth making only if it changes something, and only for the
                // sake of the operation that follows it.
                if !answered && state == from.state
                    || from.detour_from.is_some_and(|s| timeline.apply(id, s) == Some(state))
                {
                    return;
                }
                self.pending.take(slot);
                (frame.state, frame.writer) = (state, Some(id));
                frame.floor = called.max(from.floor);
                frame.detour_from = frame.detour_from.filter(|_| !answered);
            }
        }
        self.enter(timeline, frame, from.writer);
    }

    /// Takes every read that fits, which can never be a mistake, and lists the moves that remain.
    fn enter<M: Model>(
        &mut self,
        timeline: &mut Timeline<'_, M>,
        mut frame: Frame,
        overwritten: Option<OpId>,
    ) {
        let needing = overwritten.map_or(&[][..], |write| self.sources.needing(write));
        // A reader is better served by the operation that fails than by the one that dooms it.
        if self.attempt.is_none()
            && let Some(&op) =
                needing.iter().find(|&&op| self.is_starved(timeline, op, frame.state))
        {
            *self.blame.entry(op).or_default() += 1;
            return self.pending.undo(frame.before);
        }
        let mut cursor = self.pending.first();
        while let Some(slot) = cursor {
            timeline.steps += 1;
            let id = self.pending.op(slot);
            if self.pending.is_free(slot) {
                if !timeline.ops[id].reads() {
                    self.moves.push(Move::Take(slot));
                } else if timeline.fits(id, frame.state) {
                    self.pending.take(slot);
                    frame.detour_from = None;
                }
            }
            cursor = self.pending.after(slot);
        }
        if !self.dead_ends.is_empty() && self.dead_ends.contains(&self.fingerprint(frame.state)) {
            self.moves.truncate(frame.first_move);
            return self.pending.undo(frame.before);
        }
        // Moves are tried from the end: the write that returned first most likely ran first.
        self.moves[frame.first_move..].sort_unstable_by_key(|next| match *next {
            Move::Take(slot) => Reverse((self.pending.returned(slot), slot)),
            Move::Borrow(write) => Reverse((u64::MAX, write)),
        });
        if !self.is_whole && frame.detour_from.is_none() {
            let borrows = self.useful_borrows(timeline, &frame);
            let at = frame.first_move;
            self.moves.splice(at..at, borrows.into_iter().rev().map(Move::Borrow));
        }
        if let Some(parent) = self.frames.last_mut() {
            parent.has_advanced = true;
        }
        self.frames.push(frame);
    }

    /// Leaves a frame that has no move left, and every frame before it that starves an operation.
    fn retreat<M: Model>(&mut self, timeline: &mut Timeline<'_, M>, frame: Frame) {
        let mut starved = Vec::new();
        if !frame.has_advanced && (self.is_whole || self.pending.len() > FEW_MEMBERS) {
            for op in self.pending.window().map(|slot| self.pending.op(slot)) {
                if timeline.ops[op].answered {
                    self.sources.learn(timeline, op, |op| self.pending.slot_of(op).is_some());
                    starved.extend(self.is_starved(timeline, op, frame.state).then_some(op));
                }
            }
        }
        self.note_dead_end(timeline, &starved);
        while let Some(frame) = self.frames.pop() {
            // Forgetting a dead end costs time, never a verdict.
            if self.dead_ends.len() >= timeline.budget.entries {
                self.dead_ends.clear();
            }
            self.dead_ends.insert(self.fingerprint(frame.state));
            self.moves.truncate(frame.first_move);
            self.pending.undo(frame.before);
            let Some(parent) = self.frames.last() else { break };
            starved.retain(|&op| self.is_starved(timeline, op, parent.state));
            if starved.is_empty() {
                break;
            }
        }
    }

    fn note_dead_end<M: Model>(&mut self, timeline: &mut Timeline<'_, M>, starved: &[OpId]) {
        let depth = self.pending.answered_taken();
        if self.deepest.as_ref().is_some_and(|&(deepest, _)| depth <= deepest) {
            return;
        }
        let stuck = self.pending.most_urgent();
        let blocked = starved.iter().copied().chain(stuck.filter(|op| !starved.contains(op)));
        self.deepest = Some((depth, blocked.collect()));
        if self.attempt.is_some() {
            self.attempt = self.describe(timeline, stuck);
        }
    }

    fn describe<M: Model>(
        &self,
        timeline: &mut Timeline<'_, M>,
        stuck: Option<OpId>,
    ) -> Option<Attempt> {
        // Optional moves that led nowhere are no part of the story.
        let last = self.frames.iter().rposition(|frame| frame.detour_from.is_none())?;
        let mut order = Vec::new();
        for (index, frame) in self.frames[..=last].iter().enumerate() {
            let end = self.frames.get(index + 1).map_or(self.pending.mark(), |next| next.before);
            order.extend(frame.writer.filter(|_| frame.borrowed));
            order.extend(self.pending.taken_between(frame.before, end));
        }
        let frame = &self.frames[last];
        let mut borrowable = self.ignored_writes(timeline, frame);
        borrowable.retain(|&write| self.can_fall_here(timeline, write));
        Some(Attempt { order, state: Some(frame.state), writer: frame.writer, stuck, borrowable })
    }

    /// Ignored writes after which a member that may come next does what it cannot do now.
    fn useful_borrows<M: Model>(&self, timeline: &mut Timeline<'_, M>, frame: &Frame) -> Vec<OpId> {
        let free = self.pending.window().filter(|&slot| self.pending.is_free(slot));
        let mut wanting: Vec<_> = free.map(|slot| self.pending.op(slot)).collect();
        wanting.retain(|&op| timeline.ops[op].is_sensitive() || !timeline.fits(op, frame.state));
        if wanting.is_empty() {
            return wanting;
        }
        let mut writes = self.ignored_writes(timeline, frame);
        writes.retain(|&write| {
            let state = timeline.left_by(write);
            wanting.iter().any(|&op| timeline.fits(op, state))
                && self.can_fall_here(timeline, write)
        });
        writes
    }

    fn ignored_writes<M: Model>(&self, timeline: &mut Timeline<'_, M>, frame: &Frame) -> Vec<OpId> {
        let mut writes = timeline.writes_during(frame.floor, self.pending.deadline());
        writes.retain(|&write| self.pending.slot_of(write).is_none());
        writes
    }

    /// Reads already taken do not count against a borrow: they were taken as early as possible, so
    /// the write may really have come before them.
    fn can_fall_here<M: Model>(&self, timeline: &mut Timeline<'_, M>, write: OpId) -> bool {
        timeline.steps += 1;
        let Op { answered, returned, .. } = timeline.ops[write];
        // The floor has dealt with the members called after it returned.
        let mut later = self
            .pending
            .members_after(write)
            .take_while(|&(op, _)| answered && timeline.ops[op].called <= returned);
        !later.any(|(op, is_taken)| {
            is_taken && !timeline.ops[op].reads() && timeline.precedes(write, op)
        }) && !self.pending.window().any(|slot| timeline.precedes(self.pending.op(slot), write))
    }

    fn is_starved<M: Model>(&self, timeline: &mut Timeline<'_, M>, op: OpId, at: StateId) -> bool {
        self.sources.is_starved(timeline, op, at, |op| {
            self.pending.slot_of(op).is_some_and(|slot| self.pending.is_taken(slot))
        })
    }

    /// 128 bits stand for the members taken and the state: among 2^30 points of a search, two
    /// collide with a probability of 2^-69.
    fn fingerprint(&self, state: StateId) -> u128 {
        self.pending.fingerprint()
            ^ match state {
                StateId::Initial => scatter(1, 0),
                StateId::Anything => scatter(2, 0),
                StateId::DeclaredBy(op) => scatter(3, op),
                StateId::Computed(index) => scatter(4, index),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Budget;
    use crate::support::{STORE, Value, WORKLOAD, Workload};

    /// A collision would skip an order, and could raise a false alarm.
    #[test]
    fn every_bit_of_a_fingerprint_is_evenly_used() {
        let history = WORKLOAD.run(0);
        let all = (0..history.len()).collect();
        let mut timeline = Timeline::new(&STORE, &history, all, Value::Null, Budget::default());
        let members = timeline.all();
        let mut search = Search::new(&mut timeline, members);
        search.pending.undo(search.frames[0].before);
        let prints = (0..1000).map(|slot| {
            search.pending.take(slot);
            search.fingerprint(StateId::DeclaredBy(slot))
        });
        let prints: Vec<_> = prints.collect();
        for bit in 0..128 {
            let set = prints.iter().filter(|&print| print >> bit & 1 == 1).count();
            assert!((400..600).contains(&set), "bit {bit} is set in {set} of 1000");
        }
    }

    #[test]
    fn the_best_attempt_ends_at_its_first_dead_end_once_the_budget_is_spent() {
        let history = Workload { operations: 300, stale_at: Some(200), ..WORKLOAD }.run(0);
        let attempt = |steps| {
            let (all, budget) =
                ((0..history.len()).collect(), Budget { steps, ..Budget::default() });
            let mut timeline = Timeline::new(&STORE, &history, all, Value::Null, budget);
            let members = timeline.all();
            let attempt = Search::best_attempt(&mut timeline, members);
            let (stuck, state) = (attempt.stuck.unwrap(), attempt.state.unwrap());
            assert!(!timeline.fits(stuck, state), "with {steps} steps");
            timeline.steps
        };
        assert!(2 * attempt(1) < attempt(100_000));
    }

    #[test]
    fn no_more_sources_are_learnt_beyond_the_budget() {
        let history = WORKLOAD.run(0);
        let (all, budget) =
            ((0..history.len()).collect(), Budget { entries: 10, ..Budget::default() });
        let mut timeline = Timeline::new(&STORE, &history, all, Value::Null, budget);
        let (mut sources, ops) = (Sources::default(), timeline.all());
        ops.iter().for_each(|&op| sources.learn(&mut timeline, op, |_| true));
        let learnt: usize = ops.iter().map(|&write| sources.needing(write).len()).sum();
        assert!((10..100).contains(&learnt), "{learnt}");
    }

    /// What makes every reported conflict a real one.
    #[test]
    fn any_members_of_a_linearizable_history_have_an_order() {
        for seed in 0..6000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let workload = Workload {
                operations: rng.usize(4..40),
                connections: rng.usize(1..=4),
                pipeline: rng.usize(1..=4),
                values: rng.choice([3, 1000]).unwrap(),
                lose_one_in: rng.choice([10, usize::MAX]).unwrap(),
                ..WORKLOAD
            };
            let history = workload.run(seed);
            let all = (0..history.len()).collect();
            let mut timeline = Timeline::new(&STORE, &history, all, Value::Null, Budget::default());
            let (mut members, share) = (timeline.all(), rng.f32());
            members.retain(|_| rng.f32() < share);
            let outcome = Search::new(&mut timeline, members).run(&mut timeline, u64::MAX);
            assert_eq!(outcome, Outcome::Ordered, "seed {seed}");
        }
    }
}
