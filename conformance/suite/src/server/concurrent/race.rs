//! One recording, as a case.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::recorder::{Plan, Recording, record_guarded};
use super::steering::steered;
use super::workload::Workload;
use crate::interrupt;
use crate::run::{Attempt, Avoided, Failure, Outcome, Verdict};
use crate::server::explain::actual;
use crate::server::supervisor::Supervisor;
use crate::target::{Endpoint, Event};

/// A race that has begun.
pub struct Running {
    workload: Workload,
    recorder: JoinHandle<Recording>,
    restarts: u32,
    avoided: Avoided,
    is_over: Arc<AtomicBool>,
}

/// Plays `workload`, or as much of it as keeps out of the avoided situations.
pub fn race(
    server: &mut Supervisor,
    workload: &Workload,
    attempt: Attempt,
    avoided: &Avoided,
) -> Outcome {
    let reason = "left out, as they cannot keep clear of a fault that is already known";
    match steered(workload, avoided) {
        Some(workload) => {
            Running::start(server, workload, attempt, avoided).finish(server, attempt)
        }
        None => Outcome(Verdict::Skipped(reason.to_owned()), 0),
    }
}

impl Running {
    pub fn start(
        server: &Supervisor,
        workload: Workload,
        attempt: Attempt,
        avoided: &Avoided,
    ) -> Self {
        let (Endpoint { address, framing, guard }, Attempt { seed, timeout, .. }) =
            (server.endpoint(), attempt);
        let (addresses, guard, own) = ([address.clone()], guard.cloned(), workload.clone());
        let is_over = Arc::new(AtomicBool::new(false));
        let own_is_over = is_over.clone();
        let recorder = thread::spawn(move || {
            let (workload, addresses, duration) = (&own, &addresses[..], Duration::ZERO);
            let plan =
                Plan { workload, addresses, framing, seed, duration, timeout, reconnects: false };
            record_guarded(&plan, guard.as_ref(), &own_is_over)
        });
        Running { workload, recorder, restarts: server.restarts, avoided: avoided.clone(), is_over }
    }

    /// Ends it at once, and removes its keys.
    pub fn abandon(self, server: &mut Supervisor, attempt: Attempt) {
        self.is_over.store(true, Ordering::Relaxed);
        self.finish(server, attempt);
    }

    /// Waits for its end, removes its keys and judges it.
    pub fn finish(self, server: &mut Supervisor, attempt: Attempt) -> Outcome {
        let recording = self.recorder.join().expect("no connection panics");
        let is_spoilt = server.restarts != self.restarts;
        // A failure to read it shows again when the keys are deleted.
        let _ = server.read_witness();
        server.timeout = attempt.timeout;
        let aftermath = server.clean_up(&recording.keys(), !recording.incidents.is_empty());
        let incident = recording.incidents.first().or(aftermath.event.as_ref());
        let verdict = match (recording.judge_avoiding(&self.avoided), incident) {
            _ if is_spoilt => Verdict::disturbed(),
            (_, Some(Event::Withheld(breach))) => (*breach).into(),
            (Verdict::Failed(mut failure), _) => {
                failure
                    .situations
                    .extend(self.workload.values.name().map(|it| (format!("racing-{it}"), 0)));
                aftermath.added_to(*failure).into()
            }
            (_, Some(event)) => {
                let connections = self.workload.connections;
                let summary =
                    format!("the target stopped answering one of {connections} busy connections");
                let failure = Failure::new(summary).actual(actual(event, &recording.namespace));
                aftermath.added_to(Failure { is_hang: event.is_timeout(), ..failure }).into()
            }
            _ if interrupt::requested() => Verdict::CutShort,
            (verdict, None) => verdict,
        };
        Outcome(verdict, recording.history.len() as u64)
    }
}
