//! Tests the tester: a default `check` must catch every fault of the zoo, and pass a correct server.
//!
//! `ZOO_SEEDS=20` tries twenty seeds and allows one miss. `ZOO_FILTER` chooses cases, `ZOO_LIVE=1` treats
//! each server as a live one, and `--nocapture` shows what caught each fault.

use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::{Options, Report, Status, Target};
use lockstep_zoo::{CORRECT, FAULTS, Fault, Kind, Zoo};

/// The groups of cases that depend on the seed.
const SEEDED: [&str; 2] = ["generated", "concurrent"];

/// These, and most of those that take pressure, show only on what a live server may not get.
const HIDDEN_WHEN_LIVE: [&str; 17] = [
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

#[derive(PartialEq)]
enum Extent {
    FirstFailure,
    AllHistories,
}

fn run(fault: &'static Fault, seed: u64, extent: Extent) -> Report {
    let zoo = Zoo::start(fault).unwrap();
    let (seed_given, fail_fast) = (Some(seed), extent == Extent::FirstFailure);
    let mut options =
        Options { seed: seed_given, fail_fast, disposable: true, ..Options::default() };
    options.filter.extend(std::env::var("ZOO_FILTER"));
    // No earlier case can show these faults.
    if fault.kind == Kind::Concurrent {
        options.filter = vec!["concurrent".to_owned()];
    }
    if let Kind::Pressure(case) = fault.kind {
        options.filter = vec![case.to_owned()];
        options.timeout = Some(Duration::from_secs(2));
    }
    // The usual histories and no more, however busy this machine is.
    options.time_limit = Duration::from_secs(600);
    options.shrink_time = Duration::from_secs(240);
    // The vectors have run with the first seed, and are the same for all.
    if extent == Extent::AllHistories {
        options.filter = vec!["generated".to_owned()];
    } else if seed > 1 && options.filter.is_empty() {
        options.filter = SEEDED.map(str::to_owned).into();
    }
    Target::server(zoo.address()).unwrap().check_blocking(&options).unwrap()
}

fn seeds() -> std::ops::RangeInclusive<u64> {
    1..=std::env::var("ZOO_SEEDS").map_or(1, |count| count.parse().unwrap())
}

/// The fewest steps that any generated failure was shrunk to.
fn fewest_steps(report: &Report) -> Option<usize> {
    report.cases.iter().filter_map(|case| case.failure.as_ref()?.shrunk_to).min()
}

fn is_caught(fault: &'static Fault) -> Result<(), Failed> {
    let mut missed = Vec::new();
    for seed in seeds() {
        let report = run(fault, seed, Extent::FirstFailure);
        let Some(case) = report.with_status(Status::Failed).next() else {
            missed.push(seed);
            continue;
        };
        if !SEEDED.iter().any(|group| case.name.starts_with(group)) {
            println!("{} on every seed: {}", fault.name, case.name);
            break;
        }
        let is_short = |steps: &usize| *steps <= 6;
        let mut steps = fewest_steps(&report);
        if fault.kind == Kind::Sequential && !steps.as_ref().is_some_and(is_short) {
            // The first case may have met the fault by luck. A default check goes on to the others.
            steps = fewest_steps(&run(fault, seed, Extent::AllHistories));
            assert!(steps.as_ref().is_some_and(is_short), "seed {seed}: shrunk to {steps:?}");
        }
        let (name, seconds) = (&case.name, report.seconds);
        println!("{} seed {seed}: {name} in {seconds:.1} s; steps: {steps:?}", fault.name);
    }
    if missed.len() <= seeds().count() / 20 {
        Ok(())
    } else {
        Err(format!("missed on seeds {missed:?}: {}", fault.description).into())
    }
}

/// With default options. A server that drops the witness key has been caught too.
fn is_caught_live(fault: &'static Fault) -> Result<(), Failed> {
    let is_hidden = HIDDEN_WHEN_LIVE.contains(&fault.name)
        || matches!(fault.kind, Kind::Pressure(_)) && fault.name != "pipeline-hogs"
        || fault.name == CORRECT.name;
    for seed in seeds() {
        let (zoo, mut options) = (Zoo::start(fault)?, Options::default());
        (options.seed, options.fail_fast) = (Some(seed), true);
        let report = Target::server(zoo.address())?.check_blocking(&options)?;
        assert_eq!(report.exit_status(), u8::from(!is_hidden), "{report}");
    }
    Ok(())
}

fn raises_no_false_alarm() -> Result<(), Failed> {
    seeds()
        .map(|seed| run(&CORRECT, seed, Extent::FirstFailure))
        .find(|report| report.exit_status() != 0)
        .map_or(Ok(()), |report| Err(report.into()))
}

fn main() {
    assert!(FAULTS.iter().count() >= 40);
    let mut trials = vec![Trial::test("raises_no_false_alarm", raises_no_false_alarm)];
    trials.extend(
        FAULTS
            .iter()
            .map(|fault| Trial::test(format!("catches::{}", fault.name), move || is_caught(fault))),
    );
    if std::env::var_os("ZOO_LIVE").is_some() {
        let live = |fault: &'static Fault| {
            Trial::test(format!("live::{}", fault.name), move || is_caught_live(fault))
        };
        trials = FAULTS.iter().copied().chain([&CORRECT]).map(live).collect();
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
