use crate::{Folder, zoo};

const HEADER: &str = "lockstep-known-failures 1\n";
const WRITTEN: &str = "lockstep-known-failures 2\n";

#[test]
fn a_failure_is_accepted_until_it_is_fixed() {
    let (_server, faulty) = zoo("increment-misses-false");
    let folder = Folder::new();
    let check = |target: &str, extra: &[&str], status: i32, part: &str| {
        folder.expect(
            &[&["check", target, "--filter", "basic", "--known-failures", "k"], extra].concat(),
            status,
            part,
        )
    };
    check(&faulty, &[], 2, "cannot read k");
    check(&faulty, &["--update-known-failures"], 0, "1 failed as known");
    assert_eq!(
        folder.read("k"),
        format!(
            "{WRITTEN}\nincrement.numeric  wrong reply to `increment`\n  case  basic/increment-on-false  b:0;\n"
        )
    );
    check(&faulty, &[], 0, "1 failed as known");
    check("builtin", &[], 1, "FAIL basic/increment-on-false: passes now");
    check("builtin", &["--update-known-failures"], 0, "conforms");
    assert_eq!(folder.read("k"), WRITTEN);
}

#[test]
fn updating_keeps_comments_reasons_and_cases_that_did_not_run() {
    let (_server, faulty) = zoo("increment-misses-false");
    let folder = Folder::new();
    folder.write(
        "k",
        &format!(
            "{HEADER}# why\nbasic/*-on-false   mine\nping/alone   not run\ngone/case   stale\n"
        ),
    );
    folder.expect(
        &[
            "check",
            &faulty,
            "--filter",
            "basic",
            "--known-failures",
            "k",
            "--update-known-failures",
        ],
        0,
        "",
    );
    assert_eq!(
        folder.read("k"),
        format!(
            "{WRITTEN}# why\nincrement.numeric  mine\n  case  basic/increment-on-false  b:0;\nping/alone   not run\n"
        )
    );
}

#[test]
fn mistakes_in_the_list_are_shown_with_their_lines() {
    let folder = Folder::new();
    let check = ["check", "--filter", "basic", "--known-failures", "k"];
    folder.write("k", &format!("{HEADER}\nnothing/*  why\n"));
    folder.expect(&check, 1, "FAIL k:3: nothing/* matches no case");
    folder.write("k", &format!("{HEADER}ping/alone\n"));
    folder.expect(&check, 2, "k:2: a known failure needs a reason");
    folder.write("k", &format!("{WRITTEN}case ping/alone\n"));
    folder.expect(&check, 2, "k:2: `case`, `maybe` and `avoid` must follow a requirement");
    folder.write("k", "ping/alone  why\n");
    folder.expect(&check, 2, "k:1: the file must start with `lockstep-known-failures 1`");
}

#[test]
fn a_list_as_people_save_it_gives_the_same_result() {
    let ((_server, faulty), folder) = (zoo("increment-misses-false"), Folder::new());
    let clean = format!("{WRITTEN}increment.numeric  why\n  case basic/increment-on-false  b:0;\n");
    let spaced = format!("\u{feff}\r\n{}", clean.replace('\n', " \t\r\n\r\n "));
    for text in [&spaced, &clean.replace('\n', "\r"), clean.trim_end()] {
        folder.write("k", text);
        let check = ["check", &faulty, "--filter", "basic", "--known-failures", "k"];
        folder.expect(&check, 0, "1 failed as known");
    }
}

#[test]
fn a_listed_case_may_give_only_its_listed_answer() {
    let ((_server, faulty), folder) = (zoo("increment-misses-false"), Folder::new());
    for (line, target, status) in [
        ("case basic/increment-on-false i:7;", &*faulty, 1),
        ("maybe basic/increment-on-false a hang", &faulty, 1),
        ("maybe basic/increment-on-false a wrong answer", &faulty, 0),
        ("maybe basic/increment-on-false a wrong answer", "builtin", 0),
    ] {
        folder.write("k", &format!("{WRITTEN}increment.numeric  why\n{line}\n"));
        folder.expect(&["check", target, "--filter", "basic", "--known-failures", "k"], status, "");
    }
}

#[test]
fn a_wildcard_of_version_1_draws_advice_and_an_update_replaces_it() {
    let ((_server, faulty), folder) = (zoo("cas-matches-deleted"), Folder::new());
    let cases =
        ["--filter", "generated/sequences,concurrent/all-commands", "--known-failures", "k"];
    let check = |more: &[&str], part: &str| {
        folder.expect(
            &[&["check", &faulty, "--shrink-time", "10m"], &cases[..], more].concat(),
            0,
            part,
        )
    };
    folder.write("k", &format!("{HEADER}generated/seq*  old\nconcurrent/all-*  old\n"));
    check(
        &["--seed", "1"],
        "k:2: generated/seq* also hides new faults; --update-known-failures replaces it",
    );
    check(&["--seed", "1", "--update-known-failures"], "failed as known");
    let list = folder.read("k");
    assert!(!list.contains('*') && list.contains("\n  avoid "), "{list}");
}

#[test]
fn a_requirement_alone_accepts_its_cases_and_hides_no_other_fault() {
    let folder = Folder::new();
    folder.write("k", &format!("{HEADER}increment.adds  we create missing keys\n"));
    let cases = "generated/sequences,concurrent/counter,concurrent/pipelined";
    for (faults, status, part) in [
        (&["increment-creates-key"][..], 0, "failed as known"),
        (&["increment-creates-key", "cas-matches-deleted"], 1, "wrong reply to `cas`"),
        (&["correct"], 1, "k:2: increment.adds passes now"),
    ] {
        let faults = Vec::from_iter(faults.iter().map(|name| lockstep_zoo::find(name).unwrap()));
        let server = lockstep_zoo::Zoo::start_on(&faults, "127.0.0.1:0").unwrap();
        let check =
            ["check", &server.address().to_string(), "--seed", "1", "--known-failures", "k"];
        folder.expect(
            &[&check[..], &["--filter", cases, "--filter", "increment.adds"]].concat(),
            status,
            part,
        );
    }
}
