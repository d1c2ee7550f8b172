use super::{Client, server};
use crate::{Folder, stable, zoo};

fn recording(steps: &str) -> String {
    format!("lockstep-wire-vectors 1\ncase traffic/recording\nrequires traffic.same\n{steps}")
}

#[test]
fn it_writes_only_to_a_disposable_target() {
    let ((_server, address), folder) = (server(), Folder::new());
    folder.write("r", &recording("set s:1:\"k\"; i:1;\nreply b:1;\n"));
    folder.expect(&["replay", "r", &address], 2, "add --disposable");
    assert_eq!(Client::new(&address).call("get k"), "N;");
    folder.expect(&["replay", "r", &address, "--disposable"], 0, "conforms");
    assert_eq!(Client::new(&address).call("get k"), "i:1;");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let folder = Folder::new();
    let clean = recording("on 1\ngiven i:7; s:3:\"a b\";\nget i:7;\nreply N;\n");
    let report = |text: &str| {
        folder.write("r", text);
        stable(&folder.expect(&["replay", "r"], 1, "r:7"), "builtin")
    };
    let spaced = format!("\u{feff}{}\r\n# why\r\n", clean.replace('\n', " \t\r\n  "));
    for text in [&spaced, &clean.replace('\n', "\r"), clean.trim_end()] {
        assert_eq!(report(text), report(&clean));
    }
}

#[test]
fn a_mistake_is_shown_with_its_file_line_and_cause() {
    let folder = Folder::new();
    for (steps, message) in [
        ("get i:1;\nget i:2;\n", "r:5: expected the `reply` to the request above"),
        ("\nreply N;\n", "r:5: a recording holds only"),
        ("repeat 2\n", "r:4: a recording holds only"),
        ("on b\n", "r:4: expected a whole number"),
        ("given i:1;\n", "r:4: expected `given KEY VALUE`"),
        ("get i:1;\nreply <y 00>\n", "r:5: unknown directive"),
        ("", "there was no request"),
    ] {
        folder.write("r", &recording(steps));
        folder.expect(&["replay", "r", "--model"], 2, message);
    }
}

#[test]
fn a_file_that_was_cut_anywhere_replays_up_to_there() {
    let folder = Folder::new();
    let last = "on 2\ngiven i:1; i:42;\nget i:1;\nreply i:42;";
    for end in 1..last.len() {
        folder.write("r", &recording(&format!("set i:1; i:42;\nreply b:1;\n{}", &last[..end])));
        folder.expect(&["replay", "r", "--model"], 0, "conforms: 1 operations");
    }
}

#[test]
fn a_target_that_closes_fails_one_request_and_the_rest_are_compared() {
    let folder = Folder::new();
    let steps = "set i:1; i:1;\nreply b:1;\nincrement i:1; s:1:\"x\";\nreply i:1;\nset i:2; i:2;\nreply b:1;\nget i:2;\nreply i:2;\n";
    folder.write("r", &recording(steps));
    let report = folder.expect(&["replay", "r"], 1, "traffic/increment: the connection closed");
    assert!(report.contains("3 passed, 1 failed") && report.contains("4 operations"), "{report}");
}

#[test]
fn a_difference_can_be_accepted_as_known_or_end_the_run() {
    let ((_server, faulty), folder) = (zoo("increment-stops-at-zero"), Folder::new());
    folder.write(
        "r",
        &recording(&"given i:1; i:1;\nincrement i:1; i:-2;\nreply i:-1;\n".repeat(2000)),
    );
    let replay = ["replay", "r", &faulty, "--disposable"];
    folder.expect(&replay, 1, "2000 of 2000 differ");
    folder.expect(&[&replay[..], &["--fail-fast"]].concat(), 1, "not run past request");
    folder.write("k", "lockstep-known-failures 1\ntraffic/increment  no debts\n");
    folder.expect(&[&replay[..], &["--known-failures", "k"]].concat(), 0, "1 failed as known");
    folder.expect(&["replay", "r", "--known-failures", "k"], 1, "passes now");
}

#[test]
fn a_command_of_a_fork_is_named_as_such() {
    let folder = Folder::new();
    let steps = "send a:1:{s:3:\"cmd\";s:4:\"keys\";}\nreply a:0:{}\n";
    folder.write(
        "r",
        &format!("lockstep-wire-vectors 1\ncase traffic/recording\nrequires traffic.same\n{steps}"),
    );
    folder.expect(
        &["replay", "r", "builtin"],
        1,
        "FAIL traffic/foreign: the recorded server answers the foreign command `keys`",
    );
}
