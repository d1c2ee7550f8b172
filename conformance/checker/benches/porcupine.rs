//! Times this checker and porcupine-rs on the same histories, in alternating rounds.

#[path = "../tests/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use lockstep_checker::{Budget, Verdict, check};
use support::{Op, STORE, WORKLOAD, Workload, for_porcupine};

const ROUNDS: usize = 5;

fn main() {
    println!(
        "| operations | connections | keys | values | history | ours | porcupine-rs | ratio | explaining |"
    );
    println!("|--:|--:|--:|---|---|--:|--:|--:|--:|");
    for (operations, connections, keys, value_bytes, histories) in [
        (20, 4, 1, 0, 2000),
        (200, 4, 1, 0, 200),
        (200, 8, 2, 0, 200),
        (5000, 4, 1, 0, 5),
        (5000, 8, 1, 0, 5),
        (5000, 16, 4, 0, 5),
        (2000, 12, 1, 0, 3),
        (2000, 8, 1, 10_000, 3),
        (50_000, 8, 4, 0, 1),
    ] {
        let workload = Workload { operations, connections, keys, value_bytes, ..WORKLOAD };
        compare(workload, histories);
        compare(Workload { stale_at: Some(operations / 2), ..workload }, histories);
    }
}

fn passes(history: &[Op]) -> bool {
    match check(&STORE, history, Budget::default()) {
        Verdict::Linearizable => true,
        Verdict::Violation(_) => false,
        Verdict::Unknown(_) => panic!("out of budget"),
    }
}

fn compare(workload: Workload, count: usize) {
    let is_valid = workload.stale_at.is_none();
    let generated = (1_000_000..).map(|seed| workload.run(seed));
    let histories: Vec<_> =
        generated.filter(|history| passes(history) == is_valid).take(count).collect();
    let converted: Vec<_> = histories.iter().map(|history| for_porcupine(history)).collect();

    let mut rounds = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        rounds[0].push(time(&histories, |history| assert_eq!(passes(history), is_valid)));
        rounds[1].push(time(&converted, |history| {
            assert_eq!(porcupine_rs::check_operations(history), is_valid);
        }));
        rounds[2].push(time(&histories, |history| {
            if let Verdict::Violation(violation) = check(&STORE, history, Budget::default()) {
                black_box(violation.explain());
            }
        }));
    }
    let [ours, theirs, explained] = rounds.map(|mut times| {
        times.sort();
        times[ROUNDS / 2]
    });
    let Workload { operations, connections, keys, value_bytes, .. } = workload;
    let values = if value_bytes == 0 { "integers".into() } else { format!("{value_bytes} B") };
    let (history, explained) =
        if is_valid { ("valid", String::new()) } else { ("invalid", format!("{explained:.1?}")) };
    let ratio = theirs.div_duration_f64(ours);
    println!(
        "| {operations} | {connections} | {keys} | {values} | {history} | {ours:.1?} | {theirs:.1?} | {ratio:.1} | {explained} |"
    );
}

/// The mean time for one history.
fn time<H>(histories: &[H], run: impl Fn(&H)) -> Duration {
    let start = Instant::now();
    histories.iter().for_each(|history| run(black_box(history)));
    start.elapsed() / histories.len() as u32
}
