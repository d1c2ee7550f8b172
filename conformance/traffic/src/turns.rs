//! Requests for one key take turns at the server, so that their order there is known.
//!
//! A turn is shared by the requests of one connection, which the server runs in order, or by those
//! whose [`Role`]s let their replies tell it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::task::Waker;

use crate::entry::KeyId;
use crate::feed::{Feed, Seen};
use crate::role::{Answered, Role};

/// A shared turn is only sorted once it is over, so it must end.
const MAX_SHARERS: usize = 256;

/// The keys that have requests under way.
#[derive(Debug, Default)]
pub(super) struct Turns {
    keys: HashMap<KeyId, Turn>,
    has_handed_over: bool,
}

/// A request's wish for a turn.
#[derive(Debug, Clone, Copy)]
pub(super) struct Claim {
    pub key: KeyId,
    pub connection: u32,
    pub role: Role,
}

/// Held from a request to its reply.
#[derive(Debug)]
pub(super) struct Ticket {
    claim: Claim,
    era: u32,
}

#[derive(Debug, Default)]
struct Turn {
    holders: u32,
    /// The connection of all its requests, if they have the same.
    owner: Option<u32>,
    role: Role,
    /// No holder has left yet. After that, nobody joins ahead of those who wait.
    is_fresh: bool,
    /// Ticks since it began, or a holder last left.
    age: u32,
    unsorted: Vec<Answered>,
    /// It overlaps a request that has had no reply, so no order of it can be trusted.
    is_spoiled: bool,
    /// Holders that were given up on, and may yet be answered. Their tickets are of an earlier era.
    overdue: u32,
    era: u32,
    waiting: VecDeque<(Claim, Waker)>,
}

impl Turn {
    fn has_room_for(&self, claim: Claim) -> bool {
        let may_share = self.role.and(claim.role) != Role::Alone
            && self.holders as usize + self.unsorted.len() < MAX_SHARERS;
        (self.is_fresh || self.waiting.is_empty())
            && (self.owner == Some(claim.connection) || may_share)
    }

    /// Says whether anybody was woken.
    fn wake_next(&self) -> bool {
        let next = self.waiting.front().filter(|_| self.holders == 0);
        next.inspect(|(_, waker)| waker.wake_by_ref()).is_some()
    }

    fn publish(&mut self, key: KeyId, feed: &mut Feed) {
        if self.owner.is_none() {
            self.role.sort(&mut self.unsorted);
        }
        for Answered { connection, request, reply, .. } in self.unsorted.drain(..) {
            feed.push(match self.is_spoiled {
                true => Seen::Unplaced(Some(key)),
                false => Seen::Exchange { connection, key: Some(key), request, reply },
            });
        }
    }
}

impl Turns {
    /// A ticket, if the request may go now. Otherwise `waker` tells when to ask again.
    pub fn enter(&mut self, claim: Claim, waker: &Waker) -> Option<Ticket> {
        let turn = self.keys.entry(claim.key).or_default();
        let place = turn.waiting.iter().position(|(other, _)| other.connection == claim.connection);
        let is_next = turn.waiting.is_empty() || place == Some(0);
        let may_go = if turn.holders == 0 { is_next } else { turn.has_room_for(claim) };
        if !may_go {
            turn.waiting.extend(place.is_none().then(|| (claim, waker.clone())));
            return None;
        }
        place.and_then(|place| turn.waiting.remove(place));
        if turn.holders == 0 {
            (turn.owner, turn.role) = (Some(claim.connection), claim.role);
            (turn.is_fresh, turn.age, turn.is_spoiled) = (true, 0, turn.overdue > 0);
            let company = turn.waiting.iter().filter(|(other, _)| turn.has_room_for(*other));
            company.for_each(|(_, waker)| waker.wake_by_ref());
        } else {
            turn.owner = turn.owner.filter(|owner| *owner == claim.connection);
            turn.role = turn.role.and(claim.role);
        }
        turn.holders += 1;
        Some(Ticket { claim, era: turn.era })
    }

    /// Gives a ticket back. Its request goes to `feed` as soon as its place is known.
    pub fn leave(
        &mut self,
        ticket: Ticket,
        request: Vec<u8>,
        reply: Option<Vec<u8>>,
        feed: &mut Feed,
    ) {
        let Claim { key, connection, role } = ticket.claim;
        self.update(key, |turn| {
            if ticket.era != turn.era {
                turn.overdue -= 1;
                return feed.push(Seen::Unplaced(Some(key)));
            }
            (turn.holders, turn.is_fresh, turn.age) = (turn.holders - 1, false, 0);
            let is_read = role == Role::Read;
            match reply {
                Some(reply) => turn.unsorted.push(Answered { connection, is_read, request, reply }),
                None => {
                    turn.is_spoiled |= !is_read;
                    feed.push(Seen::Unplaced(Some(key)));
                }
            }
            if turn.holders == 0 || turn.owner.is_some() || turn.role == Role::Read {
                turn.publish(key, feed);
            }
        });
    }

    /// Withdraws a claim that was not granted.
    pub fn withdraw(&mut self, claim: Claim) {
        self.update(claim.key, |turn| {
            turn.waiting.retain(|(other, _)| other.connection != claim.connection)
        });
    }

    /// Whether a turn has ended since the last call, and woken somebody who waited for that.
    pub fn take_handover(&mut self) -> bool {
        std::mem::take(&mut self.has_handed_over)
    }

    /// Lets time pass. Nobody waits longer than `patience` ticks for a request that gets no reply.
    pub fn tick(&mut self, patience: u32, feed: &mut Feed) {
        for (key, turn) in &mut self.keys {
            turn.age = turn.age.saturating_add(1);
            if turn.age > patience && turn.holders > 0 && !turn.waiting.is_empty() {
                turn.overdue += std::mem::take(&mut turn.holders);
                (turn.era, turn.is_spoiled) = (turn.era.wrapping_add(1), true);
                turn.publish(*key, feed);
                turn.wake_next();
            }
        }
    }

    /// Whether every request that was sent has been answered.
    pub fn is_idle(&self) -> bool {
        self.keys.values().all(|turn| turn.holders + turn.overdue == 0)
    }

    fn update(&mut self, key: KeyId, change: impl FnOnce(&mut Turn)) {
        let Entry::Occupied(mut entry) = self.keys.entry(key) else { return };
        let turn = entry.get_mut();
        change(turn);
        self.has_handed_over |= turn.wake_next();
        if turn.holders + turn.overdue == 0 && turn.waiting.is_empty() {
            entry.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::Receiver;

    use lockstep_php::Number;

    use super::*;
    use crate::feed::Parcel;

    const COUNT: Role = Role::Count(Number::Int(1));

    struct Key {
        turns: Turns,
        feed: Feed,
        parcels: Receiver<Parcel>,
    }

    impl Key {
        fn new() -> Self {
            let mut feed = Feed::default();
            Key { turns: Turns::default(), parcels: feed.outlet(), feed }
        }

        fn enter(&mut self, connection: u32, role: Role) -> Option<Ticket> {
            self.turns.enter(Claim { key: KeyId::of(b"k"), connection, role }, Waker::noop())
        }

        /// The connections of the requests that this publishes, or `None` for those with no place.
        fn leave(&mut self, ticket: Option<Ticket>, reply: Option<&str>) -> Vec<Option<u32>> {
            self.turns.leave(ticket.unwrap(), Vec::new(), reply.map(Vec::from), &mut self.feed);
            self.feed.flush();
            let connection = |seen: &Seen| match seen {
                Seen::Exchange { connection, .. } => Some(*connection),
                _ => None,
            };
            self.parcels
                .try_iter()
                .flat_map(|parcel| parcel.iter().map(connection).collect::<Vec<_>>())
                .collect()
        }
    }

    #[test]
    fn reads_share_a_turn_and_cannot_keep_a_write_waiting() {
        let mut key = Key::new();
        let [first, second] = [0, 1].map(|connection| key.enter(connection, Role::Read));
        assert!(key.enter(2, Role::Alone).is_none());
        assert_eq!(key.leave(first, Some("N;")), [Some(0)]);
        assert!(key.enter(0, Role::Read).is_none());
        assert_eq!(key.leave(second, Some("N;")), [Some(1)]);
        assert!(key.enter(0, Role::Read).is_none());
        let pipeline = [Role::Alone, Role::Read].map(|role| key.enter(2, role));
        assert!(key.enter(0, Role::Read).is_none());
        assert_eq!(pipeline.map(|ticket| key.leave(ticket, Some("b:1;"))), [[Some(2)]; 2]);
        let last = key.enter(0, Role::Read);
        assert_eq!(key.leave(last, Some("b:1;")), [Some(0)]);
        assert!(key.turns.keys.is_empty());
    }

    #[test]
    fn a_shared_turn_is_sorted_at_its_end_unless_a_reply_is_missing() {
        let mut key = Key::new();
        for (reply, published) in [(Some("i:1;"), [Some(1), Some(0)]), (None, [None, None])] {
            let [first, second] = [0, 1].map(|connection| key.enter(connection, COUNT));
            assert_eq!(key.leave(first, Some("i:2;")), []);
            assert_eq!(key.leave(second, reply), published);
        }
    }

    #[test]
    fn what_overtakes_an_unanswered_request_has_no_known_place() {
        let mut key = Key::new();
        let slow = key.enter(0, Role::Alone);
        assert!(key.enter(1, Role::Alone).is_none());
        key.turns.tick(0, &mut key.feed);
        let overtaking = key.enter(1, Role::Alone);
        assert!(key.enter(2, Role::Alone).is_none());
        assert_eq!([slow, overtaking].map(|ticket| key.leave(ticket, Some("b:1;"))), [[None]; 2]);
        let next = key.enter(2, Role::Alone);
        assert_eq!(key.leave(next, Some("b:1;")), [Some(2)]);
        assert!(key.turns.keys.is_empty());
    }
}
