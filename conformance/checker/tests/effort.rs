//! How often the checker calls the model. Its shortcuts change no verdict, so only a count shows
//! when one stops working.

mod support;

use std::cell::Cell;

use lockstep_checker::{Budget, Effect, Model, Verdict, check};
use support::*;

#[derive(Default)]
struct Counted(Cell<u64>);

impl Model for Counted {
    type Key = u8;
    type State = Value;
    type Input = (u8, Command);
    type Output = Value;

    fn key(&self, input: &Self::Input) -> u8 {
        STORE.key(input)
    }

    fn initial(&self, key: &u8) -> Value {
        STORE.initial(key)
    }

    fn step(&self, state: &Value, input: &Self::Input) -> (Value, Option<Value>) {
        self.0.update(|calls| calls + 1);
        STORE.step(state, input)
    }

    fn effect(&self, input: &Self::Input, output: Option<&Value>) -> Effect<Value> {
        STORE.effect(input, output)
    }
}

/// Calls of the model over twenty histories: to decide them, and to explain them.
fn effort(workload: Workload, budget: Budget) -> [u64; 2] {
    let (model, mut total) = (Counted::default(), [0, 0]);
    for seed in 0..20 {
        let history = Workload { operations: 600, stale_at: Some(400), ..workload }.run(seed);
        let verdict = check(&model, &history, budget);
        total[0] += model.0.take();
        if let Verdict::Violation(violation) = verdict {
            violation.explain();
            total[1] += model.0.take();
        }
    }
    total
}

/// The counts repeat exactly. Record lower ones when the search improves.
#[test]
fn the_search_does_the_work_that_it_did() {
    let ample = Budget::default();
    let lossy = Workload { lose_one_in: 60, ..WORKLOAD };
    let measured = [
        effort(Workload { connections: 4, ..WORKLOAD }, ample),
        effort(Workload { connections: 16, ..WORKLOAD }, ample),
        effort(Workload { pipeline: 4, values: 5, ..WORKLOAD }, ample),
        effort(lossy, Budget { steps: 2_000_000, ..ample }),
        effort(lossy, Budget { steps: 30_000, entries: 1000 }),
    ];
    assert_eq!(
        measured,
        [[31305, 62685], [190145, 92346], [665885, 103453], [214824, 214136], [146444, 21851]]
    );
}

#[test]
fn a_conflict_that_the_budget_left_large_is_still_real() {
    let mut large = 0;
    for seed in 0..300 {
        let history =
            Workload { operations: 60, connections: 4, stale_at: Some(40), ..WORKLOAD }.run(seed);
        let (model, steps) = (Counted::default(), 200 + seed);
        if let Verdict::Violation(violation) =
            check(&model, &history, Budget { steps, entries: 100 })
        {
            let conflict = violation.explain();
            assert!(model.0.get() <= 3 * steps, "seed {seed}");
            let shown: Vec<_> = conflict.operations.iter().map(|&op| history[op].clone()).collect();
            assert!(!porcupine_rs::check_operations(&for_porcupine(&shown)), "seed {seed}");
            let seen = &history[conflict.stuck].reply.as_ref().unwrap().output;
            assert!(conflict.possibilities.iter().all(|p| p.expected != *seen), "seed {seed}");
            large += usize::from(shown.len() > 10);
        }
    }
    assert!(large > 20, "{large}");
}
