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
use crate::run::{Attempt, Failure, Outcome, Verdict};

/// A name, a requirement, what happens, and the situations that other cases can be in too.
pub const CASES: &[(&str, &str, Press, &str)] = &[
    ("many-connections", "survive.connections", crowds::many_connections, "many-connections"),
    (
        "stalled-claims",
        "survive.stalled-frames",
        crowds::stalled_claims,
        "many-connections frame-in-pieces value-over-4-mb",
    ),
    ("malformed-flood", "survive.malformed", crowds::malformed_flood, "refusal malformed-text"),
    ("unread-replies", "survive.fairness", crowds::unread_replies, LONG_VALUES),
    (
        "endless-pipeline",
        "survive.fairness",
        crowds::endless_pipeline,
        "frame-in-pieces pipeline deep-pipeline old-connection",
    ),
    (
        "colliding-keys",
        "survive.cost",
        cost::colliding_keys,
        "frame-in-pieces pipeline deep-pipeline long-key many-keys",
    ),
    ("colliding-array-keys", "survive.cost", cost::colliding_array_keys, LONG_VALUES),
    ("duplicate-array-keys", "survive.cost", cost::duplicate_array_keys, LONG_VALUES),
    ("web-of-references", "survive.cost", cost::web_of_references, LONG_VALUES),
    ("memory-pressure", "survive.memory", memory::fill_up, LONG_VALUES),
];
const LONG_VALUES: &str =
    "frame-in-pieces value-over-1-kb value-over-4-kb value-over-16-kb value-over-65-kb long-reply";
/// What the ordinary client does in each.
const COUNTING: &str = "increment increment-after-increment";

pub fn play(server: &mut Supervisor, press: Press, situations: &str, attempt: Attempt) -> Outcome {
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
        Err(Verdict::Failed(failure)) => {
            let situations = [situations, COUNTING].into_iter().flat_map(|it| it.split(' '));
            let situations = situations.map(|name| (name.to_owned(), 0)).collect();
            Outcome(aftermath.added_to(Failure { situations, ..*failure }).into(), operations)
        }
        judged => Outcome::of(judged, operations),
    }
}
