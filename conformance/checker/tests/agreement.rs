//! The checker against brute force and porcupine-rs, on seeded histories.

mod support;

use fastrand::Rng;
use lockstep_checker::{Budget, Conflict, Verdict, check};
use support::*;

fn precedes(history: &[Op], a: usize, b: usize) -> bool {
    let (first, second) = (&history[a], &history[b]);
    first.reply.as_ref().is_some_and(|reply| {
        reply.returned < second.called
            || first.connection.is_some()
                && first.connection == second.connection
                && (first.called, a) < (second.called, b)
    })
}

/// The definition: try every order of every choice of the unanswered operations.
fn brute_force(history: &[Op], left: &[usize], state: &Value) -> bool {
    left.iter().all(|&op| history[op].reply.is_none())
        || left.iter().any(|&op| {
            let (output, next) = step(state, &history[op].input.1);
            let rest: Vec<_> = left.iter().copied().filter(|&other| other != op).collect();
            !rest.iter().any(|&other| precedes(history, other, op))
                && history[op].reply.as_ref().is_none_or(|reply| reply.output == output)
                && brute_force(history, &rest, next.as_ref().unwrap_or(state))
        })
}

fn small_history(seed: u64) -> Vec<Op> {
    let mut rng = Rng::with_seed(seed);
    let operations = rng.usize(1..=9);
    let workload = Workload {
        operations,
        connections: rng.usize(1..=4),
        pipeline: rng.usize(1..=3),
        values: rng.choice([2, 3, 1000]).unwrap(),
        lose_one_in: rng.choice([3, 8, usize::MAX]).unwrap(),
        stale_at: Some(rng.usize(..operations)),
        ..WORKLOAD
    };
    let mut history = workload.run(seed);
    // A coarse clock makes ties.
    let (tick, forget_connections) = (rng.u64(1..4), rng.u8(..4) == 0);
    for op in &mut history {
        op.called /= tick;
        op.reply.iter_mut().for_each(|reply| reply.returned = reply.returned / tick + rng.u64(..2));
        op.connection = op.connection.filter(|_| !forget_connections);
    }
    if rng.u8(..4) == 0 {
        rng.shuffle(&mut history);
    }
    history
}

fn assert_tells_the_truth(history: &[Op], conflict: &Conflict<Value, Value>, seed: u64) {
    let mut state = Value::Null;
    for &op in &conflict.order {
        assert!(conflict.operations.contains(&op), "seed {seed}");
        state = step(&state, &history[op].input.1).1.unwrap_or(state);
    }
    let stuck = &history[conflict.stuck];
    let seen = &stuck.reply.as_ref().unwrap().output;
    assert!(conflict.operations.contains(&conflict.stuck), "seed {seed}");
    assert!(!conflict.order.contains(&conflict.stuck), "seed {seed}");
    assert!(!conflict.possibilities.is_empty(), "seed {seed}");
    for possibility in &conflict.possibilities {
        assert_eq!(possibility.expected, step(&possibility.state, &stuck.input.1).0, "seed {seed}");
        assert_ne!(&possibility.expected, seen, "seed {seed}");
    }
    assert!(conflict.fits_after.is_none_or(|op| conflict.operations.contains(&op)), "seed {seed}");
}

#[test]
fn verdicts_and_conflicts_agree_with_brute_force() {
    let mut violations = 0;
    for seed in 0..40_000 {
        let history = small_history(seed);
        let all: Vec<_> = (0..history.len()).collect();
        let expected = brute_force(&history, &all, &Value::Null);
        for declares_effects in [true, false] {
            match check(&Store { declares_effects }, &history, Budget::default()) {
                Verdict::Linearizable => assert!(expected, "seed {seed}"),
                Verdict::Unknown(_) => panic!("seed {seed}"),
                Verdict::Violation(violation) => {
                    assert!(!expected, "seed {seed}");
                    violations += 1;
                    let conflict = violation.explain();
                    assert_tells_the_truth(&history, &conflict, seed);
                    // No choice of the operations left out explains those shown.
                    let mut others = all.clone();
                    others.retain(|op| !conflict.operations.contains(op));
                    for choice in 0..1 << others.len() {
                        let mut ops = conflict.operations.clone();
                        ops.extend(
                            (0..others.len()).filter(|i| choice >> i & 1 == 1).map(|i| others[i]),
                        );
                        assert!(!brute_force(&history, &ops, &Value::Null), "seed {seed}");
                    }
                }
            }
        }
    }
    assert!((10_000..70_000).contains(&violations), "{violations} violations");
}

#[test]
fn verdicts_agree_with_porcupine() {
    let mut violations = 0;
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let workload = Workload {
            operations: 120,
            connections: rng.usize(2..=7),
            keys: rng.u8(1..=2),
            values: rng.choice([3, 1 << 40]).unwrap(),
            lose_one_in: rng.choice([40, usize::MAX]).unwrap(),
            stale_at: Some(rng.usize(..120)),
            ..WORKLOAD
        };
        let history = workload.run(seed);
        let expected = porcupine_rs::check_operations(&for_porcupine(&history));
        match check(&STORE, &history, Budget::default()) {
            Verdict::Linearizable => assert!(expected, "seed {seed}"),
            Verdict::Unknown(_) => panic!("seed {seed}"),
            Verdict::Violation(violation) => {
                assert!(!expected, "seed {seed}");
                violations += 1;
                let conflict = violation.explain();
                assert_tells_the_truth(&history, &conflict, seed);
                let shown: Vec<_> =
                    conflict.operations.iter().map(|&op| history[op].clone()).collect();
                assert!(!porcupine_rs::check_operations(&for_porcupine(&shown)), "seed {seed}");
            }
        }
    }
    assert!((300..1200).contains(&violations), "{violations} violations");
}
