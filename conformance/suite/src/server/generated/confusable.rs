//! Values that another language's own types would confuse, and strings that look like something else.

use lockstep_model::stock::string;
use lockstep_php::{Key, Scalar};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

type Text = BoxedStrategy<Vec<u8>>;

/// Text that a JSON, YAML, SQL, URL, shell or Unicode layer would take for something of its own.
const LOOKALIKES: &[&str] = &[
    "null",
    "NULL",
    "None",
    "nil",
    "undefined",
    "true",
    "false",
    "True",
    "yes",
    "no",
    "~",
    "NaN",
    "Infinity",
    "-0",
    "007",
    "1.0",
    "1.50",
    "1e3",
    "0x1A",
    "+1",
    "12345678901234567890",
    "[]",
    "{}",
    "[1,2]",
    "{\"a\":1}",
    "\"a\"",
    "'a'",
    "\\n",
    "\\u0041",
    "\\x41",
    "\\\\",
    "%20",
    "%00",
    "a+b",
    "&amp;",
    "<b>",
    "$1",
    "${a}",
    "{0}",
    "%d",
    "--",
    "YQ==",
    "2024-02-29",
    "2024-02-29T12:00:00Z",
    "12:30",
    "1,5",
    " a",
    "a ",
    "a\n",
    "\ta",
    "a\r\n",
    "a\0",
    "e\u{301}",
    "\u{212b}",
    "\u{fb01}",
    "ß",
    "İ",
    "\u{feff}a",
    "\u{fffd}",
    "\u{2028}",
    "\u{85}",
    "\u{a0}",
    "\u{10ffff}",
    "__proto__",
    "constructor",
    "length",
    "toString",
    "__class__",
    "__PHP_Incomplete_Class_Name",
    "$ref",
    "_id",
    "Array",
    "N;",
    "i:1;",
    "b:0;",
    "d:0.5;",
    "s:1:\"a\";",
    "a:0:{}",
    "+OK\r\n",
    "END\r\n",
    "__deleted__",
    "FDBCK1",
];
/// The starts of gzip, zstd and pickle, a lone surrogate, an overlong NUL, Latin-1 and UTF-16.
const BINARY: &[&[u8]] = &[
    b"\x1f\x8b\x08\0",
    b"\x28\xb5\x2f\xfd",
    b"\x80\x04K\x01.",
    b"\xed\xa0\x80",
    b"\xc0\x80",
    b"caf\xe9",
    b"\xff\xfea\0",
    b"\0",
    b"\x01",
    b"\xff",
];
/// Equal, or hashed alike, in one language or another.
const TWINS: &[&str] = &[
    "i:1;",
    "d:1;",
    "b:1;",
    "s:1:\"1\";",
    "i:0;",
    "d:0;",
    "d:-0;",
    "b:0;",
    "N;",
    "s:0:\"\";",
    "a:0:{}",
    "d:NAN;",
    "i:9007199254740993;",
    "d:9007199254740992;",
];

fn bytes() -> Text {
    prop_oneof![8 => select(LOOKALIKES).prop_map(Vec::from), 1 => select(BINARY).prop_map(Vec::from)].boxed()
}

fn leaf() -> Text {
    let single = |(digits, exponent): (i32, i32)| {
        let float: f32 = format!("{digits}e{exponent}").parse().unwrap_or_default();
        Scalar::Float(float.into()).serialize()
    };
    prop_oneof![
        2 => select(TWINS).prop_map(Vec::from),
        4 => bytes().prop_map(string),
        1 => (-99..999, -9..9).prop_map(single),
    ]
    .boxed()
}

/// The keys of a list, or of what is nearly one: out of order, with a gap, shifted, or with a name.
fn keys() -> BoxedStrategy<Vec<Key<'static>>> {
    let numbers = (1..7i64, select(&[(0, 1), (0, 1), (0, 1), (1, 1), (-1, 1), (0, 2)][..]))
        .prop_map(|(count, (first, step))| {
            Vec::from_iter((0..count).map(|it| Key::Int(first + it * step)))
        });
    let named = (numbers.clone(), vec(bytes(), 1..3)).prop_map(|(mut keys, mut names)| {
        names.dedup();
        keys.extend(names.into_iter().map(|name| Key::String(name.into())));
        keys
    });
    prop_oneof![numbers.clone(), numbers.prop_shuffle(), named.prop_shuffle()].boxed()
}

/// Canonical text of ordinary values.
pub fn confusable() -> Text {
    let array = |inner: Text| {
        (keys(), vec(inner, 8)).prop_map(|(keys, values)| {
            let mut text = format!("a:{}:{{", keys.len()).into_bytes();
            for (key, value) in keys.iter().zip(values) {
                key.write(&mut text);
                text.extend(value);
            }
            [text, b"}".to_vec()].concat()
        })
    };
    let flat = array(leaf()).boxed();
    prop_oneof![4 => leaf(), 3 => flat.clone(), 1 => array(prop_oneof![3 => leaf(), 1 => flat].boxed())].boxed()
}
