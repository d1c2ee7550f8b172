use crate::{Folder, stable, zoo};

const UNHURRIED: [&str; 6] = ["--seed", "1", "--time-limit", "10m", "--shrink-time", "10m"];

#[test]
fn a_failure_is_shrunk_and_saved_as_a_vector_that_replays() {
    let (_server, address) = zoo("cas-matches-deleted");
    let folder = Folder::new();
    let report = folder.expect(
        &[&["check", &address, "--filter", "generated/sequences"][..], &UNHURRIED].concat(),
        1,
        "to 3 steps",
    );
    insta::assert_snapshot!(stable(&report, &address));
    let saved = "lockstep-failures/generated-sequences-1.vec";
    folder.expect(&["replay", saved, &address], 1, "wrong reply to `cas`");
    folder.expect(&["replay", saved], 0, "1 passed");
}

#[test]
fn a_count_shrinks_to_its_threshold() {
    let (_server, address) = zoo("closes-after-10000-frames");
    let folder = Folder::new();
    folder.expect(
        &[&["check", &address, "--filter", "generated/many-keys"][..], &UNHURRIED].concat(),
        1,
        "shrunk    to ",
    );
    let saved = folder.read("lockstep-failures/generated-many-keys-1.vec");
    assert!(saved.lines().count() < 60, "{saved}");
    folder.expect(
        &["replay", "lockstep-failures/generated-many-keys-1.vec", &address],
        1,
        "the connection closed",
    );
}

#[test]
fn the_usual_histories_check_half_a_million_operations() {
    let folder = Folder::new();
    folder.expect(
        &[&["check", "--filter", "generated", "--json", "j"][..], &UNHURRIED].concat(),
        0,
        "",
    );
    let report: serde_json::Value = serde_json::from_str(&folder.read("j")).unwrap();
    assert!(
        report["cases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|case| case["operations"].as_u64().unwrap())
            .sum::<u64>()
            >= 500_000
    );
}

#[test]
fn a_run_that_was_cut_short_says_so() {
    Folder::new().expect(
        &["check", "--filter", "generated/sequences", "--time-limit", "1ns"],
        0,
        "time allowed 1 of the usual 260",
    );
}
