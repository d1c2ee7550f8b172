//! Cases that press on a server's resources. It may refuse or slow down whoever presses, but it
//! must go on serving others and lose nothing. They run only on a disposable target.

mod cost;
mod crowds;
mod memory;
mod scene;

use std::time::Instant;

use self::scene::{Outcome, Scene};
use super::check::LEFT_OUT;
use super::session::Session;
use crate::suite::{CaseInfo, Run, Verdict};
use crate::{interrupt, requirements};

/// A name, a requirement, and what happens.
type Case = (&'static str, &'static str, fn(&mut Scene<'_>) -> Outcome);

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

/// Their entries in the catalogue.
pub fn catalogue() -> impl Iterator<Item = CaseInfo> {
    CASES.iter().map(info)
}

fn info((name, requirement, _): &Case) -> CaseInfo {
    CaseInfo {
        name: format!("limits/{name}"),
        requirement: requirements::find(requirement).expect("the built-in requirements name it"),
        is_random: false,
    }
}

/// Runs the cases that `run` wants, and calls `after_each` in between.
pub fn run_all(
    run: &mut Run,
    session: &mut Session<'_>,
    after_each: impl Fn(&mut Run, &Session<'_>),
) {
    for case in CASES {
        let (info, started) = (info(case), Instant::now());
        if run.wants(&info) {
            let (verdict, operations) = if session.is_disposable() {
                run_case(session, case)
            } else {
                (Verdict::Skipped(LEFT_OUT.to_owned()), 0)
            };
            run.record(&info, verdict, operations, started.elapsed());
            after_each(run, session);
        }
    }
}

fn run_case(session: &mut Session<'_>, (.., play): &Case) -> (Verdict, u64) {
    session.take_log();
    let rules = session.rules(false);
    let mut scene = Scene::new(session.endpoint(), rules.timeout);
    let outcome = scene.witnessed(*play);
    let (operations, written) = (scene.operations, scene.written);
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
