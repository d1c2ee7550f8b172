use crate::{Folder, stable, zoo};

const UNHURRIED: [&str; 4] = ["--seed", "1", "--shrink-time", "10m"];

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
        &[&["check", &address, "--filter", "generated/long-runs"][..], &UNHURRIED].concat(),
        1,
        "shrunk    to ",
    );
    let saved = folder.read("lockstep-failures/generated-long-runs-1.vec");
    assert!(saved.lines().count() < 60, "{saved}");
    folder.expect(
        &["replay", "lockstep-failures/generated-long-runs-1.vec", &address],
        1,
        "the connection closed",
    );
}

#[test]
fn a_run_that_could_not_finish_its_work_is_no_pass() {
    let check = ["check", "--filter", "ping,generated/sequences", "--time-limit", "1ns"];
    Folder::new().expect(&check, 2, "--time-limit left generated/sequences 140 histories short");
}
