//! Tests the tester: a default `check` must catch every fault of the zoo, and pass a correct server.
//!
//! `ZOO` chooses a longer trial instead, of those in [`main`]. `ZOO_SEEDS=20` tries twenty seeds, and
//! `--nocapture` shows what caught each fault.

mod support;

use std::collections::BTreeMap;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::{Options, Report, Status, Target};
use lockstep_zoo::{CORRECT, FAULTS, Fault, Kind, Zoo, find};
use support::far::Proxy;
use support::seeds;

/// One that vectors show, two that only histories do, one that is silent, and one in keys.
const ACCEPTED: [&str; 5] = [
    "increment-creates-key",
    "add-over-empty-array",
    "cas-matches-deleted",
    "cas-to-null-not-stored",
    "key-ignores-case",
];

/// These, and most of those that take pressure, show only on what a live server may not get.
const HIDDEN_WHEN_LIVE: [&str; 18] = [
    "digest-of-text-as-sent",
    "key-32-bit",
    "key-parsed-leniently",
    "empty-object-is-array",
    "deep-value-nulled",
    "count-16-bit",
    "chunks-in-text-order",
    "cas-references-shifted",
    "md5-of-first-megabyte",
    "large-write-evicts",
    "add-unchecked-when-crowded",
    "frame-limit-8-mib",
    "refusal-drops-earlier-replies",
    "runs-past-a-refusal",
    "refusal-undoes-last-set",
    "cut-off-set-applied",
    "half-frame-inherited",
    "full-at-10000-keys",
];

/// The defaults of a launched target. `fail_fast` only saves the time after the catch.
fn options(seed: u64) -> Options {
    Options { seed: Some(seed), disposable: true, fail_fast: true, ..Options::default() }
}

fn check(faults: &[&'static Fault], options: &Options) -> Report {
    let zoo = Zoo::start_on(faults, "127.0.0.1:0").unwrap();
    Target::server(zoo.address()).unwrap().check_blocking(options).unwrap()
}

/// Requires a failed case on each seed, and stops at one that needs no seed.
fn is_caught(fault: &'static Fault, check: impl Fn(u64) -> Report) -> Result<(), Failed> {
    for seed in seeds() {
        let report = check(seed);
        let case = report.with_status(Status::Failed).next();
        let case = case.ok_or(format!("missed on seed {seed}: {}\n{report}", fault.description))?;
        let steps = case.failure.as_ref().and_then(|failure| failure.shrunk_to);
        println!(
            "{} seed {seed}: {} in {:.1} s; steps: {steps:?}",
            fault.name, case.name, report.seconds
        );
        if !["generated", "concurrent"].iter().any(|group| case.name.starts_with(group)) {
            break;
        }
    }
    Ok(())
}

fn is_one_finding(fault: &'static Fault) -> Result<(), Failed> {
    let report = check(&[fault], &Options { fail_fast: false, ..options(1) });
    let findings = report.findings();
    let shown = findings.iter().map(|it| (it.cause, it.cases.len(), &it.cases[0].name));
    println!("{} in {:.0} s: {:?}", fault.name, report.seconds, Vec::from_iter(shown));
    (findings.len() == 1).ok_or(format!("{} findings", findings.len()).into())
}

/// A server that drops the witness key has been caught too.
fn is_caught_live(fault: &'static Fault) -> Result<(), Failed> {
    let is_hidden = HIDDEN_WHEN_LIVE.contains(&fault.name)
        || fault.kind == Kind::Pressure && fault.name != "refuses-all-pressure";
    let report = check(&[fault], &Options { disposable: false, ..options(1) });
    (report.exit_status() == u8::from(!is_hidden)).ok_or(report.into())
}

fn is_caught_far_away(fault: &'static Fault) -> Result<(), Failed> {
    is_caught(fault, |seed| {
        let zoo = Zoo::start(fault).unwrap();
        support::check(Proxy::before(zoo.address()).address, &options(seed))
    })
}

fn does_the_same_work_far_away() -> Result<(), Failed> {
    let zoo = Zoo::start(&CORRECT)?;
    let [near, far] = [zoo.address(), Proxy::before(zoo.address()).address].map(|address| {
        let report = support::check(address, &options(1));
        assert_eq!(report.exit_status(), 0, "{report}");
        BTreeMap::from_iter(report.cases.into_iter().map(|case| (case.name, case.operations)))
    });
    assert_eq!(near, far);
    Ok(())
}

/// A server that refuses whatever is large or numerous has been put under no pressure.
fn no_pressure_case_passes_on_refusals() -> Result<(), Failed> {
    let filter =
        ["many-connections", "stalled-claims", "unread-replies", "*-keys", "web-*", "memory-*"];
    let filter = filter.map(|name| format!("limits/{name}")).into();
    let report = check(
        &[find("refuses-all-pressure").unwrap()],
        &Options { filter, fail_fast: false, ..options(1) },
    );
    report.cases.iter().all(|case| case.status == Status::Failed).ok_or(report.into())
}

fn raises_no_false_alarm(
    faults: &[&'static Fault],
    options: impl Fn(u64) -> Options,
) -> Result<(), Failed> {
    let mut reports = seeds().map(|seed| check(faults, &options(seed)));
    reports.find(|report| report.exit_status() != 0).map_or(Ok(()), |report| Err(report.into()))
}

/// The trials of a list that accepts this fault. The first to run writes the list.
fn beside(accepted: &'static Fault, others: &[&'static Fault]) -> Vec<Trial> {
    let list = std::sync::Arc::new(std::sync::LazyLock::new(move || {
        let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
            "{}-{}",
            accepted.name,
            std::process::id()
        ));
        let _ = std::fs::remove_file(&file);
        let known_failures = Some(file);
        let update =
            Options { known_failures, update_known_failures: true, fail_fast: false, ..options(0) };
        assert_eq!(check(&[accepted], &update).exit_status(), 0);
        update.known_failures
    }));
    let gate = move |seed| Options { known_failures: (*list).clone(), ..options(seed) };
    let (name, own_gate) = (accepted.name, gate.clone());
    let passes = move || raises_no_false_alarm(&[accepted], own_gate);
    let catches = others.iter().filter(|other| other.name != name).map(|&other| {
        let gate = gate.clone();
        let test = move || is_caught(other, |seed| check(&[accepted, other], &gate(seed)));
        Trial::test(format!("accepting::{name}::catches::{}", other.name), test)
    });
    [Trial::test(format!("accepting::{name}::passes"), passes)].into_iter().chain(catches).collect()
}

fn main() {
    let each = |group: &str, test: fn(&'static Fault) -> Result<(), Failed>| {
        let trial = |&fault: &&'static Fault| {
            Trial::test(format!("{group}::{}", fault.name), move || test(fault))
        };
        Vec::from_iter(FAULTS.iter().map(trial))
    };
    let accepted = ACCEPTED.map(|name| find(name).unwrap());
    let trials = match std::env::var("ZOO").as_deref() {
        Ok("findings") => each("findings", is_one_finding),
        Ok("live") => each("live", is_caught_live),
        Ok("far") => each("far", is_caught_far_away),
        Ok("accepting") => accepted.into_iter().flat_map(|it| beside(it, &FAULTS)).collect(),
        Ok(other) => panic!("ZOO={other} is no trial"),
        Err(_) => {
            let mut trials =
                each("catches", |fault| is_caught(fault, |seed| check(&[fault], &options(seed))));
            trials.push(Trial::test("raises_no_false_alarm", || {
                raises_no_false_alarm(&[&CORRECT], options)
            }));
            trials.splice(
                ..0,
                support::trials![does_the_same_work_far_away, no_pressure_case_passes_on_refusals],
            );
            let races =
                ["cas-races", "increment-races", "increment-revives", "counter-survives-delete"];
            trials.extend(beside(accepted[0], &races.map(|name| find(name).unwrap())));
            trials
        }
    };
    // A run mostly waits, for its idle clients or for timeouts.
    let arguments = Arguments::from_args();
    let test_threads = arguments.test_threads.or(Some(4));
    libtest_mimic::run(&Arguments { test_threads, ..arguments }, trials).exit();
}
