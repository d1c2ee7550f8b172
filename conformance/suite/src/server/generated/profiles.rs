//! The generated cases. Each aims at a kind of fault.

use proptest::prelude::*;
use proptest::sample::select;

use super::confusable::confusable;
use super::draft::{Draft, Mix, call, offset, only};
use super::history::{Delivery, Guess, History, Move, Offence, Operation, Spelling};
use super::keys::{self, KeySpec};
use super::sizes::{
    Bisected, Bulk, MEASURES, Measure, Shape, around_boundaries, boundaries, bulk, large_string,
};
use super::values::{self, ValueSpec};
use crate::run::{Case, Generator};

/// The longest string for a live target, where a history has one key. PHP holds four copies at once.
const LIVE_STRING_BYTES: usize = 1 << 19;

/// The most keys that a history spreads over: past 16 bits, or as many as a live target has room for.
pub fn most_keys(is_live: bool) -> usize {
    if is_live { 2400 } else { 66_000 }
}

/// Any history can trip over any fault, so a narrower requirement would often name the wrong one.
const STOCK: &str = "history.commands";
const LENIENT: &str = "history.leniencies";

/// A kind of history.
#[derive(Debug)]
pub struct Profile {
    name: &'static str,
    requirement: &'static str,
    /// How many histories a default run draws.
    pub rounds: usize,
    /// Whether it means anything with only the requests that a live target may get.
    pub has_ordinary_form: bool,
    /// Draws one.
    draw: fn(&mut Draft),
}

impl Profile {
    const fn new(name: &'static str, rounds: usize, draw: fn(&mut Draft)) -> Self {
        Profile { name, requirement: STOCK, rounds, has_ordinary_form: true, draw }
    }

    /// Its history number `round` for `seed`.
    pub fn history(&self, seed: u64, round: usize, is_live: bool) -> History {
        let mut draft = Draft::new(seed, &self.case().name, round, is_live);
        (self.draw)(&mut draft);
        draft.finish(self.requirement == LENIENT)
    }

    pub fn case(&self) -> Case {
        Case::random(format!("generated/{}", self.name), self.requirement)
    }

    pub fn generator(&'static self) -> Generator<History> {
        let Profile { rounds, has_ordinary_form, .. } = *self;
        let draw = move |seed, round, is_live: bool| {
            (has_ordinary_form || !is_live).then(|| self.history(seed, round, is_live))
        };
        Generator { draw: Box::new(draw), rounds }
    }
}

/// Every kind.
pub const PROFILES: &[Profile] = &[
    Profile::new("sequences", 140, sequences),
    Profile::new("numbers", 36, numbers),
    Profile { requirement: LENIENT, ..Profile::new("odd-numbers", 20, numbers) },
    Profile::new("values", 40, any_values),
    Profile::new("round-trips", 12, round_trips),
    Profile::new("similar-keys", 100, similar_keys),
    Profile::new("transport", 24, transport),
    Profile { has_ordinary_form: false, ..Profile::new("refusals", 16, refusals) },
    Profile {
        requirement: LENIENT,
        has_ordinary_form: false,
        ..Profile::new("leniencies", 40, leniencies)
    },
    Profile::new("sizes", 40, sizes),
    Profile::new("every-small-size", 1, every_small_size),
    Profile::new("every-key-length", 1, every_key_length),
    Profile::new("every-boundary", MEASURES.len(), every_boundary),
    Profile::new("wide-and-deep", 8, wide_and_deep),
    Profile::new("many-keys", 5, many_keys),
    Profile::new("crowds", 2, crowds),
    Profile::new("long-runs", 3, long_runs),
];

/// Serialized values of every kind, canonical or not. They are the same in every run.
pub fn sample_values(count: usize) -> Vec<Vec<u8>> {
    let mut draft = Draft::new(1, "samples", 0, false);
    let any = prop_oneof![1 => confusable(), 1 => values::any_canonical(false), 2 => values::any_lenient()].boxed();
    Vec::from_fn(count, |_| draft.draw(&any))
}

fn canonical(text: BoxedStrategy<Vec<u8>>) -> BoxedStrategy<ValueSpec> {
    text.prop_map(ValueSpec::Canonical).boxed()
}

fn large(bulk: BoxedStrategy<Bulk>) -> BoxedStrategy<ValueSpec> {
    bulk.prop_map(ValueSpec::Bulk).boxed()
}

fn exact(measure: Measure, size: usize) -> ValueSpec {
    ValueSpec::Bulk(Bulk { shape: Shape::Binary(measure), size, seed: (size % 251) as u8 })
}

fn simple_mix() -> Mix {
    Mix::storing(vec![(6, canonical(values::few())), (1, large(large_string(300, false)))])
}

fn sequences(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(3));
    let mut mix = simple_mix();
    mix.others.push((1, only(Move::Reconnect)));
    // The stock client waits for every reply.
    let waits = draft.round % 20 == 1;
    mix.deliveries.truncate(if waits { 1 } else { 2 });
    draft.extend(if waits { 50 } else { 150 }, mix);
}

fn numbers(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(2));
    let mix = Mix::storing(vec![(12, canonical(values::countable()))]);
    draft.extend(
        150,
        Mix { steps: prop_oneof![mix.steps.clone(), values::number()].boxed(), ..mix },
    );
}

fn any_values(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(2));
    draft.extend(100, Mix::storing(vec![(12, canonical(values::any_canonical(draft.is_live)))]));
}

/// Spends every operation on another value.
fn round_trips(draft: &mut Draft) {
    let value = canonical(prop_oneof![confusable(), values::any_canonical(draft.is_live)].boxed());
    (0..300).for_each(|turn| store_and_read(draft, turn, value.clone()));
}

fn similar_keys(draft: &mut Draft) {
    draft.keys = draft.draw(keys::confusable(draft.is_live));
    draft.extend(40, Mix::storing(vec![(1, canonical(values::few()))]));
}

fn transport(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(4));
    let mut mix = Mix::storing(vec![
        (3, canonical(values::few())),
        (3, large(large_string(131_072, draft.is_live))),
    ]);
    mix.deliveries.extend([
        (3, offset().prop_map(Delivery::Cut).boxed()),
        (1, offset().prop_map(Delivery::Held).boxed()),
        (1, offset().prop_map(Delivery::Abandoned).boxed()),
    ]);
    let burst = (0..4usize, Bisected(2..40usize)).prop_map(|(key, count)| Move::Repeat {
        key,
        operation: Operation::Get,
        count,
    });
    mix.others = vec![
        (20, (0..4u8).prop_map(Move::Switch).boxed()),
        (12, Bisected(1..4usize).prop_map(Move::Ping).boxed()),
        (3, only(Move::Reconnect)),
        (2, burst.boxed()),
    ];
    draft.extend(80, mix);
}

fn offences(offence: impl Strategy<Value = Offence> + 'static) -> BoxedStrategy<Move> {
    (0..3usize, offence).prop_map(|(key, offence)| Move::Offend { key, offence }).boxed()
}

fn refusals(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(3));
    let names = &[
        "nope",
        "SET",
        "Get",
        "se",
        "sett",
        "set ",
        " set",
        "del",
        "incr",
        "decrement",
        "exists",
        "flush",
        "keys",
        "cas\0",
        "ping",
        "",
    ][..];
    let offence = offences(prop_oneof![
        select(names).prop_map(Offence::Command),
        select(&["cmd", "key"][..]).prop_map(Offence::Lacks)
    ]);
    let mut mix = simple_mix();
    mix.others.extend([(10, offence.clone()), (10, (0..3u8).prop_map(Move::Switch).boxed())]);
    draft.push(offence);
    draft.extend(60, mix);
}

fn leniencies(draft: &mut Draft) {
    draft.keys = draft.draw(keys::coerced());
    let mut mix = Mix::storing(vec![
        (8, values::any_lenient().prop_map(ValueSpec::Lenient).boxed()),
        (2, canonical(values::any_canonical(false))),
        (2, canonical(values::countable())),
    ]);
    mix.steps = values::loose_step();
    mix.guesses.push((
        2,
        prop_oneof![Just(Guess::UpperCase), (0..32usize).prop_map(Guess::Truncated)].boxed(),
    ));
    let plain = select(
        &[Spelling::ExtraFields, Spelling::Escaped, Spelling::Trailing, Spelling::Incomplete][..],
    );
    mix.spellings.extend([
        (2, plain.boxed()),
        (1, (1..4usize).prop_map(Spelling::Rotated).boxed()),
        (1, (0..4usize).prop_map(Spelling::Duplicated).boxed()),
    ]);
    let malformed = &[
        "i:1",
        "b:2;",
        "d:1e;",
        "s:2:\"a\";",
        "s:+1:\"a\";",
        "a:1:{}",
        "a:2:{i:0;i:1;}",
        "a:1:{i:0;a:1:{i:0;x;}}",
        "a:1:{d:1;i:1;}",
        "r:9;",
        "a:1:{i:0;R:9;}",
        "O:1:\"-\":0:{}",
    ][..];
    // A server may have a higher limit on frames than the originals.
    let headers = &[4, 1 << 30, 1 << 31, u32::MAX][..];
    mix.others.push((
        3,
        offences(prop_oneof![
            select(malformed).prop_map(Offence::Value),
            offset().prop_map(Offence::CutShort),
            select(headers).prop_map(Offence::Header)
        ]),
    ));
    draft.extend(100, mix);
}

fn sizes(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(2));
    let (most, count) = match draft.round % 20 {
        0 | 5 | 10 | 15 if draft.is_live => (LIVE_STRING_BYTES / 2, 30),
        0 | 5 | 10 | 15 => (1 << 20, 30),
        19 if !draft.is_live => (10_000_000, 20),
        _ => (131_072, 40),
    };
    draft.extend(
        count,
        Mix::storing(vec![
            (10, large(large_string(most, draft.is_live))),
            (1, canonical(values::few())),
        ]),
    );
}

/// Stores `value` in one of the three ways, in turn, and reads it back.
fn store_and_read(draft: &mut Draft, turn: usize, value: BoxedStrategy<ValueSpec>) {
    if turn % 3 == 1 {
        draft.push(Just(call(0, Operation::Delete)));
    }
    let store: fn(ValueSpec) -> Operation =
        [Operation::Set, Operation::Add, |value| Operation::Cas(Guess::Current, value)][turn % 3];
    draft.push(value.prop_map(move |value| call(0, store(value))));
    draft.push(Just(call(0, Operation::Get)));
}

fn sized(measure: Measure, size: usize) -> BoxedStrategy<ValueSpec> {
    Bisected(Just(size)).prop_map(move |size| exact(measure, size)).boxed()
}

fn every_small_size(draft: &mut Draft) {
    let shift = draft.draw(0..3usize);
    // Up through the even sizes and down through the odd: a value that shrinks may leave a tail.
    for size in (0..=1100).step_by(2).chain((1..1100).rev().step_by(2)) {
        store_and_read(draft, size + shift, sized(Measure::String, size));
    }
    for shape in [Shape::List, Shape::Map, Shape::Objects, Shape::Nested] {
        for size in 0..=130 {
            store_and_read(draft, size + shift, large(bulk(vec![shape], Bisected(Just(size)))));
        }
    }
}

/// Each key starts the next, so cutting keys at any length makes two of them one.
fn every_key_length(draft: &mut Draft) {
    draft.keys = (0..=520).map(|length| KeySpec::Named(vec![b'k'; length])).collect();
    for operation in
        [Operation::Add(ValueSpec::Fresh), Operation::Get, Operation::Delete, Operation::Get]
    {
        // Deleting every other key shows a delete that reaches too far.
        for key in (0..draft.keys.len()).step_by(if operation == Operation::Delete { 2 } else { 1 })
        {
            draft.push(Just(call(key, operation.clone())));
        }
    }
}

fn every_boundary(draft: &mut Draft) {
    let measure = MEASURES[draft.round % MEASURES.len()];
    let most = if draft.is_live { LIVE_STRING_BYTES } else { 1 << 20 };
    let is_frame = measure == Measure::RequestFrame;
    let least = if is_frame { 100 } else { 1000 };
    for boundary in boundaries(most).into_iter().filter(|boundary| *boundary > least) {
        for size in [boundary + 1, boundary, boundary - 1] {
            // Digests of the largest would take most of the time.
            let turn = draft.draw(0..if size > 300_000 { 2 } else { 3usize });
            // A frame that exactly fills a buffer must come alone to show it.
            if is_frame {
                draft.push(Just(Move::Switch((size % 2) as u8)));
                draft.push(sized(measure, size).prop_map(|value| call(0, Operation::Set(value))));
                draft.push(Just(Move::Switch(2)));
                draft.push(Just(call(0, Operation::Get)));
            } else {
                store_and_read(draft, turn, sized(measure, size));
            }
        }
    }
}

fn wide_and_deep(draft: &mut Draft) {
    // localzet Storage overflows its stack from about 1297 levels, and other builds may sooner.
    let (deepest, widest) = if draft.is_live { (31, 2048) } else { (1000, 4096) };
    let (longest_list, longest_map) = if draft.is_live { (8193, 4097) } else { (65_537, 10_001) };
    let wide = bulk(vec![Shape::List, Shape::Map, Shape::Objects], around_boundaries(widest));
    let deep = bulk(vec![Shape::Nested], around_boundaries(deepest));
    if draft.round % 8 < 3 {
        let (shape, size) =
            [(Shape::Nested, deepest + 1), (Shape::List, longest_list), (Shape::Map, longest_map)]
                [draft.round % 8];
        store_and_read(draft, 0, large(bulk(vec![shape], Bisected(Just(size)))));
        draft.push(Just(call(0, Operation::Cas(Guess::Current, ValueSpec::Fresh))));
    }
    draft.extend(30, Mix::storing(vec![(6, large(wide)), (4, large(deep))]));
}

/// Tables go wrong while they are rebuilt, so the small ones come first: few ever shrink again.
fn many_keys(draft: &mut Draft) {
    let (count, every) = match (draft.round % 5, draft.is_live) {
        (0, _) => (300, 1),
        (1, _) => (most_keys(true), 1),
        (2, false) => (4200, 1),
        (2, true) | (4, true) => (draft.draw(1100..most_keys(true)), 1),
        (3, is_live) => {
            let value = exact(Measure::String, if is_live { 17_000 } else { 500_000 });
            for operation in [Operation::Set(value), Operation::Get] {
                let spread =
                    move |count| Move::Spread { first: 0, count, operation: operation.clone() };
                draft.push(Bisected(Just(70)).prop_map(spread));
            }
            return draft.extend(100, simple_mix());
        }
        _ if draft.round < 5 => (most_keys(false), 16),
        // Only a soak gets this far.
        _ => (2 * most_keys(false), 1),
    };
    let resize = |draft: &mut Draft, grows: bool| {
        let seed = draft.draw(any::<u64>());
        draft.push(Bisected(Just(count)).prop_map(move |count| Move::Resize {
            grows,
            count,
            every,
            seed,
            others: (Operation::one_of_each().into(), false),
        }));
    };
    resize(draft, true);
    if count < most_keys(false) {
        // Ordinary commands must still work in a full store.
        draft.extend(100, simple_mix());
        resize(draft, false);
    }
}

fn crowds(draft: &mut Draft) {
    draft.keys = draft.draw(keys::plain(3));
    // localzet Storage dies at its 1018th connection.
    let (crowd, in_use) = match draft.round % 2 {
        _ if draft.is_live => (17, 4),
        0 => (70, 40u8),
        _ => (260, 40),
    };
    draft.push(Bisected(Just(crowd)).prop_map(Move::Crowd));
    let mut mix = simple_mix();
    mix.others.push((20, (0..in_use).prop_map(Move::Switch).boxed()));
    draft.extend(200, mix);
}

fn long_runs(draft: &mut Draft) {
    let repeat = |operation: Operation, count: usize| {
        Bisected(Just(count)).prop_map(move |count| Move::Repeat {
            key: 0,
            operation: operation.clone(),
            count,
        })
    };
    draft.push(Just(call(0, Operation::Set(ValueSpec::Fresh))));
    // Past 16 bits, for counters of a connection's requests and of a key's versions.
    if draft.round % 3 == 2 {
        draft.push(repeat(Operation::Increment(b"i:1;".into()), 66_000));
        return draft.push(Just(call(0, Operation::Get)));
    }
    let mut operations = Vec::from(Operation::one_of_each());
    operations.push(Operation::Cas(Guess::Missing, ValueSpec::Fresh));
    for operation in draft.draw(Just(operations).prop_shuffle()) {
        let count = draft.draw(prop_oneof![around_boundaries(4096), Just(1100)]);
        draft.push(repeat(operation, count));
        draft.push(Bisected(Just(count / 4)).prop_map(Move::Ping));
        draft.push(Just(call(0, Operation::Get)));
        draft.push(Just(call(0, Operation::Add(ValueSpec::Fresh))));
    }
    // And on a worn key, over an old connection.
    draft.extend(100, simple_mix());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::namespace::Namespace;
    use crate::server::footprint::written_keys;
    use crate::server::generated::scripting::script;

    #[test]
    fn histories_for_a_live_target_list_what_they_write() {
        for profile in PROFILES {
            for round in 0..profile.rounds.min(20) {
                let script = script(&profile.history(1, round, true), Namespace::fresh());
                let listed = script.written.into_iter().collect();
                assert!(
                    written_keys(&script.steps, &script.namespace).is_subset(&listed),
                    "{} {round}",
                    profile.name
                );
            }
        }
    }

    #[test]
    fn the_seed_decides_the_history() {
        let moves = |seed: u64, round: usize| PROFILES[0].history(seed, round, false).moves;
        assert_eq!(moves(1, 0), moves(1, 0));
        assert_ne!(moves(1, 0), moves(2, 0));
        assert_ne!(moves(1, 0), moves(1, 1));
    }
}
