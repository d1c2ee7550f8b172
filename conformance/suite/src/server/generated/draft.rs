//! Drawing the moves of one history. Each keeps its proptest value tree, so that it can shrink.

use std::rc::Rc;

use md5::{Digest, Md5};
use proptest::prelude::*;
use proptest::strategy::{Union, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::compose::REMEMBERED_VALUES;
use super::history::{
    Delivery, Guess, History, Move, MoveTree, Offset, Operation, Setting, Spelling,
};
use super::keys::{KeySpec, plain_key};
use super::values::ValueSpec;

/// Alternatives with their weights, simplest first: shrinking moves towards the front.
pub type Menu<T> = Vec<(u32, BoxedStrategy<T>)>;

/// A menu of one constant.
pub fn only<T: Clone + std::fmt::Debug + 'static>(value: T) -> BoxedStrategy<T> {
    Just(value).boxed()
}

/// A history that is being drawn.
pub struct Draft {
    /// Its keys.
    pub keys: Vec<KeySpec>,
    /// Its moves.
    pub moves: Vec<MoveTree>,
    /// Which of its profile's histories this is, from 0.
    pub round: usize,
    /// Whether it is for a live target.
    pub is_live: bool,
    runner: TestRunner,
}

/// What the calls of one history are drawn from.
pub struct Mix {
    /// The values to store.
    pub values: Menu<ValueSpec>,
    /// The steps of increments.
    pub steps: BoxedStrategy<Vec<u8>>,
    /// The digests of `cas`.
    pub guesses: Menu<Guess>,
    /// The envelopes.
    pub spellings: Menu<Spelling>,
    /// How requests travel.
    pub deliveries: Menu<Delivery>,
    /// Moves other than calls, weighed against 100 calls.
    pub others: Menu<Move>,
}

impl Mix {
    /// Stock requests, whole, that store `values`, or what a key holds or held.
    pub fn storing(mut values: Menu<ValueSpec>) -> Self {
        let fraction = || prop_oneof![Just(0), Just(u16::MAX), any::<u16>()];
        values.insert(0, (1, only(ValueSpec::Fresh)));
        values.push((
            1,
            prop_oneof![
                (0..REMEMBERED_VALUES).prop_map(ValueSpec::Earlier),
                (0..8usize).prop_map(ValueSpec::OtherKey)
            ]
            .boxed(),
        ));
        values.push((1, fraction().prop_map(ValueSpec::Near).boxed()));
        let guesses = vec![
            (8, only(Guess::Current)),
            (2, only(Guess::Missing)),
            (3, (1..REMEMBERED_VALUES).prop_map(Guess::Earlier).boxed()),
            (1, (0..8usize).prop_map(Guess::OtherKey).boxed()),
            (2, fraction().prop_map(Guess::NearValue).boxed()),
            (1, prop_oneof![Just(31), 0..32usize].prop_map(Guess::NearDigest).boxed()),
        ];
        Mix {
            values,
            steps: prop::sample::select(
                &["i:1;", "i:1;", "i:-1;", "i:0;", "i:2;", "i:-10;", "d:0.5;"][..],
            )
            .prop_map(Vec::from)
            .boxed(),
            guesses,
            spellings: vec![(4, only(Spelling::Stock))],
            // Each wait is a round trip, which is what a distant server costs.
            deliveries: vec![(1, only(Delivery::Awaited)), (20, only(Delivery::Pipelined))],
            others: vec![(4, (0..3u8).prop_map(Move::Switch).boxed()), (1, only(Move::Ping(1)))],
        }
    }
}

/// A place to cut a frame: mostly in its header or near its end.
pub fn offset() -> BoxedStrategy<Offset> {
    prop_oneof![
        (1..7usize).prop_map(Offset::FromStart),
        (1..4usize).prop_map(Offset::FromEnd),
        any::<u16>().prop_map(Offset::Fraction)
    ]
    .boxed()
}

/// A stock request, sent together with what follows.
pub fn call(key: usize, operation: Operation) -> Move {
    Move::Call { key, operation, spelling: Spelling::Stock, delivery: Delivery::Pipelined }
}

impl Draft {
    /// An empty history, which draws the same for the same `seed`, `profile` and `round`.
    pub fn new(seed: u64, profile: &str, round: usize, is_live: bool) -> Self {
        let rng = TestRng::from_seed(
            RngAlgorithm::XorShift,
            &Md5::digest(format!("{seed} {profile} {round}")),
        );
        let runner = TestRunner::new_with_rng(
            Config { failure_persistence: None, ..Config::default() },
            rng,
        );
        Draft { keys: vec![plain_key(0)], moves: Vec::new(), round, is_live, runner }
    }

    pub fn finish(self, is_lenient: bool) -> History {
        let Draft { keys, moves: trees, is_live, .. } = self;
        let moves = trees.iter().map(|tree| tree.current()).collect();
        History {
            moves,
            setting: Setting { keys, is_live, is_lenient, trees: Rc::new(trees.into()) },
        }
    }

    /// One value, which will not shrink.
    pub fn draw<T: std::fmt::Debug>(&mut self, strategy: impl Strategy<Value = T>) -> T {
        strategy.new_tree(&mut self.runner).expect("these strategies rarely reject").current()
    }

    /// Adds a move.
    pub fn push<S: Strategy<Value = Move, Tree: 'static>>(&mut self, strategy: S) {
        self.moves.push(Box::new(
            strategy.new_tree(&mut self.runner).expect("these strategies rarely reject"),
        ));
    }

    /// A union in which each alternative is, for this history, absent, as given, or frequent.
    /// A fault that needs many adds and no delete hides for ever in an even mix.
    fn swarm<T: std::fmt::Debug + 'static>(&mut self, menu: Menu<T>) -> BoxedStrategy<T> {
        let factors = || prop::sample::select(&[0, 16, 16, 16, 64][..]);
        // The first stays, however rarely, as the place to shrink to.
        let weighted = menu.into_iter().enumerate().map(|(index, (weight, strategy))| {
            ((weight * self.draw(factors())).max(u32::from(index == 0)), strategy)
        });
        Union::new_weighted(weighted.filter(|(weight, _)| *weight > 0).collect()).boxed()
    }

    /// Adds `count` moves from `mix`, and reads every key back now and then and at the end:
    /// a right reply does not prove a right effect.
    pub fn extend(&mut self, count: usize, mix: Mix) {
        let (value, guess) = (self.swarm(mix.values), self.swarm(mix.guesses));
        let operation = self.swarm(vec![
            (4, only(Operation::Get)),
            (4, value.clone().prop_map(Operation::Set).boxed()),
            (2, only(Operation::Delete)),
            (2, value.clone().prop_map(Operation::Add).boxed()),
            (3, mix.steps.prop_map(Operation::Increment).boxed()),
            (4, (guess, value).prop_map(|(guess, value)| Operation::Cas(guess, value)).boxed()),
        ]);
        let deliveries = Union::new_weighted(mix.deliveries);
        let parts = (0..self.keys.len(), operation, self.swarm(mix.spellings), deliveries);
        let calls = parts
            .prop_map(|(key, operation, spelling, delivery)| Move::Call {
                key,
                operation,
                spelling,
                delivery,
            })
            .boxed();
        let others = mix.others.into_iter().filter(|_| self.draw(0..3) > 0);
        let moves = Union::new_weighted([(100, calls)].into_iter().chain(others).collect()).boxed();
        // A read can also repair a fault, so some histories go without for long.
        let stretch = self.keys.len() * self.draw(prop::sample::select(&[2, 6, 30][..]));
        for index in 1..=count {
            self.push(&moves);
            if index % stretch == 0 {
                self.read_back();
            }
        }
        self.push(Just(Move::Switch(25)));
        self.read_back();
    }

    fn read_back(&mut self) {
        (0..self.keys.len()).for_each(|key| self.push(Just(call(key, Operation::Get))));
    }
}
