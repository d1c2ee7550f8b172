//! Faults that show when resources run short. They act out the symptom, and exhaust nothing.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use lockstep_model::frame::Framing::V1;

use super::{Fault, Kind};
use crate::connection::Connection;
use crate::connection::Event::{Flush, Frame, Opened, Read, Refused};
use crate::connection::Hook::{self, Event};

const STALL: Duration = Duration::from_secs(8);

pub(super) const FAULTS: &[Fault] = &[
    pressure(
        "crowd-loses-store",
        "the 1,024th connection at once loses the store",
        Event(|connection, event| {
            if matches!(event, Opened) && connection.shared.connections.load(SeqCst) >= 1024 {
                lose_store(connection);
            }
        }),
    ),
    pressure(
        "refuses-all-pressure",
        "frames over 1 kB are refused, and so are connections beyond the 50th",
        Event(|connection, event| {
            connection.is_closing |= match event {
                Opened => connection.shared.connections.load(SeqCst) > 50,
                Read(_) => V1.claimed_length(&connection.input) > Some(1000),
                _ => false,
            };
        }),
    ),
    pressure(
        "claims-reserved",
        "claimed lengths are reserved at once, and 1 GB of them loses the store",
        Event(|connection, event| {
            let claimed = V1.claimed_length(&connection.input).unwrap_or(0);
            if matches!(event, Read(_))
                && claimed * connection.shared.connections.load(SeqCst) > 1 << 30
            {
                lose_store(connection);
            }
        }),
    ),
    pressure(
        "refusals-leak",
        "each refusal leaks, and the 64th loses the store",
        Event(|connection, event| {
            if matches!(event, Refused) {
                let mut store = connection.shared.lock();
                store.memo.push(0);
                if store.memo.len() == 64 {
                    store.entries.clear();
                }
            }
        }),
    ),
    pressure(
        "blocking-write",
        "the store stays locked while long replies wait for their reader",
        Event(|connection, event| {
            if matches!(event, Flush)
                && connection.replies.iter().map(Vec::len).sum::<usize>() > 32 << 20
            {
                stall_everyone(connection);
            }
        }),
    ),
    pressure(
        "pipeline-hogs",
        "a connection that keeps sending is served to the exclusion of all others",
        Event(|connection, event| {
            if connection.frames == 100
                && matches!(event, Frame(it) if it.ends_with(b"missing\";}"))
            {
                stall_everyone(connection);
            }
        }),
    ),
    pressure(
        "unseeded-hash",
        "keys with one \"times 33\" hash share a chain",
        Event(|_, event| {
            if matches!(event, Frame(payload) if super::contains(payload, &b"Ez".repeat(11))) {
                sleep(Duration::from_millis(1));
            }
        }),
    ),
    pressure(
        "references-expanded",
        "each reference is followed again wherever it stands",
        Event(|_, event| {
            if let Frame(payload) = event {
                let references = memchr::memmem::find_iter(payload, b";R:").count();
                sleep(Duration::from_micros(100) * references as u32);
            }
        }),
    ),
    pressure(
        "evicts-when-full",
        "beyond 4 MB, the oldest long value is evicted",
        Event(|connection, event| {
            if matches!(event, Flush) {
                let entries = &mut connection.shared.lock().entries;
                if entries.values().map(|entry| entry.value.len()).sum::<usize>() > 4 << 20 {
                    let long = entries.iter().filter(|(_, entry)| entry.value.len() > 1000);
                    let oldest = long.min_by_key(|(_, entry)| entry.written_at);
                    oldest.map(|(key, _)| key.clone()).map(|key| entries.remove(&key));
                }
            }
        }),
    ),
];

const fn pressure(name: &'static str, description: &'static str, hook: Hook) -> Fault {
    Fault { name, kind: Kind::Pressure, description, hook }
}

fn lose_store(connection: &Connection) {
    connection.shared.lock().entries.clear();
}

fn stall_everyone(connection: &Connection) {
    let _store = connection.shared.lock();
    sleep(STALL);
}
