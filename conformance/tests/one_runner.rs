//! What the runner does for one suite, it does for all three.

mod support;

use libtest_mimic::{Arguments, Failed};
use support::{Folder, ROOT, needing, no_python, trials, zoo};

/// An example adapter with one edit.
fn faulty(folder: &Folder, example: &str, [old, new]: [&str; 2]) {
    let source = std::fs::read_to_string(format!("{ROOT}/ci/adapters/{example}")).unwrap();
    assert_eq!(source.matches(old).count(), 1, "{old}");
    folder.write("adapter.py", &source.replace(old, new));
}

/// `target` names a faulty implementation, at the end of a command line.
fn is_shrunk_saved_replayed_listed_and_reported(
    folder: &Folder,
    [suite, case, says]: [&str; 3],
    target: &[&str],
) {
    let run = |options: &[&str], status, part: &str| {
        let usual = [suite, "--filter", case, "--seed", "1", "--shrink-time", "10m"];
        folder.expect(&[&usual, options, target].concat(), status, part)
    };
    let terminal = run(&["--json", "j", "--junit", "x", "--markdown", "m", "--html", "h"], 1, says);
    let report: serde_json::Value = serde_json::from_str(&folder.read("j")).unwrap();
    let failure = &report["cases"][0]["failure"];
    assert!(failure["shrunk_to"].as_u64().unwrap() <= 3, "{terminal}");
    let saved = format!("lockstep-failures/{}-1.vec", case.replace('/', "-"));
    for form in ["x", "m", "h"].map(|file| folder.read(file)) {
        assert!(
            [case, "shrunk", &format!("lockstep replay {saved}")]
                .iter()
                .all(|it| form.contains(it)),
            "{form}"
        );
    }

    let rerun = Vec::from_iter(failure["rerun"].as_str().unwrap().split(' ').skip(1));
    assert_eq!(rerun[..2], ["replay", &saved]);
    folder.expect(&rerun, 1, says);
    folder.expect(&["replay", &saved], 0, "1 passed");

    run(&["--known-failures", "k", "--update-known-failures"], 0, "1 failed as known");
    run(&["--known-failures", "k"], 0, "1 failed as known");
}

fn for_a_server() -> Result<(), Failed> {
    let (_server, address) = zoo("cas-matches-deleted");
    let words = ["check", "generated/sequences", "wrong reply to `cas`"];
    is_shrunk_saved_replayed_listed_and_reported(&Folder::new(), words, &[&address]);
    Ok(())
}

fn for_a_client() -> Result<(), Failed> {
    let folder = Folder::new();
    faulty(
        &folder,
        "example-client.py",
        [": value for value", r#": value.replace(b"\\", b"/") for value"#],
    );
    let words = ["check-client", "generated/calls", "wrong request"];
    is_shrunk_saved_replayed_listed_and_reported(&folder, words, &["--", "python3", "adapter.py"]);
    Ok(())
}

fn for_a_chunk_library() -> Result<(), Failed> {
    let folder = Folder::new();
    faulty(
        &folder,
        "example.py",
        ["value[at : at + size]", r#"value[at : at + size].rstrip(b"\0")"#],
    );
    let words = ["chunks", "generated/calls", "the stored rows are wrong"];
    is_shrunk_saved_replayed_listed_and_reported(&folder, words, &["--", "python3", "adapter.py"]);
    Ok(())
}

fn a_chunk_library_that_hangs_as_known_passes_the_gate() -> Result<(), Failed> {
    let folder = Folder::new();
    let adapter = "echo lockstep-chunks 1; while read call rest; do case $call in
        set) sleep 600;; get|snapshot) echo missing;; rows) echo rows;; *) echo ok;; esac; done";
    let case = |number| {
        format!("case mine/{number}\nrequires chunk-value.round-trip\nset atomic 1 <prefix>k v\n")
    };
    folder.write("v", &format!("lockstep-chunk-vectors 1\n{}", Vec::from_fn(7, case).concat()));
    folder.write("k", "lockstep-known-failures 1\nmine/* it hangs\n");
    let arguments =
        ["replay", "v", "--timeout", "2s", "--known-failures", "k", "--", "sh", "-c", adapter];
    folder.expect(&arguments, 0, "7 failed as known");
    Ok(())
}

fn blocks_repeat_and_nest_in_every_kind_of_vector() -> Result<(), Failed> {
    let folder = Folder::new();
    for (format, requirement, steps, operations) in [
        ("wire", "set.stores", "set <key k> i:<n>;\nreply b:1;", 6),
        ("client", "client-request.keys", "together\nset i:<n>; N;\nget i:9;\nend", 12),
        (
            "chunk",
            "chunk-value.round-trip",
            "set swap 1 <prefix>k <n>\nsnapshot <prefix>k\nexpect value <n>",
            12,
        ),
    ] {
        let head = format!("lockstep-{format}-vectors 1\ncase mine\nrequires {requirement}");
        folder.write("v", &format!("{head}\nrepeat 2\nrepeat 3\n{steps}\nend\nend\n"));
        folder.expect(&["replay", "v"], 0, &format!(" {operations} operations"));
    }
    Ok(())
}

fn a_file_and_a_target_of_different_suites_are_refused() -> Result<(), Failed> {
    let folder = Folder::new();
    folder.write("client", "lockstep-client-vectors 1\n");
    folder.write("wire", "lockstep-wire-vectors 1\n");
    folder.expect(&["replay", "client", "builtin"], 2, "client is not for a server");
    folder.expect(&["replay", "client", "--fdb", "file"], 2, "--fdb is for chunk vectors");
    folder.expect(&["replay", "wire", "--", "true"], 2, "wire is for a server");
    Ok(())
}

fn main() {
    let mut all = trials![
        for_a_server,
        a_chunk_library_that_hangs_as_known_passes_the_gate,
        blocks_repeat_and_nest_in_every_kind_of_vector,
        a_file_and_a_target_of_different_suites_are_refused,
    ];
    all.extend(
        trials![for_a_client, for_a_chunk_library].into_iter().map(|it| needing(no_python(), it)),
    );
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}
