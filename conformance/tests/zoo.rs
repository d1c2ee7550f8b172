//! Tests the tester: a default `check` must catch every fault of the zoo, and pass a correct server.
//!
//! `ZOO_SEEDS=20` tries twenty seeds and allows one miss. `ZOO_FILTER` chooses cases, `ZOO_LIVE` leaves
//! out those that need a disposable target, and `--nocapture` shows what caught each fault.

use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep::report::{Report, Status};
use lockstep::target::{Target, TargetSpec};
use lockstep::wire::check::{CheckOptions, check};
use lockstep_zoo::{CORRECT, FAULTS, Fault, Kind, Zoo};

/// The groups of cases that depend on the seed.
const SEEDED: [&str; 2] = ["generated", "concurrent"];

fn run(fault: &'static Fault, seed: u64) -> Report {
    let zoo = Zoo::start(fault).unwrap();
    let mut options = CheckOptions::default();
    options.suite.seed = Some(seed);
    options.suite.fail_fast = true;
    options.session.disposable = std::env::var_os("ZOO_LIVE").is_none();
    options.suite.filter.extend(std::env::var("ZOO_FILTER"));
    // No earlier case can show these faults.
    if fault.kind == Kind::Concurrent {
        options.suite.filter = vec!["concurrent".to_owned()];
    }
    if let Kind::Pressure(case) = fault.kind {
        options.suite.filter = vec![case.to_owned()];
        options.session.timeout = Duration::from_secs(2);
    }
    // The usual histories and no more, however busy this machine is.
    options.search.time_limit = Duration::from_secs(600);
    options.search.shrink_time = Duration::from_secs(if must_shrink(fault) { 600 } else { 0 });
    // The vectors have run with the first seed, and are the same for all.
    if seed > 1 && options.suite.filter.is_empty() {
        options.suite.filter = SEEDED.map(str::to_owned).into();
    }
    check(&mut Target::start(&TargetSpec::Running(zoo.address().into())).unwrap(), &options)
        .unwrap()
}

fn seeds() -> std::ops::RangeInclusive<u64> {
    1..=std::env::var("ZOO_SEEDS").map_or(1, |count| count.parse().unwrap())
}

/// How far these shrink is a matter of chance: of the random prefix, the server's total of writes,
/// a short timeout, or which key of all on the server is the oldest.
const UNSTEADY: [&str; 5] = [
    "key-is-its-hash",
    "log-wraps-at-32768",
    "full-read-buffer-stalls",
    "rehash-loses-a-key",
    "large-write-evicts",
];

fn must_shrink(fault: &Fault) -> bool {
    fault.kind == Kind::Sequential && !UNSTEADY.contains(&fault.name) && seeds().count() == 1
}

fn is_caught(fault: &'static Fault) -> Result<(), Failed> {
    let mut missed = Vec::new();
    for seed in seeds() {
        let report = run(fault, seed);
        match report.with_status(Status::Failed).next() {
            None => missed.push(seed),
            Some(case) if !SEEDED.iter().any(|group| case.name.starts_with(group)) => {
                println!("{} on every seed: {}", fault.name, case.name);
                break;
            }
            Some(case) => {
                let shrunk = case
                    .failure
                    .iter()
                    .flat_map(|failure| &failure.details)
                    .find(|(label, _)| label == "shrunk");
                println!(
                    "{} seed {seed}: {} in {:.1} s; {}",
                    fault.name,
                    case.name,
                    report.seconds,
                    shrunk.map_or("", |(_, text)| text)
                );
                if let Some((_, text)) = shrunk.filter(|_| must_shrink(fault)) {
                    assert!(
                        text.split(' ')
                            .nth(1)
                            .unwrap()
                            .parse::<u32>()
                            .is_ok_and(|steps| steps <= 6),
                        "shrunk {text}"
                    );
                }
            }
        }
    }
    if missed.len() <= seeds().count() / 20 {
        Ok(())
    } else {
        Err(format!("missed on seeds {missed:?}: {}", fault.description).into())
    }
}

fn raises_no_false_alarm() -> Result<(), Failed> {
    seeds()
        .map(|seed| run(&CORRECT, seed))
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
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
