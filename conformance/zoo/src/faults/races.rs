//! Faults that only overlapping requests show. Each lets go of the lock for a moment.

use std::thread;

use lockstep_model::commands::Command::{self, Add, Cas, Delete, Get, Increment, Set};
use lockstep_model::commands::{self, NULL, TRUE};
use lockstep_php::Number;

use super::{Fault, concurrent};
use crate::connection::Connection;
use crate::connection::Hook::Unlocked;

pub(super) const FAULTS: &[Fault] = &[
    concurrent(
        "add-races",
        "add checks, then writes",
        Unlocked(|connection, key, command| {
            matches!(command, Add { .. }).then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "cas-races",
        "cas compares, then writes",
        Unlocked(|connection, key, command| {
            matches!(command, Cas { .. }).then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "increment-races",
        "increment reads, then writes",
        Unlocked(|connection, key, command| {
            matches!(command, Increment { .. })
                .then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "large-cas-races",
        "cas hashes a value over 16 KiB outside the lock",
        Unlocked(|connection, key, command| {
            let is_large = connection.shared.lock().value(key).len() > 16 << 10;
            (is_large && matches!(command, Cas { .. }))
                .then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "float-increment-races",
        "an increment by a float reads, then writes",
        Unlocked(|connection, key, command| {
            matches!(command, Increment { step: Some(Number::Float(_)) })
                .then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "array-cas-races",
        "cas hashes an array outside the lock",
        Unlocked(|connection, key, command| {
            let is_array =
                matches!(command, Cas { .. }) && connection.shared.lock().value(key)[0] == b'a';
            is_array.then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "first-add-races",
        "two adds can both create a key that has never existed",
        Unlocked(|connection, key, command| {
            let is_new =
                connection.shared.lock().entries.get(key).is_none_or(|entry| entry.writes == 0);
            (is_new && matches!(command, Add { .. }))
                .then(|| read_then_write(connection, key, command))?
        }),
    ),
    concurrent(
        "increment-revives",
        "increment checks that the key exists, then adds atomically",
        Unlocked(|connection, key, command| {
            let Increment { .. } = command else { return None };
            let before = read(connection, key);
            window();
            let mut store = connection.shared.lock();
            let effect = commands::step(&before, command).filter(|_| store.value(key) == NULL)?;
            store.put(key, effect.write?);
            Some(effect.reply)
        }),
    ),
    concurrent(
        "increment-rereads",
        "increment adds atomically, then reads its answer",
        Unlocked(|connection, key, command| {
            let Increment { .. } = command else { return None };
            let mut store = connection.shared.lock();
            let sum = commands::step(store.value(key), command)?.write?;
            store.put(key, sum);
            drop(store);
            window();
            Some(read(connection, key))
        }),
    ),
    concurrent(
        "set-removes-then-inserts",
        "a key is missing for a moment during set",
        Unlocked(|connection, key, command| {
            let Set { .. } = command else { return None };
            connection.shared.lock().put(key, NULL.into());
            window();
            None
        }),
    ),
    concurrent(
        "delete-happens-twice",
        "delete marks the key, then removes whatever it holds",
        Unlocked(|connection, key, command| {
            let Delete = command else { return None };
            connection.shared.lock().put(key, NULL.into());
            window();
            None
        }),
    ),
    concurrent(
        "failed-cas-shows",
        "cas writes first, and puts the old value back if it should not have",
        Unlocked(|connection, key, command| {
            let Cas { value, .. } = command else { return None };
            let mut store = connection.shared.lock();
            let old = store.value(key).to_vec();
            let effect = commands::step(&old, command)?;
            store.put(key, value.clone());
            drop(store);
            window();
            let mut store = connection.shared.lock();
            if effect.reply != TRUE && store.value(key) == value {
                store.put(key, old);
            }
            Some(effect.reply)
        }),
    ),
    concurrent(
        "torn-read",
        "get copies a value over 4 KiB in two halves",
        Unlocked(|connection, key, command| {
            let Get = command else { return None };
            let mut value = Some(read(connection, key)).filter(|value| value.len() > 4096)?;
            window();
            let (later, half) = (read(connection, key), value.len() / 2);
            if later.len() == value.len() {
                value[half..].copy_from_slice(&later[half..]);
            }
            Some(value)
        }),
    ),
    concurrent(
        "reply-buffer-shared",
        "gets of any keys pass through one buffer",
        Unlocked(|connection, key, command| {
            let Get = command else { return None };
            let value = read(connection, key);
            connection.shared.lock().memo = value;
            window();
            Some(connection.shared.lock().memo.clone())
        }),
    ),
    concurrent(
        "read-joins-earlier-read",
        "a get takes the answer of one in progress, though a write came between",
        Unlocked(|connection, key, command| {
            let Get = command else { return None };
            let mut store = connection.shared.lock();
            let entry = store.entries.get_mut(key)?;
            if !entry.memo.is_empty() {
                return Some(entry.memo.clone());
            }
            entry.memo = entry.value.clone();
            drop(store);
            window();
            Some(std::mem::take(&mut connection.shared.lock().entries.get_mut(key)?.memo))
        }),
    ),
    concurrent(
        "inserts-collide",
        "of two new keys inserted at the same moment, one is lost",
        Unlocked(|connection, key, command| {
            let Set { value } = command else { return None };
            let mut store = connection.shared.lock();
            (store.value(key) == NULL).then(|| store.memo = key.into())?;
            drop(store);
            window();
            let mut store = connection.shared.lock();
            if store.memo == key {
                store.put(key, value.clone());
            }
            Some(TRUE.into())
        }),
    ),
];

/// As wide as being preempted, and under a microsecond when no other thread wants the core.
fn window() {
    thread::yield_now();
}

fn read(connection: &Connection, key: &[u8]) -> Vec<u8> {
    connection.shared.lock().value(key).to_vec()
}

fn read_then_write(connection: &Connection, key: &[u8], command: &Command) -> Option<Vec<u8>> {
    let effect = commands::step(&read(connection, key), command)?;
    if let Some(value) = effect.write {
        window();
        connection.shared.lock().put(key, value);
    }
    Some(effect.reply)
}
