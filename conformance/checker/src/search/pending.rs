//! The members that a search has yet to place, and which of them may come next.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::timeline::{Op, OpId};

/// A position among the members, which are in the order of their calls.
pub(super) type Slot = usize;

struct Member {
    op: OpId,
    called: u64,
    returned: u64,
    answered: bool,
    is_taken: bool,
    /// The answered member before it on its connection.
    follows: Option<Slot>,
}

/// A point to which [`Pending::undo`] can return.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    taken: usize,
    urgent: usize,
}

pub(super) struct Pending {
    members: Vec<Member>,
    /// The previous and next member not taken, in a ring that closes at `members.len()`.
    links: Vec<(Slot, Slot)>,
    /// The answered members by time of return. All before `urgent` are taken.
    by_return: Vec<(u64, Slot)>,
    urgent: usize,
    taken: Vec<Slot>,
    answered_taken: usize,
    fingerprint: u128,
}

impl Pending {
    pub fn new<State>(ops: &[Op<State>], members: Vec<OpId>) -> Self {
        let count = members.len();
        let mut last_on = HashMap::<usize, Slot>::default();
        let mut by_return = Vec::with_capacity(count);
        let describe = |(slot, op): (Slot, OpId)| {
            let Op { called, returned, answered, connection, .. } = ops[op];
            let follows = connection.and_then(|connection| match answered {
                true => last_on.insert(connection, slot),
                false => last_on.get(&connection).copied(),
            });
            by_return.extend(answered.then_some((returned, slot)));
            Member { op, called, returned, answered, is_taken: false, follows }
        };
        let members = members.into_iter().enumerate().map(describe).collect();
        by_return.sort_by_key(|&(returned, _)| returned);
        let mut links: Vec<_> = (0..=count).map(|slot| (slot.wrapping_sub(1), slot + 1)).collect();
        (links[0].0, links[count].1) = (count, 0);
        let taken = Vec::with_capacity(count);
        Self { members, links, by_return, urgent: 0, taken, answered_taken: 0, fingerprint: 0 }
    }

    pub fn op(&self, slot: Slot) -> OpId {
        self.members[slot].op
    }

    pub fn returned(&self, slot: Slot) -> u64 {
        self.members[slot].returned
    }

    pub fn is_taken(&self, slot: Slot) -> bool {
        self.members[slot].is_taken
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn slot_of(&self, op: OpId) -> Option<Slot> {
        if self.members.get(op).is_some_and(|member| member.op == op) {
            return Some(op);
        }
        self.members.binary_search_by_key(&op, |member| member.op).ok()
    }

    /// Each member called after `op`, and whether it is taken.
    pub fn members_after(&self, op: OpId) -> impl Iterator<Item = (OpId, bool)> {
        let start = self.members.partition_point(|member| member.op <= op);
        self.members[start..].iter().map(|member| (member.op, member.is_taken))
    }

    /// Members without an answer need not be taken.
    pub fn is_complete(&self) -> bool {
        self.urgent == self.by_return.len()
    }

    pub fn answered_taken(&self) -> usize {
        self.answered_taken
    }

    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    /// The earliest return of a member not taken. Nothing called later may come next.
    pub fn deadline(&self) -> u64 {
        self.by_return.get(self.urgent).map_or(u64::MAX, |&(returned, _)| returned)
    }

    /// Of the answered members that may come next, the one that returned first.
    pub fn most_urgent(&self) -> Option<OpId> {
        let next = self.window().filter(|&slot| self.members[slot].answered && self.is_free(slot));
        next.min_by_key(|&slot| self.returned(slot)).map(|slot| self.op(slot))
    }

    /// The members not taken that were called by the deadline.
    pub fn window(&self) -> impl Iterator<Item = Slot> {
        std::iter::successors(self.first(), |&slot| self.after(slot))
    }

    pub fn first(&self) -> Option<Slot> {
        self.after(self.members.len())
    }

    /// The next of the [`window`](Self::window). `slot` may just have been taken.
    pub fn after(&self, slot: Slot) -> Option<Slot> {
        let next = self.links[slot].1;
        self.members.get(next).filter(|member| member.called <= self.deadline()).map(|_| next)
    }

    /// Whether nothing is ahead of it on its connection.
    pub fn is_free(&self, slot: Slot) -> bool {
        self.members[slot].follows.is_none_or(|earlier| self.is_taken(earlier))
    }

    pub fn take(&mut self, slot: Slot) {
        let (previous, next) = self.links[slot];
        self.links[previous].1 = next;
        self.links[next].0 = previous;
        self.members[slot].is_taken = true;
        self.answered_taken += usize::from(self.members[slot].answered);
        self.fingerprint ^= scatter(0, slot);
        self.taken.push(slot);
        while self.by_return.get(self.urgent).is_some_and(|&(_, slot)| self.is_taken(slot)) {
            self.urgent += 1;
        }
    }

    pub fn mark(&self) -> Mark {
        Mark { taken: self.taken.len(), urgent: self.urgent }
    }

    pub fn taken_between(&self, from: Mark, to: Mark) -> impl Iterator<Item = OpId> {
        self.taken[from.taken..to.taken].iter().map(|&slot| self.op(slot))
    }

    pub fn undo(&mut self, mark: Mark) {
        for slot in self.taken.drain(mark.taken..).rev() {
            let (previous, next) = self.links[slot];
            self.links[previous].1 = slot;
            self.links[next].0 = slot;
            self.members[slot].is_taken = false;
            self.answered_taken -= usize::from(self.members[slot].answered);
            self.fingerprint ^= scatter(0, slot);
        }
        self.urgent = mark.urgent;
    }
}

/// 128 pseudo-random bits for each pair of arguments, the same in every run.
pub(super) fn scatter(family: u8, index: usize) -> u128 {
    let half = |seed| FixedState::with_seed(seed).hash_one((family, index));
    u128::from(half(1)) << 64 | u128::from(half(2))
}
