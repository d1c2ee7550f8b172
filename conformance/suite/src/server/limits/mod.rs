//! Cases that press on a server's resources. It may refuse or slow down whoever presses, but it
//! must go on serving others and lose nothing. Each first proves that the server takes the ordinary
//! form of its pressure. They run only on a disposable target.

mod cost;
mod crowds;
mod memory;
mod pressure;

use self::pressure::{Press, Pressure};
use super::supervisor::Supervisor;
use crate::interrupt;
use crate::run::{Attempt, Outcome, Verdict};

/// A name, a requirement, and what happens.
pub const CASES: &[(&str, &str, Press)] = &[
    ("many-connections", "survive.connections", crowds::many_connections),
    ("stalled-claims", "survive.stalled-frames", crowds::stalled_claims),
    ("malformed-flood", "survive.malformed", crowds::malformed_flood),
    ("unread-replies", "survive.fairness", crowds::unread_replies),
    ("endless-pipeline", "survive.fairness", crowds::endless_pipeline),
    ("colliding-keys", "survive.cost", cost::colliding_keys),
    ("colliding-array-keys", "survive.cost", cost::colliding_array_keys),
    ("duplicate-array-keys", "survive.cost", cost::duplicate_array_keys),
    ("web-of-references", "survive.cost", cost::web_of_references),
    ("memory-pressure", "survive.memory", memory::fill_up),
];

pub fn play(server: &mut Supervisor, press: Press, attempt: Attempt) -> Outcome {
    if server.is_live() {
        return Outcome(Verdict::left_out(), 0);
    }
    server.server.take_log();
    server.timeout = attempt.timeout;
    let mut pressure = Pressure::new(server.endpoint(), attempt.timeout, server.lanes);
    let judged = pressure.witnessed(press);
    let Pressure { operations, written, .. } = pressure;
    let aftermath = server.clean_up(&written, false);
    match judged {
        _ if interrupt::requested() => Outcome(Verdict::CutShort, operations),
        Err(Verdict::Failed(failure)) => Outcome(aftermath.added_to(*failure).into(), operations),
        judged => Outcome::of(judged, operations),
    }
}
