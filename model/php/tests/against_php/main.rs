//! Seeded property tests against real PHP, one process for each batch of values.
//! `PROPTEST_CASES` sets the size of a batch.

mod texts;

use std::io::Write;
use std::process::{Command, Stdio};

use libtest_mimic::{Arguments, Trial};
use lockstep_php::{Document, Kind, Number, Scalar, Scanner};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

fn samples<T: Into<Vec<u8>>>(strategy: impl Strategy<Value = T>) -> Vec<Vec<u8>> {
    let count = std::env::var("PROPTEST_CASES").map_or(10_000, |count| count.parse().unwrap());
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current().into()).collect()
}

fn ask_php(operation: &str, inputs: &[Vec<u8>]) -> Vec<Option<Vec<u8>>> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/against_php/judge.php");
    let mut php = Command::new("php")
        .args(["-n", "-d", "error_reporting=0", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let questions: String =
        inputs.iter().map(|input| format!("{operation} {}\n", hex::encode(input))).collect();
    let mut stdin = php.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(questions.as_bytes()));
    let output = String::from_utf8(php.wait_with_output().unwrap().stdout).unwrap();
    let answers: Vec<_> =
        output.lines().map(|line| (line != "!").then(|| hex::decode(line).unwrap())).collect();
    assert_eq!(
        answers.len(),
        inputs.len(),
        "PHP stopped at {}",
        inputs[answers.len()].escape_ascii()
    );
    answers
}

fn agree(operation: &str, inputs: Vec<Vec<u8>>, ours: fn(&[u8]) -> Option<Vec<u8>>) {
    let answers = ask_php(operation, &inputs);
    assert!(answers.iter().flatten().count() > inputs.len() / 20, "PHP refused nearly everything");
    let show =
        |answer: &Option<Vec<u8>>| answer.as_ref().map(|bytes| bytes.escape_ascii().to_string());
    let differences = inputs.iter().zip(&answers).filter(|(input, answer)| ours(input) != **answer);
    if let Some((input, answer)) = differences.min_by_key(|(input, _)| input.len()) {
        panic!(
            "{operation} of {}\n PHP: {:?}\nours: {:?}",
            input.escape_ascii(),
            show(answer),
            show(&ours(input))
        );
    }
}

fn field(input: &[u8]) -> Option<Vec<u8>> {
    let document = Document::parse(input).ok()?;
    let value = document.root().field("value").filter(|_| document.root().kind() == Kind::Array);
    value.map_or(Some(b"N;".to_vec()), |value| value.serialize().ok())
}

fn scalar(input: &[u8]) -> Option<Scalar<'_>> {
    Document::parse(input).ok()?.root().scalar().cloned()
}

fn key(input: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    scalar(input)?.to_key().write(&mut out);
    Some(out)
}

fn sum(input: &[u8]) -> Option<Vec<u8>> {
    let pair = Document::parse(input).ok()?;
    let left = pair.root().field("0")?.scalar()?.numeric().unwrap_or(Number::Int(0));
    Some(Scalar::from(left + pair.root().field("1")?.scalar()?.operand()?).serialize())
}

fn fields(before: BoxedStrategy<String>, value: BoxedStrategy<String>) {
    agree("field", samples(texts::envelope(before, value)), field);
}

fn plain() -> BoxedStrategy<String> {
    Just("N;".to_owned()).boxed()
}

fn damaged_text() {
    let mut inputs = samples(texts::damaged(texts::envelope(plain(), texts::value())));
    // Damage to these makes a class that PHP has not loaded, or a key that it would turn into a string.
    inputs.retain(|input| {
        !["Sui", "Hea", "Mag", "gic", "Ver", "tim", "O:8", "O:5"]
            .iter()
            .any(|name| String::from_utf8_lossy(input).contains(name))
    });
    agree("field", inputs, field);
}

fn depth_limit() {
    let nest = |depth: usize, opening: &str, core: &str| {
        format!("a:1:{{s:5:\"value\";{}{core}{}}}", opening.repeat(depth), "}".repeat(depth))
    };
    let mut inputs = Vec::new();
    for depth in 4093..=4096 {
        for core in ["N;", "a:0:{}", "O:1:\"A\":0:{}", "C:8:\"Verbatim\":0:{}"] {
            inputs.push(nest(depth, "a:1:{i:0;", core).into_bytes());
        }
    }
    agree("field", inputs, field);
}

fn references_through_serializable_bodies() {
    let seeds: Vec<_> = (0..2000).map(|seed| format!("{seed}").into_bytes()).collect();
    let mut refused = 0;
    for pair in ask_php("entangled", &seeds).into_iter().map(Option::unwrap) {
        let request = Document::parse(&pair).unwrap();
        match request.root().field("value").unwrap().serialize() {
            Ok(ours) => assert_eq!(
                ours.escape_ascii().to_string(),
                request.trailing_bytes().escape_ascii().to_string()
            ),
            Err(_) => refused += 1,
        }
    }
    assert!(refused < 40, "{refused} of 2000 were refused");
}

fn scanner_agrees_with_the_general_path() {
    let text = |strategy: BoxedStrategy<String>| strategy.prop_map(String::into_bytes).boxed();
    let inputs = [
        text(texts::records()),
        text(texts::value()),
        text(texts::float()),
        text(texts::web()),
        texts::damaged(text(texts::records())),
        texts::damaged(text(texts::web())),
    ];
    let in_slot_9 = |text: &[u8]| {
        let mut moved = Vec::new();
        Document::parse(text).ok()?.root().write(9, &mut moved).ok().map(|()| moved)
    };
    let (mut scanner, mut linked) = (Scanner::default(), 0);
    for input in inputs.into_iter().flat_map(samples) {
        let canonical =
            Document::parse(&input).ok().and_then(|document| document.root().serialize().ok());

        if let Some((moved, length)) = scanner.renumber(&input, 1, 9) {
            assert_eq!(canonical.as_deref(), Some(&input[..length]), "{}", input.escape_ascii());
            assert_eq!(Some(&*moved), in_slot_9(&input).as_deref(), "{}", input.escape_ascii());
        }
        let needs_general_path = |text: &[u8]| {
            // Any other class may have integer keys.
            let text = String::from_utf8_lossy(text).replace("O:8:\"stdClass\"", "");
            ["R:", "C:", "O:"].iter().any(|mark| text.contains(mark))
        };
        if let Some(canonical) = canonical.filter(|text| !needs_general_path(text)) {
            let moved = in_slot_9(&canonical).unwrap();
            let back = scanner.renumber(&moved, 9, 1);
            assert_eq!(back, Some((canonical[..].into(), moved.len())), "{}", moved.escape_ascii());
            linked += usize::from(moved != canonical);
        }
    }
    assert!(linked > 10, "only {linked} values shared an object");
}

fn main() {
    let is_php_8_2 = Command::new("php")
        .args(["-n", "-r", "exit(intdiv(PHP_VERSION_ID, 100) === 802 ? 0 : 1);"])
        .status()
        .is_ok_and(|status| status.success());
    let with_php: [(&str, fn()); _] = [
        ("float_text", || fields(plain(), texts::float())),
        ("canonical_text", || fields(plain(), texts::value())),
        ("duplicate_keys", || fields(plain(), texts::records())),
        ("references", || fields(prop_oneof![plain(), texts::web()].boxed(), texts::web())),
        ("references_through_serializable_bodies", references_through_serializable_bodies),
        ("damaged_text", damaged_text),
        ("depth_limit", depth_limit),
        ("array_keys", || agree("key", samples(texts::scalar()), key)),
        ("cast_to_string", || {
            agree("text", samples(prop_oneof![texts::scalar(), texts::float()]), |input| {
                Some(scalar(input)?.to_text().into())
            })
        }),
        ("floats_in_17_digits", || {
            let nested = texts::float()
                .prop_map(|it| format!("a:2:{{i:0;a:1:{{i:0;{it}}}i:1;s:7:\";d:0.1;\";}}"));
            agree("digits", samples(prop_oneof![texts::float(), nested]), |input| {
                let text = Document::parse(input).ok()?.root().serialize().ok()?;
                lockstep_php::with_17_digits(&text).or(Some(text))
            })
        }),
        ("addition", || {
            agree(
                "sum",
                samples(
                    (texts::scalar(), texts::scalar())
                        .prop_map(|(a, b)| format!("a:2:{{i:0;{a}i:1;{b}}}")),
                ),
                sum,
            )
        }),
    ];
    let trial = |name: &str, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let mut trials =
        vec![trial("scanner_agrees_with_the_general_path", scanner_agrees_with_the_general_path)];
    for (name, test) in with_php {
        let kind = if is_php_8_2 { "" } else { "needs PHP 8.2 on PATH" };
        trials.push(trial(name, test).with_kind(kind).with_ignored_flag(!is_php_8_2));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
