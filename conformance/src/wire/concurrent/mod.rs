//! Several connections at once, racing on purpose, judged by the linearizability checker.

mod judge;
mod padding;
mod record;
mod workload;

use std::time::Duration;

use super::explain::actual;
use super::script::Event;
use super::session::Session;
use crate::report::Failure;
use crate::suite::{CaseInfo, Verdict};
use crate::{interrupt, requirements};
pub use record::{Call, Plan, Recording, record};
pub use workload::{FAULT_WORKLOADS, WORKLOADS, Workload};

/// How long each case records in a default check.
const DURATION: Duration = Duration::from_millis(100);

/// Each workload, with its entry in the catalogue.
pub(super) fn cases() -> impl Iterator<Item = (CaseInfo, &'static Workload)> {
    WORKLOADS.iter().map(|workload| (info(workload), workload))
}

fn info(workload: &Workload) -> CaseInfo {
    CaseInfo {
        name: format!("concurrent/{}", workload.name),
        requirement: requirements::find("command.atomic")
            .expect("the built-in requirements name it"),
        is_random: true,
    }
}

/// Runs one, and says how many operations it checked.
pub(super) fn run_case(
    session: &mut Session<'_>,
    workload: &Workload,
    seed: u64,
    expects_failure: bool,
) -> (Verdict, u64) {
    let rules = session.rules(expects_failure);
    let recording = record::record_guarded(
        &Plan {
            workload,
            addresses: &[session.target().address().clone()],
            framing: session.endpoint().framing,
            seed,
            duration: DURATION,
            timeout: rules.timeout,
            reconnects: false,
        },
        session.target().guard(),
    );
    // A failure to read it shows again when the keys are deleted.
    let _ = session.read_witness();
    let cleanup = match session.trial(&[], &[], &recording.keys(), rules) {
        Ok(cleanup) => cleanup,
        Err(breach) => return (Verdict::Skipped(breach.left_out()), 0),
    };
    let incident = recording.incidents.first().or(cleanup.event());
    let verdict = match (recording.judge(), incident) {
        (Verdict::Failed(failure), _) => Verdict::Failed(failure),
        (_, Some(Event::Withheld(breach))) => Verdict::Skipped(breach.left_out()),
        (_, Some(event)) => {
            let mut failure = Failure::new(format!(
                "the target stopped answering one of {} busy connections",
                workload.connections
            ));
            failure.detail("actual", actual(event, &recording.namespace));
            failure.log = cleanup.log.clone();
            Verdict::Failed(Box::new(failure))
        }
        _ if interrupt::requested() => Verdict::Unknown("not run: interrupted".to_owned()),
        (verdict, None) => verdict,
    };
    if let Some(event) = incident.filter(|_| !expects_failure) {
        session.note_failure(event);
    }
    (verdict, recording.history.len() as u64)
}
