//! Requests for one key take turns at the server, so that their order there is known.
//!
//! Replies alone cannot tell it: of two overlapping `set`s, either may have been the last. Reads
//! share a turn, and so do the requests of one connection, which the server runs in order.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::task::Waker;

use super::entry::KeyId;

/// The keys that have requests under way.
#[derive(Debug, Default)]
pub(super) struct Turns(HashMap<KeyId, Turn>);

/// A request's wish for a turn.
#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    pub key: KeyId,
    pub connection: u32,
    pub is_read: bool,
}

/// Held from a request to its reply.
#[derive(Debug)]
pub(super) struct Ticket {
    pub key: KeyId,
    era: u32,
}

#[derive(Debug, Default)]
struct Turn {
    holders: u32,
    /// The connection of all the holders, if they have the same.
    owner: Option<u32>,
    is_read_only: bool,
    /// No holder has left yet. After that, nobody joins ahead of those who wait.
    is_fresh: bool,
    /// Ticks since a holder last came or left.
    age: u32,
    /// Holders that were given up on, and may yet be answered. Their tickets are of an earlier era.
    overdue: u32,
    era: u32,
    overlaps_overdue: bool,
    waiting: VecDeque<(Claim, Waker)>,
}

impl Turn {
    fn wake_next(&self) {
        if let Some((_, waker)) = self.waiting.front().filter(|_| self.holders == 0) {
            waker.wake_by_ref();
        }
    }
}

impl Turns {
    /// A ticket, if the request may go now. Otherwise `waker` tells when to ask again.
    pub fn enter(&mut self, claim: Claim, waker: &Waker) -> Option<Ticket> {
        let turn = self.0.entry(claim.key).or_default();
        let place = turn.waiting.iter().position(|(other, _)| other.connection == claim.connection);
        let is_owner = turn.owner == Some(claim.connection);
        let may_go = if turn.holders == 0 {
            turn.waiting.is_empty() || place == Some(0)
        } else {
            (turn.is_fresh || turn.waiting.is_empty())
                && (is_owner || claim.is_read && turn.is_read_only)
        };
        if !may_go {
            turn.waiting.extend(place.is_none().then(|| (claim, waker.clone())));
            return None;
        }
        place.and_then(|place| turn.waiting.remove(place));
        if turn.holders == 0 {
            (turn.owner, turn.is_read_only) = (Some(claim.connection), claim.is_read);
            (turn.is_fresh, turn.age, turn.overlaps_overdue) = (true, 0, turn.overdue > 0);
            let readers = turn.waiting.iter().filter(|(other, _)| claim.is_read && other.is_read);
            readers.for_each(|(_, waker)| waker.wake_by_ref());
        } else {
            turn.owner = turn.owner.filter(|_| is_owner);
            turn.is_read_only &= claim.is_read;
        }
        turn.holders += 1;
        Some(Ticket { key: claim.key, era: turn.era })
    }

    /// Gives a ticket back, and says whether its request has a known place among its key's.
    pub fn leave(&mut self, ticket: Ticket) -> bool {
        self.update(ticket.key, |turn| {
            if ticket.era != turn.era {
                turn.overdue -= 1;
                return false;
            }
            (turn.holders, turn.is_fresh, turn.age) = (turn.holders - 1, false, 0);
            !turn.overlaps_overdue
        })
        .unwrap_or(false)
    }

    /// Withdraws a claim that was not granted.
    pub fn withdraw(&mut self, claim: Claim) {
        self.update(claim.key, |turn| {
            turn.waiting.retain(|(other, _)| other.connection != claim.connection)
        });
    }

    /// Lets time pass. Nobody waits longer than `patience` ticks for a request that gets no reply.
    pub fn tick(&mut self, patience: u32) {
        for turn in self.0.values_mut() {
            turn.age = turn.age.saturating_add(1);
            if turn.age > patience && turn.holders > 0 && !turn.waiting.is_empty() {
                turn.overdue += std::mem::take(&mut turn.holders);
                turn.era = turn.era.wrapping_add(1);
                turn.wake_next();
            }
        }
    }

    /// Whether every request that was sent has been answered.
    pub fn is_idle(&self) -> bool {
        self.0.values().all(|turn| turn.holders + turn.overdue == 0)
    }

    fn update<T>(&mut self, key: KeyId, change: impl FnOnce(&mut Turn) -> T) -> Option<T> {
        let Entry::Occupied(mut entry) = self.0.entry(key) else { return None };
        let turn = entry.get_mut();
        let result = change(turn);
        turn.wake_next();
        if turn.holders + turn.overdue == 0 && turn.waiting.is_empty() {
            entry.remove();
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ: bool = true;
    const WRITE: bool = false;

    fn enter(turns: &mut Turns, connection: u32, is_read: bool) -> Option<Ticket> {
        turns.enter(Claim { key: KeyId::of(b"k"), connection, is_read }, Waker::noop())
    }

    #[test]
    fn reads_share_a_turn_and_cannot_keep_a_write_waiting() {
        let turns = &mut Turns::default();
        let [first, second] = [0, 1].map(|connection| enter(turns, connection, READ).unwrap());
        assert!(enter(turns, 2, WRITE).is_none());
        assert!(turns.leave(first));
        assert!(enter(turns, 0, READ).is_none());
        assert!(turns.leave(second));
        assert!(enter(turns, 0, READ).is_none());
        let pipeline = [WRITE, READ].map(|is_read| enter(turns, 2, is_read).unwrap());
        assert!(enter(turns, 0, READ).is_none());
        assert_eq!(pipeline.map(|ticket| turns.leave(ticket)), [true; 2]);
        let last = enter(turns, 0, READ).unwrap();
        assert!(turns.leave(last) && turns.0.is_empty());
    }

    #[test]
    fn what_overtakes_an_unanswered_request_has_no_known_place() {
        let turns = &mut Turns::default();
        let slow = enter(turns, 0, WRITE).unwrap();
        assert!(enter(turns, 1, WRITE).is_none());
        turns.tick(0);
        let overtaking = enter(turns, 1, WRITE).unwrap();
        assert!(enter(turns, 2, WRITE).is_none());
        assert_eq!([turns.leave(slow), turns.leave(overtaking)], [false; 2]);
        let next = enter(turns, 2, WRITE).unwrap();
        assert!(turns.leave(next) && turns.0.is_empty());
    }
}
