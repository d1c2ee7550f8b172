//! PHP values of every kind whose outcome does not depend on which classes a server has.

use lockstep_php::{Document, Key, Scalar, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::sizes::Bulk;

/// A value to store.
#[derive(Debug, Clone, PartialEq)]
pub enum ValueSpec {
    /// An integer that no earlier move has stored.
    Fresh,
    /// Canonical text, numbered from 1.
    Canonical(Vec<u8>),
    /// Text that is sent as it is.
    Lenient(Vec<u8>),
    /// A large value.
    Bulk(Bulk),
    /// What the key held so many changes ago; 0 is its value now.
    Earlier(usize),
    /// What another key holds.
    OtherKey(usize),
    /// The key's value with one byte changed, at this fraction of 65536.
    Near(u16),
}

type Text = BoxedStrategy<Vec<u8>>;

fn one_of(texts: &'static [&'static str]) -> Text {
    select(texts).prop_map(|text| text.as_bytes().to_vec()).boxed()
}

fn quoted(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Scalar::string(bytes.as_ref()).serialize()
}

fn integer() -> BoxedStrategy<i64> {
    let near = |(base, offset, negative): (i128, i128, bool)| {
        ((base + offset) * if negative { -1 } else { 1 }).clamp(i64::MIN.into(), i64::MAX.into())
            as i64
    };
    let base = prop_oneof![
        select(&[7, 8, 15, 16, 24, 31, 31, 32, 32, 53, 53, 62, 63, 63, 63][..])
            .prop_map(|bits| 1i128 << bits),
        (1..19u32).prop_map(|digits| 10i128.pow(digits))
    ];
    prop_oneof![3 => -3..10i64, 3 => (base, -2..=2i128, any::<bool>()).prop_map(near), 1 => (any::<i64>(), 0..63).prop_map(|(bits, shift)| bits >> shift)].boxed()
}

fn float() -> BoxedStrategy<f64> {
    let special = [
        0.5,
        0.0,
        -0.0,
        0.1,
        0.2,
        1e-4,
        1e-5,
        1e15,
        1e17,
        1e21,
        1e22,
        5e-324,
        f64::MIN_POSITIVE,
        f64::MAX,
        f64::MIN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    let decimal =
        |(digits, exponent): (i32, i32)| format!("{digits}e{exponent}").parse().unwrap_or_default();
    prop_oneof![
        2 => select(special.to_vec()),
        3 => (-9999..9999, -9..22).prop_map(decimal),
        2 => integer().prop_map(|int| int as f64),
        // Quarters just below 2^53 are where shortest-digit printers break ties differently.
        1 => (1i64 << 50..1 << 53).prop_map(|quarters| quarters as f64 / 4.0),
        1 => any::<u64>().prop_map(f64::from_bits),
    ]
    .boxed()
}

/// An integer or a float.
pub fn number() -> Text {
    prop_oneof![3 => integer().prop_map(Scalar::Int), 2 => float().prop_map(Scalar::Float)]
        .prop_map(|scalar| scalar.serialize())
        .boxed()
}

/// A string that starts with a number, so that `+` takes it, and ends in one of `endings`.
fn number_string(endings: &'static [&'static str]) -> Text {
    let digits = prop_oneof![
        integer().prop_map(|int| int.to_string()),
        float().prop_map(|float| if float.is_finite() {
            format!("{float:?}")
        } else {
            "1e999".to_owned()
        }),
        select(
            &[
                "007",
                "+5",
                "-0",
                ".5",
                "5.",
                "-.5e1",
                "1E3",
                "1e+2",
                "0.0",
                "9223372036854775808",
                "-9223372036854775809",
                "00000000000000000000001"
            ][..]
        )
        .prop_map(str::to_owned),
    ];
    (select(&["", "", "", " ", "\t", "\n", "\r\x0b\x0c"][..]), digits, select(endings))
        .prop_map(|(before, digits, after)| quoted(format!("{before}{digits}{after}")))
        .boxed()
}

const ENDINGS: &[&str] =
    &["", "", "", "", "", " ", "\n", "x", "e", "\0", " 1", "_0", ",5", "f", "L"];

/// Whatever `+` takes as a step.
pub fn loose_step() -> Text {
    prop_oneof![
        number(),
        one_of(&["N;", "b:1;", "b:0;"]),
        number_string(ENDINGS),
        lenient_scalar().prop_filter("a number", |text| text[0] != b'S')
    ]
    .boxed()
}

/// Values that a sequence of commands can tell apart, and that a careless server cannot.
pub fn few() -> Text {
    one_of(&[
        "i:1;",
        "N;",
        "i:0;",
        "b:0;",
        "b:1;",
        r#"s:0:"";"#,
        r#"s:1:"1";"#,
        r#"s:1:"0";"#,
        r#"s:1:"x";"#,
        r#"s:3:"abc";"#,
        "d:1;",
        "d:0.5;",
        "d:0;",
        "a:0:{}",
        "a:1:{i:0;N;}",
        r#"O:8:"stdClass":0:{}"#,
    ])
}

/// Numbers, numeric strings, and strings that only look numeric.
pub fn countable() -> Text {
    let pretenders = select(
        &[
            "0x1A", "0b1", "0o7", "INF", "inf", "NaN", "Infinity", "1_000", "--1", "+-1", "e5",
            ".", "-", "", " ", "١", "\u{a0}1", "true",
        ][..],
    );
    prop_oneof![4 => number(), 3 => number_string(ENDINGS), 1 => pretenders.prop_map(quoted), 1 => few()].boxed()
}

fn string_bytes() -> BoxedStrategy<Vec<u8>> {
    let fragment = select(
        &[
            "a",
            "B",
            " ",
            "\0",
            "\n",
            "\r\n",
            "\t",
            "\"",
            "\";",
            "}",
            "{",
            "\\",
            "\\41",
            "'",
            "%s",
            "я",
            "键",
            "😀",
            "\u{feff}",
            "N;",
            "b:0;",
            "i:+5;",
            "d:1.0;",
            "r:5;",
            "R:4;",
            ";R:5;",
            "s:1:\"",
            "a:0:{}",
            "O:1:\"A\":0:{}",
            "ping",
            "\0\0\0\x08ping",
            "bad request",
            "bad cmd ",
            "s:3:\"key\";",
            "s:5:\"value\";",
            "s:3:\"cmd\";s:6:\"delete\";",
        ][..],
    );
    prop_oneof![3 => vec(fragment, 0..4).prop_map(|parts| parts.concat().into_bytes()), 1 => vec(any::<u8>(), 0..40)].boxed()
}

/// A value that takes one slot.
fn scalar() -> Text {
    prop_oneof![2 => one_of(&["N;", "b:0;", "b:1;", "a:0:{}"]), 3 => number(), 3 => string_bytes().prop_map(quoted), 1 => number_string(ENDINGS)].boxed()
}

fn lenient_scalar() -> Text {
    let padded = |(zeros, int): (usize, i64)| {
        format!("i:{}{}{};", if int < 0 { "-" } else { "+" }, "0".repeat(zeros), int.unsigned_abs())
            .into_bytes()
    };
    let long_float = |(float, digits): (f64, usize)| {
        format!("d:{:.digits$e};", if float.is_finite() { float } else { 1.0 }).into_bytes()
    };
    let escaped = |bytes: Vec<u8>| {
        format!(
            "S:{}:\"{}\";",
            bytes.len(),
            bytes.iter().map(|byte| format!("\\{byte:02X}")).collect::<String>()
        )
        .into_bytes()
    };
    prop_oneof![
        one_of(&[
            "i:007;",
            "i:-0;",
            "d:1.0;",
            "d:.5;",
            "d:5.;",
            "d:-0.0;",
            "d:1E3;",
            "d:0.00001;",
            "d:1e999;",
            "i:99999999999999999999;",
            r#"s:02:"12";"#
        ]),
        (0..3usize, integer()).prop_map(padded),
        (float(), 0..25usize).prop_map(long_float),
        string_bytes().prop_map(escaped),
    ]
    .boxed()
}

#[derive(Debug, Clone)]
enum Node {
    Leaf(Vec<u8>),
    List(Vec<Node>),
    /// An array, or an object of this class.
    Keyed(Option<&'static str>, Vec<(Key<'static>, Node)>),
    /// An earlier object again.
    Same(usize),
    /// A PHP reference to an earlier, finished value.
    Alias(usize),
}

#[derive(Default)]
struct Writer {
    text: Vec<u8>,
    slots: u64,
    objects: Vec<u64>,
    finished: Vec<u64>,
}

impl Writer {
    fn write(&mut self, node: &Node) {
        let pick = |slots: &[u64], index: usize| slots[index % slots.len()];
        if let (Node::Alias(index), false) = (node, self.finished.is_empty()) {
            return Token::Reference(pick(&self.finished, *index)).write(&mut self.text);
        }
        self.slots += 1;
        let slot = self.slots;
        match node {
            Node::Leaf(text) => self.text.extend_from_slice(text),
            Node::Same(index) if !self.objects.is_empty() => {
                return Token::SameObject(pick(&self.objects, *index)).write(&mut self.text);
            }
            Node::Same(_) | Node::Alias(_) => {
                return self.container(Some("stdClass"), [].into_iter());
            }
            Node::List(items) => self.container(
                None,
                items.iter().enumerate().map(|(index, item)| (Key::Int(index as i64), item)),
            ),
            Node::Keyed(class, entries) => {
                self.container(*class, entries.iter().map(|(key, item)| (key.clone(), item)))
            }
        }
        self.finished.push(slot);
    }

    fn container<'n>(
        &mut self,
        class: Option<&str>,
        entries: impl ExactSizeIterator<Item = (Key<'static>, &'n Node)>,
    ) {
        let count = entries.len() as u64;
        self.objects.extend(class.map(|_| self.slots));
        class
            .map_or(Token::Array(count), |class| Token::Object { class: class.as_bytes(), count })
            .write(&mut self.text);
        for (key, item) in entries {
            key.write(&mut self.text);
            self.write(item);
        }
        self.text.push(b'}');
    }
}

fn tree(leaf: BoxedStrategy<Node>, keeps_duplicates: bool, has_objects: bool) -> Text {
    let string = |bytes: Vec<u8>| Key::String(bytes.into());
    let named =
        |names: &'static [&'static str]| select(names).prop_map(move |name| string(name.into()));
    let key = prop_oneof![
        integer().prop_map(Key::Int),
        named(&["a", "b", "A", "", "1", "01", "-0", "-1", "1.0", "cmd", "key", "value"]),
        string_bytes().prop_map(string)
    ]
    .boxed();
    let property = named(&["a", "b", "\0*\0a", "\0App\\Item\0a", "0", "имя", "value"]).boxed();
    let class = select(&["stdClass", "App\\Item", "app\\other_Item2"][..]);
    let keyed = move |class: Option<&'static str>, mut entries: Vec<(Key<'static>, Node)>| {
        let mut seen = std::collections::HashSet::new();
        entries.retain(|(key, _)| keeps_duplicates || seen.insert(key.clone().into_bytes()));
        Node::Keyed(class, entries)
    };
    let node = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..6).prop_map(Node::List),
            vec((key.clone(), inner.clone()), 0..6).prop_map(move |entries| keyed(None, entries)),
            (class.clone(), vec((property.clone(), inner), 0..4))
                .prop_map(move |(class, entries)| keyed(has_objects.then_some(class), entries)),
        ]
    });
    node.prop_map(|node| {
        let mut writer = Writer::default();
        writer.write(&node);
        writer.text
    })
    .boxed()
}

/// What the stock client can store, in canonical form: scalars and arrays, and unless the target
/// is live, objects and references.
pub fn any_canonical(is_live: bool) -> Text {
    let leaf = prop_oneof![6 => scalar().prop_map(Node::Leaf), 1 => (0..8usize).prop_map(Node::Same), 1 => (0..8usize).prop_map(Node::Alias)];
    let leaf = if is_live { scalar().prop_map(Node::Leaf).boxed() } else { leaf.boxed() };
    let canonical = |text: Vec<u8>| {
        Document::parse(&text)
            .ok()
            .and_then(|value| value.root().serialize().ok())
            .expect("the writer makes valid text")
    };
    prop_oneof![1 => scalar(), 3 => tree(leaf, false, !is_live).prop_map(canonical)].boxed()
}

/// Spellings that only PHP's leniency accepts, and duplicate keys.
pub fn any_lenient() -> Text {
    let nested =
        tree(prop_oneof![scalar(), lenient_scalar()].prop_map(Node::Leaf).boxed(), true, true);
    // Implementations often find duplicates in another way once an array is wide.
    let wide = vec((0..400, any::<bool>()), 8..140).prop_map(|keys| {
        let entry = |(place, (key, as_string)): (usize, &(i32, bool))| {
            let key = if *as_string { quoted(key.to_string()) } else { format!("i:{key};").into() };
            [key, format!("i:{place};").into()].concat()
        };
        let entries: Vec<u8> = keys.iter().enumerate().flat_map(entry).collect();
        [format!("a:{}:{{", keys.len()).as_bytes(), &entries, b"}"].concat()
    });
    prop_oneof![8 => lenient_scalar(), 8 => nested, 1 => wide].boxed()
}
