use crate::{Folder, zoo};

const HEADER: &str = "lockstep-known-failures 1\n";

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
        format!("{HEADER}basic/increment-on-false  wrong reply to `increment`\n")
    );
    check(&faulty, &[], 0, "1 failed as known");
    check("builtin", &[], 1, "FAIL basic/increment-on-false: passes now");
    check("builtin", &["--update-known-failures"], 0, "conforms");
    assert_eq!(folder.read("k"), HEADER);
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
        format!("{HEADER}# why\nbasic/increment-on-false  mine\nping/alone   not run\n")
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
    folder.write("k", "ping/alone  why\n");
    folder.expect(&check, 2, "k:1: the file must start with `lockstep-known-failures 1`");
}

#[test]
fn a_list_as_people_save_it_gives_the_same_result() {
    let ((_server, faulty), folder) = (zoo("increment-misses-false"), Folder::new());
    let clean = format!("{HEADER}basic/increment-on-false  why\n");
    let spaced = format!("\u{feff}\r\n{}", clean.replace('\n', " \t\r\n\r\n "));
    for text in [&spaced, &clean.replace('\n', "\r"), clean.trim_end()] {
        folder.write("k", text);
        let check = ["check", &faulty, "--filter", "basic", "--known-failures", "k"];
        folder.expect(&check, 0, "1 failed as known");
    }
}
