//! Cases that press on a server's resources. It may refuse or slow down whoever presses, but it
//! must go on serving others and lose nothing. They run only on a disposable target.

mod cost;
mod crowds;
mod memory;
mod scene;

use self::scene::{Outcome, Scene};
use super::check::LEFT_OUT;
use super::session::Session;
use crate::suite::{CaseInfo, Verdict};
use crate::{interrupt, requirements};

/// A name, a requirement, and what happens.
pub(super) type Case = (&'static str, &'static str, fn(&mut Scene<'_>) -> Outcome);

const CASES: &[Case] = &[
    ("many-connections", "survive.connections", crowds::many_connections),
    ("stalled-claims", "survive.stalled-frames", crowds::stalled_claims),
    ("malformed-flood", "survive.malformed", crowds::malformed_flood),
    ("unread-replies", "survive.fairness", crowds::unread_replies),
    ("endless-pipeline", "survive.fairness", crowds::endless_pipeline),
    ("colliding-keys", "survive.cost", cost::colliding_keys),
    ("colliding-array-keys", "survive.cost", cost::colliding_array_keys),
    ("duplicate-array-keys", "survive.cost", cost::duplicate_array_keys),
    ("web-of-references", "survive.cost", cost::web_of_references),
    ("memory-pressure", "survive.memory", memory::pressure),
];

/// Each case, with its entry in the catalogue.
pub(super) fn cases() -> impl Iterator<Item = (CaseInfo, &'static Case)> {
    CASES.iter().map(|case| (info(case), case))
}

fn info((name, requirement, _): &Case) -> CaseInfo {
    CaseInfo {
        name: format!("limits/{name}"),
        requirement: requirements::find(requirement).expect("the built-in requirements name it"),
        is_random: false,
    }
}

/// Runs one, and says how many operations it checked.
pub(super) fn run_case(
    session: &mut Session<'_>,
    (.., play): &Case,
    expects_failure: bool,
) -> (Verdict, u64) {
    if session.is_live() {
        return (Verdict::Skipped(LEFT_OUT.to_owned()), 0);
    }
    session.take_log();
    let rules = session.rules(false);
    let mut scene = Scene::new(session.endpoint(), rules.timeout);
    let outcome = scene.witnessed(*play);
    let Scene { operations, written, unexpected, .. } = scene;
    if let Some(event) = unexpected.filter(|_| !expects_failure) {
        session.note_failure(&event);
    }
    let is_clean = session.remove(&written, rules.timeout).is_ok();
    let log = session.take_log();
    if !is_clean {
        session.revive();
    }
    let verdict = match outcome {
        _ if interrupt::requested() => Verdict::Unknown("not run: interrupted".to_owned()),
        Ok(()) => Verdict::Passed,
        Err(Verdict::Failed(mut failure)) => {
            failure.log = log;
            Verdict::Failed(failure)
        }
        Err(other) => other,
    };
    (verdict, operations)
}
