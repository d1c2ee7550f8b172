//! Faults that depend on the clock, or on what has arrived by a certain moment.

use std::time::{Duration, SystemTime};

use lockstep_model::commands::Command::Increment;
use lockstep_model::commands::NULL;

use super::{Fault, Kind};
use crate::connection::Event::{Flush, Read};
use crate::connection::Hook::{self, Event, Step};

pub(super) const FAULTS: &[Fault] = &[
    timed(
        "half-close-drops-requests",
        "what arrives together with the end of input is never run",
        Event(|connection, event| {
            if matches!(event, Read(_)) && connection.is_half_closed() {
                connection.input.clear();
            }
        }),
    ),
    timed(
        "half-close-drops-replies",
        "no reply is sent once the input has ended",
        Event(|connection, event| {
            if matches!(event, Flush) && connection.is_half_closed() {
                connection.replies.clear();
            }
        }),
    ),
    timed(
        "pause-in-frame-closes",
        "a pause of two seconds inside a frame closes the connection",
        Event(|connection, event| {
            connection.is_closing |= connection.silence > Duration::from_secs(2)
                && matches!(event, Read(count) if count < connection.input.len());
        }),
    ),
    timed(
        "idle-connection-closed",
        "a connection is closed after four idle seconds",
        Event(|connection, event| {
            connection.is_closing |=
                matches!(event, Read(_)) && connection.silence > Duration::from_secs(4);
        }),
    ),
    timed(
        "keys-expire",
        "a key is gone four seconds after its last write",
        Step(|step| {
            if step.entry.written_time.elapsed() > Duration::from_secs(4) {
                step.run_on(NULL);
            }
        }),
    ),
    timed(
        "snapshot-loses-increments",
        "for 10 ms in every second, an increment is answered and not stored",
        Step(|step| {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            if matches!(step.command, Increment { .. }) && now.subsec_millis() < 10 {
                step.write = None;
            }
        }),
    ),
];

const fn timed(name: &'static str, description: &'static str, hook: Hook) -> Fault {
    Fault { name, kind: Kind::Timed, description, hook }
}
