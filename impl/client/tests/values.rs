//! Rust types against text as PHP writes it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use lockstep_client::{FromPhp, MAX_DEPTH, Raw, ToPhp, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

fn read<T: FromPhp>(text: impl AsRef<[u8]>) -> Result<T, String> {
    Raw::new(text.as_ref().to_vec()).and_then(|raw| raw.decode()).map_err(|e| e.to_string())
}

fn write(value: &(impl ToPhp + ?Sized)) -> Result<String, String> {
    let raw = Raw::encode(value).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(raw.as_bytes().into()).unwrap())
}

#[track_caller]
fn both_ways<T: FromPhp + ToPhp + PartialEq + Debug>(value: T, text: &str) {
    assert_eq!(write(&value).unwrap(), text);
    assert_eq!(read::<T>(text).unwrap(), value);
}

#[test]
fn scalars() {
    both_ways((), "N;");
    both_ways(None::<u8>, "N;");
    both_ways(Some(true), "b:1;");
    both_ways(i64::MIN, "i:-9223372036854775808;");
    both_ways(0.00001, "d:1.0E-5;");
    both_ways(f64::NEG_INFINITY, "d:-INF;");
    both_ways(2.0f32, "d:2;");
    both_ways('é', r#"s:2:"é";"#);
    both_ways(String::from("\";"), r#"s:2:"";";"#);
    assert!(read::<f64>("d:NAN;").unwrap().is_nan());
    assert_eq!(read("i:3;"), Ok(3.0));
    assert_eq!(read(b"s:1:\"\xff\";"), Ok(bytes::Bytes::from_static(b"\xff")));
}

#[test]
fn nothing_is_rounded_cut_or_guessed() {
    assert!(read::<u8>("i:256;").is_err());
    assert!(read::<i64>("d:1.5;").is_err());
    assert!(read::<i64>(r#"s:1:"1";"#).is_err());
    assert!(read::<String>(b"s:1:\"\xff\";").is_err());
    assert!(read::<(u8,)>("a:2:{i:0;i:1;i:1;i:2;}").is_err());
    assert!(read::<Vec<u8>>("a:1:{i:1;i:1;}").unwrap_err().contains("read it as a map"));
    assert!(read::<()>(r#"C:1:"L":2:{N;}"#).unwrap_err().contains("Serializable"));
    assert_eq!(read::<u8>("i:1;i:2;").unwrap_err(), "4 bytes follow the value");
    assert!(write(&u64::MAX).unwrap_err().contains("does not fit"));
    assert!(write(&HashMap::from([(true, 1)])).unwrap_err().contains("array key"));
}

#[test]
fn arrays_are_lists_and_maps() {
    both_ways(vec![(1, String::from("a"))], r#"a:1:{i:0;a:2:{i:0;i:1;i:1;s:1:"a";}}"#);
    both_ways(BTreeMap::from([(0, 1), (1, 2)]), "a:2:{i:0;i:1;i:1;i:2;}");
    both_ways(BTreeMap::<String, u8>::new(), "a:0:{}");
    let mixed = BTreeMap::from([("05".to_string(), 1), ("5".to_string(), 2)]);
    both_ways(mixed, r#"a:2:{s:2:"05";i:1;i:5;i:2;}"#);
    both_ways(
        json!({"7": [], "a": [1.5, null]}),
        r#"a:2:{i:7;a:0:{}s:1:"a";a:2:{i:0;d:1.5;i:1;N;}}"#,
    );
    assert_eq!(read(r#"O:8:"stdClass":1:{s:1:"5";i:2;}"#), Ok(BTreeMap::from([(5, 2)])));
}

#[test]
fn a_count_that_serde_does_not_know_is_filled_in() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Open {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    let rest = (10..20).map(|n| (n.to_string(), n)).collect();
    let entries: String = (10..20).map(|n| format!("i:{n};i:{n};")).collect();
    both_ways(Open { id: 1, rest }, &format!(r#"a:11:{{s:2:"id";i:1;{entries}}}"#));
}

#[test]
fn objects_are_structs_whatever_the_visibility() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct User {
        id: u8,
        name: String,
        secret: u8,
        email: Option<String>,
    }
    // The parent's private `secret` is hidden by the subclass's.
    let text = "O:1:\"U\":4:{s:9:\"\0P\0secret\";i:1;s:2:\"id\";i:7;s:7:\"\0*\0name\";s:1:\"n\";s:9:\"\0U\0secret\";i:2;}";
    assert_eq!(read(text), Ok(User { id: 7, name: "n".into(), secret: 2, email: None }));
    assert_eq!(read(text), Ok(json!({"\0P\0secret": 1, "id": 7, "name": "n", "secret": 2})));

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename = "O:U")]
    struct Exact {
        #[serde(rename = "\0U\0a")]
        a: u8,
    }
    both_ways(Exact { a: 1 }, "O:1:\"U\":1:{s:4:\"\0U\0a\";i:1;}");
}

#[test]
fn enums() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Shape {
        Dot,
        Circle(u8),
        Line(u8, u8),
        Box { w: u8 },
    }
    both_ways(Shape::Dot, r#"s:3:"Dot";"#);
    both_ways(Shape::Circle(1), r#"a:1:{s:6:"Circle";i:1;}"#);
    both_ways(Shape::Line(1, 2), r#"a:1:{s:4:"Line";a:2:{i:0;i:1;i:1;i:2;}}"#);
    both_ways(Shape::Box { w: 1 }, r#"a:1:{s:3:"Box";a:1:{s:1:"w";i:1;}}"#);
    assert_eq!(read(r#"a:2:{i:0;E:9:"Shape:Dot";i:1;r:2;}"#), Ok([Shape::Dot, Shape::Dot]));
}

#[test]
fn references_are_copies_and_an_unread_cycle_does_no_harm() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Node {
        id: u8,
    }
    assert_eq!(read("a:2:{i:0;i:5;i:1;R:2;}"), Ok([5, 5]));
    let cycle = r#"O:1:"N":2:{s:2:"id";i:1;s:4:"self";r:1;}"#;
    assert_eq!(read(cycle), Ok(Node { id: 1 }));
    let error = read::<serde_json::Value>(cycle).unwrap_err();
    assert!(error.starts_with("a cycle, or nesting") && error.len() < 250, "{error}");
    assert_eq!(write(&read::<Value>(cycle).unwrap()).unwrap(), cycle);
}

#[test]
fn references_do_not_expand_without_limit() {
    let levels: String =
        (1..60).map(|n| format!("i:{n};a:2:{{i:0;R:{0};i:1;R:{0};}}", n + 1)).collect();
    let doubling = format!("a:60:{{i:0;N;{levels}}}");
    assert!(read::<serde_json::Value>(&doubling).unwrap_err().contains("64 MiB"));
    assert!(read::<Value>(&doubling).is_ok());

    let copies: String = (1..1000).map(|n| format!("i:{n};R:2;")).collect();
    let wide = format!(r#"a:1000:{{i:0;s:1000000:"{}";{copies}}}"#, "x".repeat(1_000_000));
    assert!(read::<Vec<String>>(wide).unwrap_err().contains("64 MiB"));
}

#[test]
fn a_large_value_without_references_is_never_refused() {
    let nulls = vec![(); 1_500_000];
    assert_eq!(Raw::encode(&nulls).unwrap().decode(), Ok(nulls));
}

#[test]
fn depth_is_bounded_both_ways() {
    let nested = |depth| ["a:1:{i:0;".repeat(depth), "N;".into(), "}".repeat(depth)].concat();
    let deepest = read::<serde_json::Value>(nested(MAX_DEPTH)).unwrap();
    assert_eq!(write(&deepest), Ok(nested(MAX_DEPTH)));
    assert!(read::<serde_json::Value>(nested(MAX_DEPTH + 1)).is_err());
    assert!(write(&[deepest]).is_err());
    assert_eq!(write(&read::<Value>(nested(4095)).unwrap()), Ok(nested(4095)));
}

#[test]
fn an_error_says_where_and_stays_short() {
    let text = format!(r#"a:1:{{s:3:"ids";a:2:{{i:0;i:1;i:1;s:9000:"{}";}}}}"#, "é".repeat(4500));
    let error = read::<HashMap<String, Vec<u8>>>(text).unwrap_err();
    assert!(error.ends_with(r#"expected u8 at ["ids"][1]"#) && error.len() < 300, "{error}");
}

#[test]
fn a_tree_that_php_would_refuse_is_not_sent() {
    assert!(write(&Value::list([Value::Reference(9)])).unwrap_err().contains("reference"));
    assert_eq!(write(&Value::map([("a", 1), ("a", 2)])).unwrap(), r#"a:1:{s:1:"a";i:2;}"#);
}

#[test]
fn a_field_that_is_skipped_or_given_up_on_does_not_disturb_the_next() {
    fn lenient<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
        Ok(Vec::deserialize(from).ok())
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Partial {
        #[serde(deserialize_with = "lenient")]
        b: Option<Vec<u8>>,
        c: u8,
    }
    let text = write(&json!({"a": [[1], {"c": 9}], "b": [1, [2], 3], "c": 4})).unwrap();
    assert_eq!(read(text), Ok(Partial { b: None, c: 4 }));
}

#[test]
fn lenient_text_and_shared_arrays_read_as_php_reads_them() {
    assert_eq!(read(r#"a:3:{i:0;i:1;s:1:"0";i:+2;i:1;R:2;}"#), Ok([2, 2]));
    let shared = "a:3:{i:0;a:1:{i:0;i:1;}i:1;R:2;i:2;a:1:{i:0;R:3;}}";
    assert_eq!(read(shared), Ok(json!([[1], [1], [1]])));
}
