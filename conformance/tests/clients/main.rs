//! `lockstep check-client` on our client, on the stock ones, and on faulty ones.

mod faulty;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Command;

use faulty::{FAULTS, Fault};
use libtest_mimic::{Arguments, Failed, Trial};
use serde_json::Value;
use support::{ROOT, needing, on_originals};
use tempfile::TempDir;

type Outcome = Result<(), Failed>;

const EXAMPLE: &str = include_str!("../../../ci/adapters/example-client.py");

/// Requires this exit status and these pieces of output. Gives the output and the JSON report.
#[track_caller]
fn expect(arguments: &[&str], status: i32, parts: &[&str]) -> (String, Value) {
    let folder = TempDir::new().unwrap();
    let json = folder.path().join("report.json");
    let output = Command::new(env!("CARGO_BIN_EXE_lockstep"))
        .arg("check-client")
        .args(["--seed", "1"].into_iter().filter(|_| !arguments.contains(&"--seed")))
        .arg("--json")
        .arg(&json)
        .args(["--shrink-time", "1ms", "--save-to"])
        .arg(folder.path())
        .args(arguments)
        .current_dir(ROOT)
        .output()
        .unwrap();
    let text = support::expect(output, status, parts);
    let report = std::fs::read(json).map(|json| serde_json::from_slice(&json).unwrap());
    (text, report.unwrap_or_default())
}

fn names_with(report: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<&str> {
    let cases = report["cases"].as_array().unwrap().iter();
    let wanted = cases.filter(|case| is_wanted(case["status"].as_str().unwrap()));
    wanted.map(|case| case["name"].as_str().unwrap()).collect()
}

fn listed(filter: &str) -> BTreeSet<String> {
    let (listing, _) = expect(&["--list", "--filter", filter], 0, &[]);
    listing.lines().filter_map(|line| line.strip_prefix("  ")).map(str::to_owned).collect()
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(EXAMPLE.to_owned(), |source, (old, new)| {
        assert_eq!(source.matches(old).count(), 1, "{old}");
        source.replace(old, new)
    })
}

fn our_client_passes(framing: &str) -> Outcome {
    let (text, report) = expect(&["--framing", framing], 0, &[]);
    assert_eq!(names_with(&report, |status| status != "passed"), [""; 0]);
    assert!(!text.contains("byte for byte"), "{text}");
    Ok(())
}

/// It orders a `cas`'s fields in its own way, and opens a new connection after every failure.
fn the_example_passes() -> Outcome {
    let parts = ["2 left out, as the adapter answered `unsupported`", "but mean the same"];
    expect(&["--", "python3", "ci/adapters/example-client.py"], 0, &parts);
    Ok(())
}

fn a_client_may_repeat_reads() -> Outcome {
    let give_up = r#"return f"error {error}""#;
    let again = "if call != 'get': return 'error'\n        reply = client.request(b'get', key)";
    let source = edited(&[(give_up, again)]);
    expect(&["--filter", "close,garbage", "--", "python3", "-c", &source], 0, &[]);
    Ok(())
}

fn is_caught(fault: &Fault) -> Outcome {
    let source = edited(fault.edits);
    let is_generated = fault.fails.contains("generated");
    for seed in support::seeds().take_while(|seed| is_generated || *seed == 1) {
        let seed = seed.to_string();
        let arguments = ["--seed", &seed, "--filter", fault.fails, "--", "python3", "-c", &source];
        let (text, report) = expect(&arguments, 1, &[]);
        assert_eq!(names_with(&report, |status| status != "failed"), [""; 0], "{text}");
        assert!(report.to_string().contains(fault.says), "{text}");
    }
    Ok(())
}

fn every_case_is_failed_by_some_fault() -> Outcome {
    let filters: Vec<&str> = FAULTS.iter().map(|fault| fault.fails).collect();
    assert_eq!(listed(&filters.join(",")), listed("*"));
    Ok(())
}

fn the_other_framing_is_named() -> Outcome {
    for (asked, spoken) in [("1.x", "2.x"), ("2.x", "1.x")] {
        let adapter = [env!("CARGO_BIN_EXE_lockstep"), "client-adapter", spoken];
        let arguments = [&["--framing", asked, "--"][..], &adapter].concat();
        let (_, report) = expect(&arguments, 1, &[&format!("pass --framing {spoken}")]);
        assert_eq!(names_with(&report, |status| status != "unknown").len(), 1);
    }
    Ok(())
}

fn a_broken_adapter_cannot_be_judged() -> Outcome {
    expect(&["--", "/no/such/adapter"], 2, &["cannot run /no/such/adapter"]);
    expect(
        &["--", "echo", "hello"],
        2,
        &["must first write `lockstep-client 1`, and wrote: hello"],
    );
    expect(&["--", "sh", "-c", "echo no library >&2; exit 3"], 2, &["status: 3", "no library"]);
    expect(&["--timeout", "100ms", "--", "sleep", "60"], 2, &["no answer from the adapter"]);
    Ok(())
}

fn a_mistake_in_a_vector_is_shown_with_its_line() -> Outcome {
    let folder = TempDir::new()?;
    let path = folder.path().join("mine.vec");
    let run = |steps: &str, status: i32, part: &str| {
        let head =
            "\u{feff}lockstep-client-vectors 1\r\ncase mine\r\nrequires client-request.keys\r\n";
        std::fs::write(&path, format!("{head}{steps}")).unwrap();
        expect(&["--vectors", path.to_str().unwrap()], status, &[part]);
    };
    run("\r\n  get i:1; \r\n", 0, "1 passed");
    run("get i:1;\nget d:1.5;", 2, "mine.vec:5: a key is an integer or a string");
    run("repeat 2\nset i:1; nonsense\nend", 2, "mine.vec:5: not a serialized value");
    run("together\nget i:1;", 2, "mine.vec:4: this `together` has no `end`");
    run(
        "repeat 99\nset i:1; <str <times 9000 <fill 999 0>>>\nend",
        2,
        "mine.vec:5: the case holds more",
    );
    run("client servers=0", 2, "mine.vec:4: from 1 to 64 servers");
    run("server close 0", 2, "mine.vec:2: the case makes no call");
    Ok(())
}

fn fails_only_as_known(autoloader: &str) -> Outcome {
    let known = ["--known-failures", "vectors/known-failures/php-clients.txt"];
    let arguments = [&known[..], &["--", "php", "ci/adapters/php-client.php", autoloader]].concat();
    let (text, report) = expect(&arguments, 0, &[]);
    assert!(!text.contains("byte for byte") && !text.contains("left out"), "{text}");
    let (text, _) = expect(
        &["--level", "robust", "--", "php", "ci/adapters/php-client.php", autoloader],
        1,
        &[],
    );
    assert!(text.starts_with("3 problems\n"), "{text}");
    for finding in ["`get` returned another key's reply", "`add` took `bad request` for a result"] {
        assert!(report.to_string().contains(finding), "{finding}");
    }
    Ok(())
}

fn main() {
    let mut trials = vec![
        Trial::test("our_client_passes::1.x", || our_client_passes("1.x")),
        Trial::test("our_client_passes::2.x", || our_client_passes("2.x")),
        Trial::test("every_case_is_failed_by_some_fault", every_case_is_failed_by_some_fault),
        Trial::test("the_other_framing_is_named", the_other_framing_is_named),
        Trial::test("a_broken_adapter_cannot_be_judged", a_broken_adapter_cannot_be_judged),
        Trial::test(
            "a_mistake_in_a_vector_is_shown_with_its_line",
            a_mistake_in_a_vector_is_shown_with_its_line,
        ),
    ];
    let no_python = support::no_python();
    let correct = [
        Trial::test("the_example_passes", the_example_passes),
        Trial::test("a_client_may_repeat_reads", a_client_may_repeat_reads),
    ];
    let faulty = FAULTS
        .iter()
        .map(|fault| Trial::test(format!("faulty::{}", fault.name), || is_caught(fault)));
    let in_python = correct.into_iter().chain(faulty);
    trials.extend(in_python.map(|trial| needing(no_python, trial)));
    trials.extend(on_originals("fails_only_as_known", |_, path| fails_only_as_known(path)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
