//! Families of keys that an implementation could confuse.

use lockstep_php::Scalar;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::namespace::Namespace;

/// A key, apart from its namespace.
#[derive(Debug, Clone, PartialEq)]
pub enum KeySpec {
    /// A string key with this name.
    Named(Vec<u8>),
    /// The run's digits and one more, as an integer or as a string.
    Integer { digit: u8, as_string: bool },
    /// The run's digits and this, as a string.
    Digits(&'static str),
    /// Serialized text with no prefix, for disposable targets only.
    Bare(&'static str),
}

impl KeySpec {
    /// The serialized key.
    pub fn text(&self, namespace: &Namespace) -> Vec<u8> {
        let string = |bytes: &[u8]| Scalar::string(bytes).serialize();
        let digits = &namespace.digits;
        match self {
            KeySpec::Named(name) => string(&namespace.key(name)),
            KeySpec::Integer { digit, as_string: true } => {
                string(format!("{digits}{digit}").as_bytes())
            }
            KeySpec::Integer { digit, as_string: false } => format!("i:{digits}{digit};").into(),
            KeySpec::Digits(ending) => string(format!("{digits}{ending}").as_bytes()),
            KeySpec::Bare(text) => text.as_bytes().to_vec(),
        }
    }
}

/// The plainest key for each place in a history's list.
pub fn plain_key(index: usize) -> KeySpec {
    KeySpec::Named(vec![b'a' + (index % 26) as u8])
}

/// Up to `most` plain keys.
pub fn plain(most: usize) -> BoxedStrategy<Vec<KeySpec>> {
    (1..=most).prop_map(|count| Vec::from_fn(count, plain_key)).boxed()
}

const LOOKALIKES: &[&[&[u8]]] = &[
    &[b"key", b"Key", b"KEY", b"key ", b" key", b"key\n", b"key\t", b"key\r\n", b"ke y"],
    &[b"", b"\0", b"\0\0", b"a", b"a\0", b"a\0b", b"a\0c", b"\0a", b"a\0\0", b"a\0\x14", b"a\x01"],
    &[b"\xff", b"\xfe", b"\x7f", b"\xef\xbf\xbd", b"\xc3\xbf", b"?", b"\xe1", b"a", b"\xff\xff"],
    &[
        "é".as_bytes(),
        "e\u{301}".as_bytes(),
        "É".as_bytes(),
        b"e",
        "е".as_bytes(),
        "ß".as_bytes(),
        b"ss",
        "😀".as_bytes(),
        "😁".as_bytes(),
    ],
    &[
        b"a/b", b"a//b", b"a/b/", b"a/./b", b"a\\b", b"a.b", b"a:b", b"a_b", b"a-b", b"a%2Fb",
        b"a+b", b"a b", b"a",
    ],
    &[b"a*", b"a?", b"a%", b"a_", b"ab", b"a[b]", b"{a}b", b"{a}c", b"a\"", b"a\";", b"a'", b"a\\"],
    &[b"1", b"01", b"+1", b"1.0", b"1e0", b"10", b"-1", b"i:1;", b"1 "],
    &[
        b"a", b"a.", b"a.a", b"a:", b"a:a", b"a#", b"a#a", b"a$", b"a@", b"a&b", b"a=b", b"a,b",
        b"a;", b"..",
    ],
    // Pairs with one sum, one 31- or 33-multiplier hash, or one crc32, whatever the prefix.
    &[b"ab", b"ba", b"Aa", b"BB", b"Ez", b"FY", b"plumless", b"buckeroo"],
];

const BARE_STRINGS: &[&str] = &[
    "i:0;",
    r#"s:1:"0";"#,
    r#"s:0:"";"#,
    r#"s:2:"-0";"#,
    r#"s:2:"00";"#,
    "i:1;",
    r#"s:1:"1";"#,
    r#"s:2:"+1";"#,
    r#"s:2:" 1";"#,
    "i:-1;",
    r#"s:2:"-1";"#,
    "i:4294967297;",
    r#"s:10:"4294967297";"#,
    "i:9223372036854775807;",
    r#"s:19:"9223372036854775808";"#,
    "i:-9223372036854775808;",
    r#"s:1:"k";"#,
    r#"s:1:"K";"#,
    r#"s:4:"ping";"#,
    r#"s:3:"key";"#,
    r#"s:5:"value";"#,
    r#"s:9:"__proto__";"#,
    r#"s:11:"constructor";"#,
];

const BARE_COERCED: &[&str] = &[
    "i:0;",
    "i:1;",
    "i:-1;",
    r#"s:1:"1";"#,
    r#"s:0:"";"#,
    "b:0;",
    "b:1;",
    "d:1.9;",
    "d:-1.5;",
    "d:-0;",
    "d:NAN;",
    "d:INF;",
    "i:+01;",
    "d:4294967297;",
];

fn some_of(family: Vec<KeySpec>) -> BoxedStrategy<Vec<KeySpec>> {
    let most = family.len().min(8);
    subsequence(family, 2..=most).boxed()
}

fn bare(texts: &[&'static str]) -> BoxedStrategy<Vec<KeySpec>> {
    some_of(texts.iter().copied().map(KeySpec::Bare).collect())
}

/// Keys that differ in one byte or in their length alone, at lengths where implementations cut them.
fn long() -> impl Strategy<Value = Vec<KeySpec>> {
    const PREFIX_BYTES: usize = 24;
    let length = select(
        &[32, 40, 64, 100, 128, 200, 250, 255, 256, 512, 1000, 1024, 4096, 10_000, 65_536][..],
    );
    (length, 0..3usize, any::<prop::sample::Index>()).prop_map(|(length, over, place)| {
        let name = vec![b'k'; length + over - PREFIX_BYTES];
        let changed = |at: usize| [&name[..at], b"j", &name[at + 1..]].concat();
        let last = name.len() - 1;
        [
            changed(0),
            changed(place.index(last)),
            changed(last),
            name[..last].to_vec(),
            [&name[..], b"k"].concat(),
            name,
        ]
        .map(KeySpec::Named)
        .into()
    })
}

/// Keys that differ only slightly, or that are one key in two spellings.
pub fn confusable(is_live: bool) -> BoxedStrategy<Vec<KeySpec>> {
    let named = select(LOOKALIKES).prop_flat_map(|names| {
        some_of(names.iter().map(|name| KeySpec::Named(name.to_vec())).collect())
    });
    let integers = [4, 5]
        .into_iter()
        .flat_map(|digit| [false, true].map(|as_string| KeySpec::Integer { digit, as_string }));
    let numeric = some_of(
        integers.chain(["5.0", "5 ", "5e0", "5000", "5001"].map(KeySpec::Digits)).collect(),
    );
    if is_live {
        return prop_oneof![5 => named, 2 => long()].boxed();
    }
    let own = prop_oneof![5 => named, 2 => long(), 1 => numeric];
    prop_oneof![4 => own, 1 => bare(BARE_STRINGS)].boxed()
}

/// Plain keys, or bools and floats.
pub fn coerced() -> BoxedStrategy<Vec<KeySpec>> {
    prop_oneof![3 => plain(3), 1 => bare(BARE_COERCED)].boxed()
}
