//! Faults that show when resources run short. They act out the symptom, and exhaust nothing.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use lockstep_wire::frame;

use super::{Fault, Kind};
use crate::session::Event::{Flush, Frame, Opened, Read, Refused};
use crate::session::Hook::{self, Event};
use crate::session::Session;

const STALL: Duration = Duration::from_secs(8);

pub(super) const FAULTS: &[Fault] = &[
    pressure(
        "crowd-loses-store",
        "limits/many-connections",
        "the 1,024th connection at once loses the store",
        Event(|session, event| {
            if matches!(event, Opened) && session.shared.connections.load(SeqCst) >= 1024 {
                lose_store(session);
            }
        }),
    ),
    pressure(
        "claims-reserved",
        "limits/stalled-claims",
        "claimed lengths are reserved at once, and 1 GB of them loses the store",
        Event(|session, event| {
            let claimed = frame::claimed_length(&session.input).unwrap_or(0);
            if matches!(event, Read(_))
                && claimed * session.shared.connections.load(SeqCst) > 1 << 30
            {
                lose_store(session);
            }
        }),
    ),
    pressure(
        "refusals-leak",
        "limits/malformed-flood",
        "each refusal leaks, and the 64th loses the store",
        Event(|session, event| {
            if matches!(event, Refused) {
                let mut store = session.shared.lock();
                store.memo.push(0);
                if store.memo.len() == 64 {
                    store.entries.clear();
                }
            }
        }),
    ),
    pressure(
        "blocking-write",
        "limits/unread-replies",
        "the store stays locked while long replies wait for their reader",
        Event(|session, event| {
            if matches!(event, Flush)
                && session.replies.iter().map(Vec::len).sum::<usize>() > 32 << 20
            {
                stall_everyone(session);
            }
        }),
    ),
    pressure(
        "pipeline-hogs",
        "limits/endless-pipeline",
        "a connection that keeps sending is served to the exclusion of all others",
        Event(|session, event| {
            if matches!(event, Frame(_)) && session.frames == 100 {
                stall_everyone(session);
            }
        }),
    ),
    pressure(
        "unseeded-hash",
        "limits/colliding-keys",
        "keys with one \"times 33\" hash share a chain",
        Event(|_, event| {
            if matches!(event, Frame(payload) if super::contains(payload, &b"Ez".repeat(11))) {
                sleep(Duration::from_millis(1));
            }
        }),
    ),
    pressure(
        "references-expanded",
        "limits/web-of-references",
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
        "limits/memory-pressure",
        "beyond 4 MB, the oldest long value is evicted",
        Event(|session, event| {
            if matches!(event, Flush) {
                let entries = &mut session.shared.lock().entries;
                if entries.values().map(|entry| entry.value.len()).sum::<usize>() > 4 << 20 {
                    let long = entries.iter().filter(|(_, entry)| entry.value.len() > 1000);
                    let oldest = long.min_by_key(|(_, entry)| entry.written_at);
                    oldest.map(|(key, _)| key.clone()).map(|key| entries.remove(&key));
                }
            }
        }),
    ),
];

const fn pressure(
    name: &'static str,
    case: &'static str,
    description: &'static str,
    hook: Hook,
) -> Fault {
    Fault { name, kind: Kind::Pressure(case), description, hook }
}

fn lose_store(session: &Session) {
    session.shared.lock().entries.clear();
}

fn stall_everyone(session: &Session) {
    let _store = session.shared.lock();
    sleep(STALL);
}
