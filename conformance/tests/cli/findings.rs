//! One bug is one finding, which says what a person needs to mend it.

use lockstep_zoo::{Zoo, find};
use serde_json::Value;

use crate::{Folder, vector, zoo};

const VECTORS: [&str; 3] = ["--disposable", "--skip", "generated,concurrent,limits"];

#[test]
fn each_common_mistake_is_one_finding_that_names_it() {
    for (fault, hint) in [
        ("short-read", "a short read"),
        ("length-in-characters", "length taken in characters"),
        ("digest-of-text-as-sent", "a digest of the bytes as they were sent"),
        ("float-15-digits", "a float cut to 14 digits"),
        ("null-counts-as-present", "a null that counts as present"),
    ] {
        let (_server, address) = zoo(fault);
        let text = Folder::new().expect(&[&["check", &address], &VECTORS[..]].concat(), 1, hint);
        assert!(text.starts_with("1 problem\n"), "{text}");
    }
}

#[test]
fn three_bugs_are_three_findings_each_with_its_rule() {
    let faults = ["increment-creates-key", "key-ends-at-nul", "float-15-digits"];
    let server = Zoo::start_on(&faults.map(|name| find(name).unwrap()), "127.0.0.1:0").unwrap();
    let (folder, address) = (Folder::new(), server.address().to_string());
    let text = folder.expect(
        &[&["check", &address, "--json", "j"], &VECTORS[..]].concat(),
        1,
        "3 problems\n",
    );
    let report: Value = serde_json::from_str(&folder.read("j")).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let rule =
        "For a missing key it replies false, whatever the step, and does not create the key.";
    assert!(findings.len() == 3 && text.contains(rule), "{text}");
    assert!(findings.iter().any(|it| it["cause"] == "increment-on-missing"), "{report}");
}

#[test]
fn a_failure_inside_a_branch_shows_the_other_branches() {
    let folder = Folder::new();
    folder.write(
        "v",
        &vector("set <key k> i:1;\neither\nreply b:1;\nget <key k>\nreply i:2;\nor\nrefused\nend"),
    );
    folder.expect(
        &["replay", "v"],
        1,
        "or        already in answer to `set`: the connection closes",
    );
}

#[test]
fn any_case_is_printed_by_its_name_as_a_file_that_runs() {
    let folder = Folder::new();
    for (suite, case) in [
        ("check", "ref/element-R-to-envelope"),
        ("check", "generated/sequences"),
        ("check-client", "together/close"),
        ("chunks", "generated/leftovers"),
    ] {
        folder.write(
            "v",
            &folder.expect(&[suite, "--list", "--filter", case], 0, &format!("case {case}\n")),
        );
        folder.expect(&["replay", "v"], 0, "1 passed");
    }
    folder.expect(
        &["check", "--list", "--filter", "concurrent/lock"],
        0,
        "racing-add, racing-delete",
    );
}

#[test]
fn a_folder_of_saved_failures_runs_beside_the_suite() {
    let folder = Folder::new();
    let servers = ["cas-matches-deleted", "second-delete-revives"].map(zoo);
    for (_, address) in [&servers[0], &servers[1], &servers[1]] {
        let search = ["--filter", "generated/sequences", "--seed", "1", "--shrink-time", "10m"];
        folder.expect(&[&["check", address], &search[..]].concat(), 1, "shrunk");
    }
    folder.write("lockstep-failures/of-a-client.vec", "lockstep-client-vectors 1\n");
    let gate = ["--vectors", "lockstep-failures", "--filter", "saved,ping/alone"];
    folder.expect(&[&["check"], &gate[..]].concat(), 0, "3 passed");
    folder.expect(
        &[&["check", &servers[0].1], &gate[..]].concat(),
        1,
        "FAIL saved/generated-sequences-1:",
    );
    folder.expect(
        &[&["check", &servers[1].1], &gate[..]].concat(),
        1,
        "FAIL saved/generated-sequences-1-2:",
    );
}
