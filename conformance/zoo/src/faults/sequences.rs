//! Faults that depend on what came before, or on how much did.

use std::sync::atomic::Ordering;

use lockstep_model::commands::Command::{Add, Cas, Delete, Get, Increment, Set};
use lockstep_model::commands::{FALSE, NULL, TRUE};

use super::{Fault, damage, sequential};
use crate::connection::Hook::Step;

pub(super) const FAULTS: &[Fault] = &[
    sequential(
        "digest-stale-after-increment",
        "the digest that a failed cas cached survives an increment",
        Step(|step| {
            match step.command {
                Cas { .. } if !step.entry.memo.is_empty() => step.run_on(&step.entry.memo.clone()),
                Cas { .. } => step.entry.memo = step.entry.value.clone(),
                _ => {}
            }
            if step.write.is_some() && !matches!(step.command, Increment { .. }) {
                step.entry.memo.clear();
            }
        }),
    ),
    sequential(
        "cas-matches-deleted",
        "cas still matches the value that delete removed",
        Step(|step| {
            if matches!(step.command, Cas { .. })
                && step.entry.value == NULL
                && step.write.is_none()
            {
                step.run_on(&step.entry.previous.clone());
            }
        }),
    ),
    sequential(
        "second-delete-revives",
        "deleting a deleted key removes the tombstone, and the value is back",
        Step(|step| {
            if *step.command == Delete && step.entry.value == NULL {
                step.write = Some(step.entry.previous.clone());
            }
        }),
    ),
    sequential(
        "counter-survives-delete",
        "after delete and add, increment goes on from the old counter",
        Step(|step| match step.command {
            Increment { .. } if step.write.is_some() => {
                if !step.entry.memo.is_empty() {
                    step.run_on(&step.entry.memo.clone());
                }
                step.entry.memo = step.reply.clone();
            }
            Set { .. } | Cas { .. } if step.write.is_some() => step.entry.memo.clear(),
            _ => {}
        }),
    ),
    sequential(
        "stale-tail-after-shrinking",
        "a value over 1 kB that shrinks by under 16 bytes keeps the old tail",
        Step(|step| {
            if let Some(value) = &mut step.write
                && value.len() > 1024
                && let Some(tail) =
                    step.entry.value.get(value.len()..).filter(|tail| tail.len() < 16)
            {
                value.extend_from_slice(tail);
            }
        }),
    ),
    sequential(
        "similar-write-skipped",
        "a write is skipped if its length and first and last 64 bytes are unchanged",
        Step(|step| {
            let old = &step.entry.value;
            step.write.take_if(|new| {
                let end = new.len().saturating_sub(64);
                new.len() == old.len()
                    && end > 64
                    && new[..64] == old[..64]
                    && new[end..] == old[end..]
            });
        }),
    ),
    sequential(
        "aba-set-skipped",
        "setting the value that a cas just replaced is taken for a duplicate",
        Step(|step| {
            if matches!(step.command, Set { value } if *value == step.entry.memo) {
                step.write = None;
            } else if step.write.is_some() {
                let is_cas = matches!(step.command, Cas { .. });
                step.entry.memo = if is_cas { step.entry.value.clone() } else { Vec::new() };
            }
        }),
    ),
    sequential(
        "growth-by-cas-damaged",
        "a cas that takes a value past 16 KiB damages its end",
        Step(|step| {
            if let (Cas { .. }, Some(value)) = (step.command, &mut step.write)
                && (step.entry.value.len()..value.len()).contains(&(16 << 10))
            {
                damage(value);
            }
        }),
    ),
    sequential(
        "small-over-large-lost",
        "a small value that replaces one over 100,000 bytes stays hidden behind it",
        Step(|step| {
            let was_large = step.entry.value.len() > 100_000;
            step.write.take_if(|value| was_large && value.len() < 64 && value != NULL);
        }),
    ),
    sequential(
        "failed-add-written-later",
        "the value of a failed add appears when the key is deleted",
        Step(|step| match step.command {
            Add { value } if step.reply == FALSE => step.entry.memo = value.clone(),
            Delete if !step.entry.memo.is_empty() => {
                step.write = Some(std::mem::take(&mut step.entry.memo))
            }
            _ => step.entry.memo.clear(),
        }),
    ),
    sequential(
        "hot-read-cache-misses-cas",
        "after 8 reads a key is cached, and cas does not invalidate it",
        Step(|step| match step.command {
            Get if !step.entry.memo.is_empty() => step.reply = step.entry.memo.clone(),
            Get if step.entry.idle_commands >= 7 => step.entry.memo = step.reply.clone(),
            Cas { .. } => {}
            _ if step.write.is_some() => step.entry.memo.clear(),
            _ => {}
        }),
    ),
    sequential(
        "miss-cached-per-connection",
        "a connection remembers its last miss until it writes",
        Step(|step| match step.command {
            Get if step.connection.memo.contains_key(step.key) => step.reply = NULL.into(),
            Get if step.reply == NULL => {
                step.connection.memo = [(step.key.into(), Vec::new())].into()
            }
            Get => {}
            _ => step.connection.memo.clear(),
        }),
    ),
    sequential(
        "third-repeat-deduplicated",
        "the third identical increment in a row is taken for a retry",
        Step(|step| {
            let request = match step.command {
                Increment { step: by } if step.write.is_some() => {
                    [step.key, format!("{by:?}").as_bytes()].concat()
                }
                _ => return step.connection.memo.clear(),
            };
            step.connection.memo.retain(|earlier, _| *earlier == request);
            let repeats = step.connection.memo.entry(request).or_default();
            repeats.push(0);
            if repeats.len() == 3 {
                step.sum_is(step.entry.value.clone());
            }
        }),
    ),
    sequential(
        "delete-takes-longer-key",
        "delete also removes the key last created, if that starts with it",
        Step(|step| {
            if step.creates() {
                step.store.memo = step.key.into();
            } else if *step.command == Delete
                && step.store.memo.starts_with(step.key)
                && step.store.memo != step.key
            {
                let longer = step.store.memo.clone();
                step.store.put(&longer, NULL.into());
            }
        }),
    ),
    sequential(
        "version-wraps-at-256",
        "every 256th write of a key is lost",
        Step(|step| {
            if step.write.is_some() && step.entry.writes % 256 == 255 {
                step.write = Some(step.entry.value.clone());
            }
        }),
    ),
    sequential(
        "log-wraps-at-32768",
        "every 32,768th write of the server is lost",
        Step(|step| {
            if step.write.is_some() && step.store.writes % 32_768 == 32_767 {
                step.write = Some(step.entry.value.clone());
            }
        }),
    ),
    sequential(
        "rehash-loses-a-key",
        "growing to 1024 keys loses one",
        Step(|step| {
            if step.creates() && step.store.live == 1023 {
                step.store.evict();
            }
        }),
    ),
    sequential(
        "delete-undone-while-growing",
        "while the table is moved, from 2,048 to 2,100 keys, a deleted key comes back",
        Step(|step| {
            if *step.command == Delete && (2048..2100).contains(&step.store.live) {
                step.write = None;
            }
        }),
    ),
    sequential(
        "increment-lost-while-shrinking",
        "while a table that held 1,024 keys falls from 256 to 200, increments go to the old one",
        Step(|step| {
            if step.store.live >= 1024 || step.store.live < 200 {
                step.store.memo = vec![1; usize::from(step.store.live >= 1024)];
            }
            if matches!(step.command, Increment { .. })
                && !step.store.memo.is_empty()
                && step.store.live < 256
            {
                step.write = None;
            }
        }),
    ),
    sequential(
        "full-at-10000-keys",
        "beyond 10,000 keys a new one is acknowledged and dropped",
        Step(|step| {
            if step.creates() && step.store.live >= 10_000 {
                step.write = None;
            }
        }),
    ),
    sequential(
        "untouched-key-expires",
        "a key is gone once 5000 writes have gone to others",
        Step(|step| {
            if step.entry.value != NULL && step.store.writes - step.entry.written_at > 5000 {
                step.run_on(NULL);
            }
        }),
    ),
    sequential(
        "large-write-evicts",
        "a value over 4 MB evicts the oldest key",
        Step(|step| {
            if step.write.as_ref().is_some_and(|value| value.len() > 4_000_000) {
                step.store.evict();
            }
        }),
    ),
    sequential(
        "add-unchecked-when-crowded",
        "with over 64 connections open, add always wins",
        Step(|step| {
            if let Add { value } = step.command
                && step.connection.shared.connections.load(Ordering::SeqCst) > 64
            {
                (step.reply, step.write) = (TRUE.into(), Some(value.clone()));
            }
        }),
    ),
];
