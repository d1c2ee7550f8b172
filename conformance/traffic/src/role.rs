//! Which requests for one key may overlap at the server, because their replies tell their order.

use std::sync::LazyLock;

use lockstep_model::commands::{self, NULL, TRUE, md5_hex};
use lockstep_model::request::{Request, interpret};
use lockstep_php::{Lexer, Number, Token};
use lockstep_wire::Command;

/// What a request does, or what several have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// Changes nothing.
    Read,
    /// Adds this step, so the sums run one way.
    Count(Number),
    /// Replaces the value with this digest, which only the first to change it can do.
    Race([u8; 32]),
    /// Anything else. Of two overlapping `set`s, either may have been the last.
    #[default]
    Alone,
}

/// A request of a turn, and its reply.
#[derive(Debug)]
pub(super) struct Answered {
    pub connection: u32,
    pub is_read: bool,
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
}

impl Role {
    pub fn of(command: &Command<'_>) -> Self {
        static MISSING: LazyLock<Option<[u8; 32]>> =
            LazyLock::new(|| md5_hex(NULL).as_bytes().try_into().ok());
        match command {
            Command::Get => Role::Read,
            Command::Increment(step) => step.map_or(Role::Alone, Role::Count),
            Command::Cas { md5, .. } => md5.map_or(Role::Alone, Role::Race),
            Command::Add(_) => MISSING.map_or(Role::Alone, Role::Race),
            Command::Set(_) | Command::Delete => Role::Alone,
        }
    }

    /// The role of both together.
    pub fn and(self, other: Role) -> Role {
        match (self, other) {
            (Role::Read, role) | (role, Role::Read) => role,
            _ if self == other => self,
            _ => Role::Alone,
        }
    }

    /// Puts overlapping requests in an order that gives their replies, and leaves the same value.
    pub fn sort(self, turn: &mut [Answered]) {
        match self {
            Role::Count(step) => sort_counts(step, turn),
            Role::Race(digest) => sort_race(&digest, turn),
            Role::Read | Role::Alone => {}
        }
    }
}

fn sort_counts(step: Number, turn: &mut [Answered]) {
    let is_falling = matches!(step, Number::Int(..0) | Number::Float(..0.0));
    let sums = turn.iter().filter(|answered| !answered.is_read);
    let mut sums: Vec<(Number, Vec<u8>)> = sums
        .filter_map(|answered| match Lexer::new(&answered.reply).token() {
            Ok(Token::Scalar(sum)) => Some((sum.numeric()?, answered.reply.clone())),
            _ => None,
        })
        .collect();
    // Integers come first, as a sum that has become a float stays one.
    sums.sort_by(|(left, _), (right, _)| {
        let order = match (left, right) {
            (Number::Int(left), Number::Int(right)) => left.cmp(right),
            (Number::Float(left), Number::Float(right)) => left.total_cmp(right),
            _ => return matches!(right, Number::Int(_)).cmp(&matches!(left, Number::Int(_))),
        };
        if is_falling { order.reverse() } else { order }
    });
    // A read of none of the sums came before them all.
    turn.sort_by_cached_key(|answered| {
        (sums.iter().position(|(_, sum)| *sum == answered.reply), answered.is_read)
    });
}

fn sort_race(digest: &[u8], turn: &mut [Answered]) {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Place {
        Before,
        Change,
        After,
    }
    let has_won = |answered: &Answered| !answered.is_read && answered.reply == TRUE;
    let winners = turn.iter().filter(|answered| has_won(answered)).count();
    if winners == 0 {
        return;
    }
    let is_old = |value: &[u8]| md5_hex(value).as_bytes() == digest;
    // Reads find one of two values, which may be long, so neither is hashed twice.
    let mut values: Vec<&[u8]> =
        turn.iter().filter(|answered| answered.is_read).map(|read| &*read.reply).collect();
    values.sort_unstable();
    values.dedup();
    let old = values.into_iter().find(|value| is_old(value)).map(<[u8]>::to_vec);
    let stores_old = |request: &[u8]| {
        use commands::Command::{Add, Cas};
        matches!(interpret(request),
            Request::Command { command: Add { value } | Cas { value, .. }, .. } if is_old(&value))
    };
    turn.sort_by_cached_key(|answered| match has_won(answered) {
        true if winners > 1 && stores_old(&answered.request) => Place::Before,
        true => Place::Change,
        false if answered.is_read && old.as_ref() == Some(&answered.reply) => Place::Before,
        false => Place::After,
    });
}

#[cfg(test)]
mod tests {
    use lockstep_model::storage::Storage;
    use lockstep_wire::Decoder;

    use super::*;
    use lockstep_model::stock;

    #[test]
    fn whatever_may_overlap_is_sorted_into_an_order_that_replays() {
        let values = [
            "N;",
            "i:0;",
            "i:1;",
            "i:-3;",
            "d:0.5;",
            "d:-1.0E+25;",
            "d:INF;",
            "d:-INF;",
            "d:NAN;",
            "b:1;",
            r#"s:1:"1";"#,
            "i:9223372036854775805;",
            "i:-9223372036854775804;",
        ];
        let (mut random, key) = (fastrand::Rng::with_seed(1), b"i:1;");
        for _ in 0..20_000 {
            let mut value = || values[random.usize(..values.len())].as_bytes();
            let (start, step, news) = (value(), value(), [value(), value(), value()]);
            let digest = md5_hex(start).into_bytes();
            let mut original = Storage::default();
            original.serve(&interpret(&stock::set(key, start)));
            let (mut copy, mut role, mut turn) = (original.clone(), Role::Read, Vec::new());
            for _ in 0..12 {
                let new = [start, news[random.usize(..3)]][random.usize(..2)];
                let request = match random.u8(..5) {
                    0 => stock::increment(key, step),
                    1 => stock::cas(key, &digest, new),
                    2 => stock::add(key, new),
                    _ => stock::get(key),
                };
                let own = Role::of(&Decoder::default().decode(&request).unwrap().command);
                if role.and(own) != Role::Alone {
                    role = role.and(own);
                    let reply = original.serve(&interpret(&request)).reply.unwrap();
                    turn.push(Answered {
                        connection: 0,
                        is_read: own == Role::Read,
                        request,
                        reply,
                    });
                }
            }
            random.shuffle(&mut turn);
            role.sort(&mut turn);
            for Answered { request, reply, .. } in &turn {
                assert_eq!(
                    copy.serve(&interpret(request)).reply.as_ref(),
                    Some(reply),
                    "{role:?} on {}",
                    start.escape_ascii()
                );
            }
            assert_eq!(copy.value(b"1"), original.value(b"1"));
        }
    }
}
