//! What needs no PHP to judge: errors, bounds on stack and memory, and `C:` bodies.

use lockstep_php::{Document, Kind, MAX_DEPTH, ParseError, Problem, Scanner, UncertainReference};

fn field(value: &str) -> Result<String, UncertainReference> {
    let request = format!("a:2:{{i:0;N;s:5:\"value\";{value}}}");
    let bytes =
        Document::parse(request.as_bytes()).unwrap().root().field("value").unwrap().serialize()?;
    Ok(String::from_utf8(bytes).unwrap())
}

fn custom(body: &str) -> String {
    format!("C:1:\"A\":{}:{{{body}}}", body.len())
}

const OBJECT: &str = "O:1:\"B\":0:{}";

#[test]
fn errors_say_what_and_where() {
    for (text, offset, problem) in [
        ("a:1:{i:0;x;}", 9, Problem::Syntax),
        ("a:0:{i:0;N;}", 5, Problem::Syntax),
        ("a:1:{N;N;}", 5, Problem::KeyType),
        ("O:1:\"-\":0:{}", 0, Problem::ClassName),
        ("E:3:\"-:A\";", 0, Problem::ClassName),
        ("E:1:\"A\";", 0, Problem::ClassName),
        ("a:1:{i:0;r:1;}", 9, Problem::Reference),
        ("a:2:{i:0;C:1:\"A\":4:{abcd}i:1;R:5;}", 29, Problem::Reference),
    ] {
        assert_eq!(
            Document::parse(text.as_bytes()).unwrap_err(),
            ParseError { offset, problem },
            "{text}"
        );
    }
}

#[test]
fn a_claimed_length_allocates_nothing() {
    for claim in ["a:#:{", "s:#:\"", "S:#:\"", "O:#:\"", "O:1:\"A\":#:{", "C:1:\"A\":#:{", "E:#:\""]
    {
        for length in [1u64 << 40, i64::MAX as u64, u64::MAX] {
            let text = claim.replace('#', &length.to_string());
            assert!(Document::parse(text.as_bytes()).is_err());
            assert_eq!(Scanner::default().renumber(text.as_bytes(), 1, 1), None);
        }
    }
}

#[test]
fn depth_needs_no_stack() {
    let nest = |depth: usize| format!("{}N;{}", "a:1:{i:0;".repeat(depth), "}".repeat(depth));
    let on_a_small_stack = std::thread::Builder::new().stack_size(1 << 20).spawn(move || {
        let deepest = nest(MAX_DEPTH);
        assert_eq!(
            Document::parse(deepest.as_bytes()).unwrap().root().serialize().unwrap(),
            deepest.as_bytes()
        );
        assert_eq!(
            Document::parse(nest(MAX_DEPTH + 1).as_bytes()).unwrap_err().problem,
            Problem::Depth
        );
        assert_eq!(Scanner::default().renumber(nest(1_000_000).as_bytes(), 1, 1), None);

        // Flat as sent, but each object holds the one before, so the last is printed 100,000 deep.
        let links: String = (1..100_000)
            .map(|index| format!("i:{index};O:1:\"A\":1:{{i:0;r:{};}}", (2 * index - 1).max(2)))
            .collect();
        let chain = format!("a:100000:{{i:0;{OBJECT}{links}}}");
        let printed = Document::parse(chain.as_bytes())
            .unwrap()
            .root()
            .field("99999")
            .unwrap()
            .serialize()
            .unwrap();
        assert!(printed.ends_with(&[b'}'; 100_000]));
    });
    on_a_small_stack.unwrap().join().unwrap();
}

#[test]
fn references_are_never_expanded() {
    let doubling: String = (1..200)
        .map(|index| format!("i:{index};a:2:{{i:0;R:{0};i:1;R:{0};}}", index + 1))
        .collect();
    let text = format!("a:200:{{i:0;a:0:{{}}{doubling}}}");
    assert_eq!(
        Document::parse(text.as_bytes()).unwrap().root().serialize().unwrap(),
        text.as_bytes()
    );
}

#[test]
fn many_keys_out_of_order_are_merged() {
    let entries =
        |value: &str| (0..100_000).rev().map(|key| format!("i:{key};{value}")).collect::<String>();
    let twice = format!("a:200000:{{{}{}}}", entries("N;"), entries("b:1;"));
    assert!(field(&twice).unwrap() == format!("a:100000:{{{}}}", entries("b:1;")));
    assert_eq!(Scanner::default().renumber(twice.as_bytes(), 1, 1), None);
}

#[test]
fn values_are_written_for_any_slot_and_an_error_leaves_the_output_alone() {
    let mut out = b"before".to_vec();
    let document = |text: &'static str| Document::parse(text.as_bytes()).unwrap();
    document("a:2:{i:0;N;i:1;R:2;}").root().write(5, &mut out).unwrap();
    document("a:1:{i:0;C:1:\"A\":5:{?r:1;}}").root().write(5, &mut out).unwrap_err();
    assert_eq!(out, b"beforea:2:{i:0;N;i:1;R:6;}");
    let object = document("O:1:\"A\":2:{i:0;E:3:\"A:B\";s:1:\"1\";a:0:{}}");
    assert_eq!(
        [object.root(), object.root().field("0").unwrap(), object.root().field("1").unwrap()]
            .map(|value| value.kind()),
        [Kind::Object(b"A"), Kind::Opaque, Kind::Array]
    );
}

#[test]
fn references_around_and_inside_bodies_move_together() {
    let shapes: [fn(u64) -> String; 6] = [
        |first| format!("a:3:{{i:0;{}i:1;{OBJECT}i:2;r:{};}}", custom("i:1;"), first + 3),
        |first| format!("a:2:{{i:0;{}i:1;R:{};}}", custom("color:5;"), first + 1),
        |first| format!("a:3:{{i:0;{}i:1;s:4:\"r:3;\";i:2;R:{};}}", custom("i:1;"), first + 3),
        // Nothing else in a body is respelled.
        |first| custom(&format!("a:1:{{i:+0;r:{first};}}")),
        // The body's length changes with the reference's.
        |first| custom(&format!("a:8:{{{}i:6;{OBJECT}i:7;r:{};}}", "i:0;N;".repeat(6), first + 8)),
        |first| (0..16).fold(format!("r:{first};"), |body, _| custom(&body)),
    ];
    assert_eq!(field(&shapes[0](3).replace("i:2;", "i:+02;")), Ok(shapes[0](1)));
    for shape in shapes {
        assert_eq!(field(&shape(3)), Ok(shape(1)));
    }
}

#[test]
fn what_cannot_be_renumbered_with_certainty_is_refused() {
    for value in [
        custom("x:i:0;r:3;"),
        custom("r:3;more"),
        custom("s:4:\"r:3;\";"),
        custom("a:2:{i:0;s:4:\"r:3;\";i:1;r:3;}"),
        custom("a:1:{i:0;r:2;}"),
        custom(&format!("a:3:{{i:0;N;i:1;{OBJECT}i:2;r:3;}}")),
        (0..17).fold("r:3;".to_owned(), |body, _| custom(&body)),
        format!("a:3:{{i:0;N;i:0;{}i:1;R:6;}}", custom("i:1;")),
        format!("a:3:{{i:0;{}i:1;E:3:\"A:B\";i:2;E:3:\"A:B\";}}", custom("i:1;")),
        // The duplicate key moves the object behind the body.
        format!("a:4:{{i:0;N;i:1;{OBJECT}i:2;r:5;i:0;{}}}", custom("i:1;")),
    ] {
        assert_eq!(field(&value), Err(UncertainReference), "{value}");
    }
    let after_a_body = format!("a:2:{{i:0;{}i:1;a:2:{{i:0;N;i:1;R:5;}}}}", custom("i:1;"));
    assert_eq!(
        Document::parse(after_a_body.as_bytes()).unwrap().root().field("1").unwrap().serialize(),
        Err(UncertainReference)
    );
}

#[test]
fn a_reference_to_a_serializable_object_itself_is_certain() {
    let text = br#"a:2:{i:0;C:1:"A":4:{abcd}i:1;r:2;}"#;
    let mut out = Vec::new();
    Document::parse(text).unwrap().root().write(4, &mut out).unwrap();
    assert_eq!(out, br#"a:2:{i:0;C:1:"A":4:{abcd}i:1;r:5;}"#);
    let body = custom("abcd");
    let with_a_duplicate = format!("a:3:{{i:0;N;i:0;{body}i:1;r:5;}}");
    assert_eq!(field(&with_a_duplicate), Ok(format!("a:2:{{i:0;{body}i:1;r:2;}}")));
}

#[test]
fn a_key_may_be_an_escaped_string() {
    assert_eq!(field(r#"a:1:{S:1:"\61";N;}"#).as_deref(), Ok(r#"a:1:{s:1:"a";N;}"#));
}

#[test]
fn a_scanned_value_that_needs_no_renumbering_is_not_copied() {
    for (text, to) in [("a:1:{i:0;N;}", 4), ("O:1:\"A\":1:{s:1:\"a\";r:1;}", 1)] {
        let scanned = Scanner::default().renumber(text.as_bytes(), 1, to);
        assert!(matches!(scanned, Some((std::borrow::Cow::Borrowed(_), _))), "{text}");
    }
}

/// The scanner trusts keys that repeat those of the record before, or that count up from 0.
#[test]
fn the_scanner_judges_every_small_record_after_every_other() {
    let keys = ["i:0;", "i:1;", "i:7;", "s:1:\"7\";", "s:1:\"a\";", "s:17:\"a-rather-long-one\";"];
    let mut bodies = vec![(0, String::new())];
    for index in 0.. {
        let (count, body) = bodies[index].clone();
        if count == 3 {
            break;
        }
        bodies.extend(keys.iter().map(|key| (count + 1, format!("{body}{key}N;"))));
    }
    let record = |opening: &str, count: usize, body: &str| format!("{opening}{count}:{{{body}}}");
    let (mut scanner, openings) = (Scanner::default(), ["a:", "O:8:\"stdClass\":"]);
    for (opening, (count, body)) in
        openings.iter().flat_map(|it| bodies[..43].iter().map(move |body| (it, body)))
    {
        let first = record(opening, *count, body);
        for (count, body) in &bodies {
            for (opening, claim) in
                [("a:", *count), ("a:", count.saturating_sub(1)), (openings[1], *count)]
            {
                let second = record(opening, claim, body);
                let text = format!("a:3:{{i:0;{first}i:1;{second}i:2;s:9:\"some room\";}}");
                let printed = Document::parse(text.as_bytes()).map(|it| it.root().serialize());
                let is_canonical = printed.is_ok_and(|printed| printed.unwrap() == text.as_bytes());
                assert_eq!(
                    scanner.renumber(text.as_bytes(), 1, 1).is_some(),
                    is_canonical,
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn the_scanner_judges_a_number_with_any_byte_in_any_place() {
    for number in ["i:105;", "i:-7;", "d:10.25;", "d:-0.00012;", "d:123456789012.45;"] {
        for (at, byte) in (2..number.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = [number.as_bytes(), &[b' '; 16]].concat();
            text[at] = byte;
            let printed = Document::parse(&text).ok().map(|it| it.root().serialize().unwrap());
            let canonical = printed.filter(|printed| text.starts_with(printed));
            let scanned = Scanner::default().renumber(&text, 1, 1).map(|(it, _)| it.into_owned());
            assert_eq!(scanned, canonical, "{}", text.escape_ascii());
        }
    }
}
