//! One short recording, as a case.

use std::time::Duration;

use super::recorder::{Plan, record_guarded};
use super::workload::Workload;
use crate::interrupt;
use crate::run::{Attempt, Failure, Outcome, Verdict};
use crate::server::explain::actual;
use crate::server::supervisor::Supervisor;
use crate::target::{Endpoint, Event};

const DURATION: Duration = Duration::from_millis(100);

pub fn race(server: &mut Supervisor, workload: &Workload, attempt: Attempt) -> Outcome {
    let (Endpoint { address, framing, guard }, Attempt { seed, timeout, .. }) =
        (server.endpoint(), attempt);
    let (addresses, duration) = (std::slice::from_ref(address), DURATION);
    let plan = Plan { workload, addresses, framing, seed, duration, timeout, reconnects: false };
    let recording = record_guarded(&plan, guard);
    // A failure to read it shows again when the keys are deleted.
    let _ = server.read_witness();
    let cleanup = match server.trial(&[], &[], &recording.keys(), attempt.into()) {
        Ok(cleanup) => cleanup,
        Err(breach) => return Outcome(Verdict::Skipped(breach.left_out()), 0),
    };
    let verdict = match (recording.judge(), recording.incidents.first().or(cleanup.event())) {
        (Verdict::Failed(failure), _) => Verdict::Failed(failure),
        (_, Some(Event::Withheld(breach))) => Verdict::Skipped(breach.left_out()),
        (_, Some(event)) => {
            let summary = format!(
                "the target stopped answering one of {} busy connections",
                workload.connections
            );
            let failure = Failure::new(summary).actual(actual(event, &recording.namespace));
            Failure { log: cleanup.log.clone(), is_hang: event.is_timeout(), ..failure }.into()
        }
        _ if interrupt::requested() => Verdict::CutShort,
        (verdict, None) => verdict,
    };
    Outcome(verdict, recording.history.len() as u64)
}
