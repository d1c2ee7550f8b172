//! Known faults, the limits, and histories of a real size.

mod support;

use lockstep_checker::{Budget, Conflict, Operation, Possibility, Reply, Verdict, check};
use support::Command::*;
use support::Value::*;
use support::*;

const TRUE: Value = Bool(true);

fn op(called: u64, returned: u64, command: Command, output: Value) -> Op {
    Operation { reply: Some(Reply { output, returned }), ..lost(called, command) }
}

fn lost(called: u64, command: Command) -> Op {
    Operation { input: (0, command), called, reply: None, connection: None }
}

fn conflict_within(history: &[Op], budget: Budget) -> Option<Conflict<Value, Value>> {
    match check(&STORE, history, budget) {
        Verdict::Linearizable => None,
        Verdict::Violation(violation) => Some(violation.explain()),
        Verdict::Unknown(_) => panic!("out of budget"),
    }
}

fn conflict(history: &[Op]) -> Option<Conflict<Value, Value>> {
    conflict_within(history, Budget::default())
}

fn held(state: Value, written_by: Option<usize>, expected: Value) -> Possibility<Value, Value> {
    Possibility { state, written_by, expected }
}

#[test]
fn a_stale_read_shows_both_writes_and_every_value_it_could_have_had() {
    let history = [
        op(0, 1, Set(Int(9)), TRUE),
        op(2, 3, Set(Int(1)), TRUE),
        op(4, 5, Get, Int(1)),
        op(6, 7, Set(Int(2)), TRUE),
        op(8, 11, Set(Int(3)), TRUE),
        op(9, 10, Get, Int(1)),
        op(12, 13, Set(Int(4)), TRUE),
    ];
    let expected = Conflict {
        operations: vec![1, 3, 5],
        order: vec![3],
        stuck: 5,
        possibilities: vec![held(Int(2), Some(3), Int(2)), held(Int(3), Some(4), Int(3))],
        fits_after: Some(1),
    };
    assert_eq!(conflict(&history), Some(expected));
}

#[test]
fn two_winners_of_one_cas_show_the_write_that_they_rest_on() {
    let history = [
        op(0, 1, Set(Int(1)), TRUE),
        op(2, 3, Get, Int(1)),
        op(4, 6, Cas(Int(1), Int(2)), TRUE),
        op(5, 7, Cas(Int(1), Int(3)), TRUE),
    ];
    let expected = Conflict {
        operations: vec![0, 2, 3],
        order: vec![0, 2],
        stuck: 3,
        possibilities: vec![held(Int(2), Some(2), Bool(false))],
        fits_after: Some(0),
    };
    assert_eq!(conflict(&history), Some(expected));
}

#[test]
fn a_value_that_nobody_wrote_is_set_against_the_recent_ones_only() {
    let history = [op(0, 1, Set(Int(1)), TRUE), op(2, 3, Set(Int(2)), TRUE), op(4, 5, Get, Int(7))];
    let found = conflict(&history).unwrap();
    assert_eq!((found.operations, found.fits_after), (vec![2], None));
    assert_eq!(found.possibilities, [held(Int(2), Some(1), Int(2))]);
}

#[test]
fn a_read_from_the_future_names_the_late_write() {
    let history = [op(0, 1, Get, Int(1)), op(2, 3, Set(Int(1)), TRUE), op(0, 3, Set(Int(2)), TRUE)];
    let found = conflict(&history).unwrap();
    assert_eq!((found.stuck, found.fits_after), (0, Some(1)));
    assert_eq!(found.possibilities, [held(Null, None, Null), held(Int(2), Some(2), Int(2))]);
}

#[test]
fn an_unanswered_write_happens_late_or_never_but_not_early_or_twice() {
    let start = [op(0, 1, Set(Int(1)), TRUE), op(2, 3, Get, Int(1)), lost(4, Increment(1))];
    let passes = |reads: [u64; 2]| {
        let reads = [op(10, 11, Get, Int(reads[0])), op(20, 21, Get, Int(reads[1]))];
        conflict(&[&start[..], &reads].concat()).is_none()
    };
    assert_eq!([[1, 1], [1, 2], [2, 2]].map(passes), [true; 3]);
    assert_eq!([[2, 1], [2, 3]].map(passes), [false; 2]);
    assert!(conflict(&[op(0, 1, Get, Int(1)), lost(2, Set(Int(1)))]).is_some());
}

#[test]
fn a_pipeline_keeps_its_order() {
    let on = |connections: [Option<usize>; 2]| {
        let mut history = [op(0, 1, Set(Int(1)), TRUE), op(0, 1, Get, Null)];
        [history[0].connection, history[1].connection] = connections;
        conflict(&history).is_none()
    };
    assert_eq!([[Some(1), Some(1)], [Some(1), Some(2)], [None, None]].map(on), [false, true, true]);
}

#[test]
#[should_panic(expected = "operation 0 returned before its call")]
fn a_reply_before_its_request_is_refused() {
    conflict(&[op(2, 1, Get, Null)]);
}

#[test]
fn running_out_of_either_budget_is_not_a_pass() {
    let history = Workload { connections: 16, ..WORKLOAD }.run(1);
    let ample = Budget::default();
    for budget in [Budget { steps: 1000, ..ample }, Budget { entries: 10, ..ample }] {
        let verdict = check(&STORE, &history, budget);
        assert_eq!(format!("{verdict:?}"), "Unknown");
        assert!(matches!(verdict, Verdict::Unknown(keys) if keys == [0]));
    }
}

#[test]
fn a_violation_on_one_key_outranks_an_unknown_on_another() {
    let mut history = WORKLOAD.run(1);
    history.push(Operation { input: (5, Get), ..op(0, 1, Get, Int(1)) });
    let verdict = check(&STORE, &history, Budget { steps: 1000, ..Budget::default() });
    assert!(matches!(verdict, Verdict::Violation(violation) if violation.key == 5));
}

#[test]
fn a_long_history_needs_no_stack_and_few_steps() {
    let history = Workload { operations: 200_000, ..WORKLOAD }.run(1);
    assert_eq!(conflict_within(&history, Budget { steps: 3_000_000, ..Budget::default() }), None);
}

/// The budgets hold the search to its present efficiency, without a clock.
#[test]
fn crowded_histories_are_decided_and_cut_down() {
    for (connections, pipeline, keys, lose_one_in, steps) in [
        (4, 1, 1, usize::MAX, 2_000_000),
        (16, 1, 1, usize::MAX, 4_000_000),
        (8, 4, 1, usize::MAX, 8_000_000),
        (16, 8, 4, usize::MAX, 8_000_000),
        (8, 1, 1, 200, 20_000_000),
    ] {
        let workload = Workload { connections, pipeline, keys, lose_one_in, ..WORKLOAD };
        let budget = Budget { steps, ..Budget::default() };
        let mut sizes = Vec::new();
        for seed in 0..30 {
            assert_eq!(conflict_within(&workload.run(seed), budget), None, "{workload:?} {seed}");
            let faulty = Workload { stale_at: Some(1500), ..workload }.run(seed);
            sizes.extend(conflict_within(&faulty, budget).map(|found| found.operations.len()));
        }
        assert!(sizes.len() >= 5 && sizes.iter().all(|&size| size <= 10), "{workload:?} {sizes:?}");
    }
}

#[test]
fn a_write_that_the_pipeline_rules_out_is_no_possibility() {
    let history = [
        op(0, 9, Set(Int(1)), TRUE),
        op(0, 9, Set(Int(2)), TRUE),
        op(0, 9, Get, Int(1)),
        op(0, 9, Set(Int(3)), TRUE),
    ];
    let found = conflict(&history.map(|op| Operation { connection: Some(0), ..op })).unwrap();
    assert_eq!((found.operations, found.order), (vec![0, 1, 2], vec![1]));
    assert_eq!(found.possibilities, [held(Int(2), Some(1), Int(2))]);
}

#[test]
fn states_that_the_model_does_not_declare_count_against_the_budget() {
    let history: Vec<_> = (0..20).map(|n| op(2 * n, 2 * n + 1, Set(Int(n)), TRUE)).collect();
    let verdicts = [19, 20].map(|entries| {
        let budget = Budget { entries, ..Budget::default() };
        let one_more = [&history[..], &[op(50, 51, Delete, TRUE)]].concat();
        format!("{:?}", check(&Store { declares_effects: false }, &one_more, budget))
    });
    assert_eq!(verdicts, ["Unknown", "Linearizable"]);
}

#[test]
fn a_value_needed_much_later_is_not_overwritten_in_every_possible_order() {
    // Only the first of 40 concurrent writes can have been the last.
    let mut history: Vec<_> = (0..40).map(|n| op(0, 10 + n, Set(Int(n)), TRUE)).collect();
    history.push(op(100, 101, Get, Int(0)));
    assert_eq!(conflict_within(&history, Budget { steps: 20_000, ..Budget::default() }), None);
}
