//! The typed client against serde_php, which shares no code with it.

use std::collections::BTreeMap;

use lockstep_client::{FromPhp, Raw};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Order {
    id: i64,
    customer: Customer,
    total: f64,
    is_paid: bool,
    note: Option<String>,
    lines: Vec<(u32, String)>,
    tags: BTreeMap<String, Option<i8>>,
    ratings: BTreeMap<i64, f64>,
    returns: Vec<Order>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Customer(String);

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..12).prop_map(String::from_iter)
}

/// Those that serde_php spells as PHP does: with no exponent, and no tie between shortest forms.
fn float() -> impl Strategy<Value = f64> {
    (-999_999_999_999..=999_999_999_999i64, 0..=4)
        .prop_map(|(digits, places)| digits as f64 / 10f64.powi(places))
}

fn order() -> impl Strategy<Value = Order> {
    // serde_php leaves a key such as "5" a string, where PHP makes it an integer.
    let tags = btree_map(text().prop_map(|name| name + "#"), any::<Option<i8>>(), 0..4);
    let scalars = (any::<i64>(), text(), float(), any::<bool>(), prop::option::of(text()));
    let arrays = (vec((any::<u32>(), text()), 0..12), tags, btree_map(any::<i64>(), float(), 0..4));
    let single =
        (scalars, arrays).prop_map(|((id, name, total, is_paid, note), (lines, tags, ratings))| {
            Order {
                id,
                customer: Customer(name),
                total,
                is_paid,
                note,
                lines,
                tags,
                ratings,
                returns: Vec::new(),
            }
        });
    single.prop_recursive(2, 6, 2, |inner| {
        (inner.clone(), vec(inner, 0..3)).prop_map(|(order, returns)| Order { returns, ..order })
    })
}

fn read<T: FromPhp>(text: &[u8]) -> Option<T> {
    Raw::new(text.to_vec()).and_then(|raw| raw.decode()).ok()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn both_write_the_same_bytes(order in order()) {
        let [ours, theirs] = [Raw::encode(&order)?.as_bytes(), &serde_php::to_vec(&order)?].map(|it| it.escape_ascii().to_string());
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn each_reads_what_the_other_wrote(order in order()) {
        prop_assert_eq!(&serde_php::from_bytes::<Order>(Raw::encode(&order)?.as_bytes())?, &order);
        prop_assert_eq!(read(&serde_php::to_vec(&order)?), Some(order));
    }
}

#[test]
fn serde_php_reads_no_object() {
    let object = br#"O:5:"Point":1:{s:1:"x";i:1;}"#;
    assert!(serde_php::from_bytes::<BTreeMap<String, i64>>(object).is_err());
    assert_eq!(read(object), Some(BTreeMap::from([("x".to_owned(), 1)])));
}

#[test]
fn serde_php_neither_reads_nor_writes_some_floats_as_php_does() {
    for (float, text) in [(0.00001, "d:1.0E-5;"), (f64::INFINITY, "d:INF;")] {
        assert!(serde_php::from_bytes::<f64>(text.as_bytes()).is_err());
        assert_ne!(serde_php::to_vec(&float).unwrap(), text.as_bytes());
        assert_eq!(read(text.as_bytes()), Some(float));
        assert_eq!(Raw::encode(&float).unwrap().as_bytes(), text.as_bytes());
    }
}

/// A somewhat smaller claim aborts the process instead, when the allocation fails.
#[test]
fn serde_php_allocates_whatever_length_a_string_claims() {
    let claim = br#"s:9223372036854775808:"";"#;
    assert!(std::panic::catch_unwind(|| serde_php::from_bytes::<String>(claim)).is_err());
    assert_eq!(read::<String>(claim), None);
}
