//! Strategies for serialized text, canonical and not.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection::vec, string::string_regex};

fn regex(pattern: &str) -> BoxedStrategy<String> {
    string_regex(pattern).unwrap().boxed()
}

pub fn quoted(text: &str) -> String {
    format!("s:{}:\"{text}\";", text.len())
}

fn digits() -> BoxedStrategy<String> {
    prop_oneof![
        3 => regex("[+-]?0{0,2}[0-9]{1,2}"),
        1 => regex("-?[0-9]{17,22}"),
        1 => regex("[+-]?0?92233720368547758(0[6-9]|10)"),
        1 => regex("-?1844674407370955161[5-8]"),
    ]
    .boxed()
}

fn literal() -> BoxedStrategy<String> {
    prop_oneof![
        digits(),
        regex("[+-]?[0-9]{0,3}\\.?[0-9]{0,4}([eE][+-]?[0-9]{0,3})?"),
        regex("-?(0|[1-9][0-9]{0,9})\\.0{0,5}[0-9]{0,12}"),
        regex("-?[1-9][0-9]{0,12}0{0,14}5?"),
        regex("[1-9][0-9]{10}00[0-9]5"),
    ]
    .boxed()
}

pub fn float() -> BoxedStrategy<String> {
    prop_oneof![
        4 => literal(),
        2 => any::<u64>().prop_map(|bits| format!("{:e}", f64::from_bits(bits))),
        1 => (0..1u64 << 53, 0..8).prop_map(|(int, shift)| format!("{:.8}", int as f64 / f64::from(1 << shift))),
        1 => (-1074..1024).prop_map(|power| format!("{:e}", 2f64.powf(f64::from(power)))),
        1 => (-25..25).prop_map(|power| format!("1e{power}")),
        1 => regex("[+-]?(INF|NAN|inf|0)"),
    ]
    .prop_map(|text| format!("d:{text};"))
    .boxed()
}

pub fn scalar() -> BoxedStrategy<String> {
    let numeric =
        (regex("[ \t\n\r\x0b\x0c]?"), literal(), regex("( |\n|\x0b|\0|\0x|e|e\\+|E-|x|\\.| 1)?"));
    prop_oneof![
        1 => regex("N;|b:[01];"),
        2 => digits().prop_map(|text| format!("i:{text};")),
        2 => float(),
        2 => literal().prop_map(|text| quoted(&text)),
        3 => numeric.prop_map(|(before, number, after)| quoted(&format!("{before}{number}{after}"))),
        1 => regex("[a\";}\0я]{0,4}").prop_map(|text| quoted(&text)),
        1 => regex(r#"S:0?2:"(\\3[0-9]|\\[fF][aA]|a){2}";|s:18446744073709551617:"a";"#),
    ]
    .boxed()
}

fn container(opening: &str, entries: Vec<(String, String)>) -> String {
    let body: String = entries.iter().map(|(key, value)| format!("{key}{value}")).collect();
    format!("{opening}{}:{{{body}}}", entries.len())
}

fn nested(
    leaf: BoxedStrategy<String>,
    key: BoxedStrategy<String>,
    width: usize,
) -> BoxedStrategy<String> {
    let name = regex("[a-f]|\0\\*\0a|[01]").prop_map(|name| quoted(&name)).boxed();
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let opening = select(&["a:", "a:", "a:", "O:8:\"stdClass\":", "O:8:\"STDclass\":"][..]);
        let listed = |opening: &'static str, values: Vec<String>| {
            container(opening, values.into_iter().enumerate().map(|(index, value)| (format!("i:{index};"), value)).collect())
        };
        prop_oneof![
            4 => (opening, vec((key.clone(), inner.clone()), 0..width)).prop_map(|(opening, entries)| container(opening, entries)),
            3 => vec(inner.clone(), 0..width).prop_map(move |values| listed("a:", values)),
            1 => vec((name.clone(), inner), 0..width).prop_map(|entries| container("O:7:\"App\\Foo\":", entries)),
        ]
    })
    .boxed()
}

fn key() -> BoxedStrategy<String> {
    prop_oneof![
        regex("i:[0-3];|i:-1;|i:\\+01;"),
        regex("[a-d]|[0-3]|-[01]|01|").prop_map(|text| quoted(&text))
    ]
    .boxed()
}

/// Every type and spelling, without references.
pub fn value() -> BoxedStrategy<String> {
    let with = |known: &'static str| {
        nested(prop_oneof![8 => scalar(), 1 => Just(known.to_owned())].boxed(), key(), 4)
    };
    // One class to a value: a repeated enum behind a `C:` body has a slot that only PHP can know.
    prop_oneof![
        with("E:11:\"Suit:Hearts\";"),
        with("C:8:\"Verbatim\":3:{a}c}"),
        with("O:5:\"Magic\":2:{i:7;N;s:1:\"a\";i:+1;}")
    ]
    .boxed()
}

/// Mostly canonical records, with keys that now and then repeat or need coercion.
pub fn records() -> BoxedStrategy<String> {
    let leaf = prop_oneof![12 => regex("N;|b:1;|i:[1-9];|d:0\\.[1-9];"), 1 => scalar()].boxed();
    let many = prop_oneof![
        regex("i:[1-9][0-9];"),
        regex("[a-z]{2}|a_long_property_name_[a-z]").prop_map(|text| quoted(&text))
    ]
    .boxed();
    let wide = vec((many, leaf.clone()), 10..30).prop_map(|entries| container("a:", entries));
    prop_oneof![
        nested(leaf, key(), 5),
        wide.clone(),
        (wide.clone(), wide).prop_map(|(a, b)| format!("a:3:{{i:0;{a}i:1;{a}i:2;{b}}}"))
    ]
    .boxed()
}

/// Webs of references, into the envelope too.
pub fn web() -> BoxedStrategy<String> {
    let leaf = prop_oneof![
        3 => regex("i:[0-9];|O:8:\"stdClass\":0:\\{\\}|a:0:\\{\\}|E:11:\"Suit:Spades\";"),
        3 => regex("R:[1-7];"),
        1 => regex("r:[2-7];"),
    ];
    nested(leaf.boxed(), key(), 4)
}

pub fn envelope(
    before: BoxedStrategy<String>,
    value: BoxedStrategy<String>,
) -> BoxedStrategy<Vec<u8>> {
    (before, value)
        .prop_map(|(before, value)| {
            format!("a:2:{{i:0;{before}s:5:\"value\";{value}}}").into_bytes()
        })
        .boxed()
}

/// One byte changed, dropped or added, or the end cut off.
pub fn damaged(text: BoxedStrategy<Vec<u8>>) -> BoxedStrategy<Vec<u8>> {
    (text, any::<prop::sample::Index>(), select(&b"0129+-:;{}\"\\. aidsSbNe\0"[..]), 0..4)
        .prop_map(|(mut text, at, byte, edit)| {
            let at = at.index(text.len());
            match edit {
                0 => text[at] = byte,
                1 => text.insert(at, byte),
                2 => drop(text.remove(at)),
                _ => text.truncate(at),
            }
            text
        })
        .boxed()
}
