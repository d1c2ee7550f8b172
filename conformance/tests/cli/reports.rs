use lockstep_suite::Forms;
use lockstep_suite::report::Overview;

use crate::support::{check, only};
use crate::{Folder, stable, vector, zoo};

#[test]
fn a_failure_shows_the_requirement_the_exchange_the_difference_and_a_command_that_reruns_it() {
    let (_server, address) = zoo("increment-stops-at-zero");
    let folder = Folder::new();
    let report =
        folder.expect(&["check", &address, "--filter", "increment.adds,key.coerced"], 1, "");
    insta::assert_snapshot!(stable(&report, &address));
    let rerun = report.lines().find_map(|line| line.strip_prefix("  rerun     lockstep ")).unwrap();
    folder.expect(&rerun.split(' ').collect::<Vec<_>>(), 1, "core    1 failed\n");
}

#[test]
fn long_values_are_shown_where_they_differ() {
    let (_server, address) = zoo("long-binary-mangled");
    let folder = Folder::new();
    let value = "<str <fill 5000 0><x ff><fill 5000 7>>";
    folder.write(
        "v",
        &vector(&format!("set <key k> {value}\nreply b:1;\nget <key k>\nreply {value}")),
    );
    insta::assert_snapshot!(stable(&folder.expect(&["replay", "v", &address], 1, ""), &address));
}

#[test]
fn a_targets_bytes_stay_text_in_every_form() {
    let folder = Folder::new();
    folder.write("v", &vector("set <key k> <str <x 1b>[2J<x 00ff3c>/a&]]<x 3ee280ae>>\nreply b:1;\nget <key k>\nreply N;"));
    let terminal = folder.expect(
        &["replay", "v", "--junit", "x", "--json", "j", "--markdown", "m", "--html", "h"],
        1,
        "",
    );
    let actual = r#"s:16:"<x 1b>[2J<x 00ff3c>/a&]]<x 3ee280ae>";"#;
    assert!(terminal.contains(actual), "{terminal}");
    let json: serde_json::Value = serde_json::from_str(&folder.read("j")).unwrap();
    assert_eq!((&json["version"], &json["exit_status"]), (&1.into(), &1.into()));
    assert_eq!(json["cases"][0]["failure"]["details"][1], serde_json::json!(["actual", actual]));
    let xml = folder.read("x");
    assert!(
        xml.contains(r#"failures="1""#) && xml.contains("&lt;x 1b&gt;[2J&lt;x 00ff3c&gt;/a&amp;]]"),
        "{xml}"
    );
    assert!(folder.read("m").contains(actual));
    assert!(folder.read("h").contains("&lt;x 1b&gt;[2J&lt;x 00ff3c&gt;/a&amp;]]"));
    for form in [terminal].into_iter().chain(["x", "j", "m", "h"].map(|file| folder.read(file))) {
        assert!(!form.contains(['\x1b', '\0', '\u{202e}']), "{form}");
    }
}

#[test]
fn the_summary_for_a_ci_job_keeps_markdown_from_a_target_in_its_fence() {
    let folder = Folder::new();
    folder.write("v", &vector("set <key k> <str ``` | *a*>\nreply b:1;\nget <key k>\nreply N;"));
    folder.expect(&["replay", "v", "--markdown", "reports/m"], 1, "");
    let summary = folder.read("reports/m");
    let (before, after) = summary.split_once(" checked in ").unwrap();
    insta::assert_snapshot!(format!("{before}{}", after.split_once(" s").unwrap().1));
}

#[test]
fn there_is_colour_only_where_it_is_wanted() {
    let folder = Folder::new();
    let mut check = folder.command(&["check", "--filter", "ping"]);
    let plain = check.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR").output().unwrap().stdout;
    let forced = check.env("CLICOLOR_FORCE", "1").output().unwrap().stdout;
    assert!(!plain.contains(&0x1b));
    assert!(String::from_utf8(forced).unwrap().contains("\x1b[32mconforms\x1b[0m"));
}

#[test]
fn listing_and_filters() {
    let folder = Folder::new();
    insta::assert_snapshot!(folder.expect(
        &["check", "--list", "--filter", "ping/*", "--level", "core"],
        0,
        ""
    ));
    folder.expect(&["check", "--filter", "basic,nope"], 2, r#"--filter "nope" matches no case"#);
    folder.expect(&["check", "--filter", "basic", "--level", "robust"], 2, "no case is left");
    folder.expect(
        &["check", "--filter", "ping", "--skip", "ping/lookalike-*,frame.oversized"],
        0,
        "\n\ncore    3 passed\n\n",
    );
    folder.expect(&["check", "8008"], 2, "not a target");
}

#[test]
fn fail_fast_stops_at_the_first_failure() {
    let (_server, address) = zoo("increment-stops-at-zero");
    let report =
        Folder::new().expect(&["check", &address, "--fail-fast"], 1, "not run: --fail-fast");
    assert_eq!(report.matches(" 1 failed").count(), 1, "{report}");
}

#[test]
fn several_runs_are_shown_as_requirements_against_targets() {
    let (_server, faulty) = zoo("increment-misses-false");
    let [good, bad] =
        ["builtin", &faulty].map(|it| check(it, &only(&["basic/increment-on-false"])));
    let (absent, broken) = (vec!["C: not asked for".to_owned()], vec!["D: no\nstart".to_owned()]);
    let both = Overview { suite: "matrix", runs: vec![("A", &good), ("B|", &bad)], absent, broken };
    let summary = both.markdown();
    for part in [
        "| `A` | `B\\|` |\n",
        "| `increment.numeric` | 1 passed | 1 failed |\n",
        "NOT RUN: D: no start\n",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert!(both.html().contains("<th>A</th><th>B|</th>"));
    // The live run's partial verdict is a skipped test.
    assert!(both.junit().unwrap().contains(r#"tests="5" skipped="2" failures="1" errors="1""#));
    let json: serde_json::Value = serde_json::from_str(&both.json().unwrap()).unwrap();
    assert_eq!([&json["exit_status"], &json["runs"][0]["report"]["exit_status"]], [1, 0]);
    assert_eq!(Overview { runs: vec![("A", &good)], ..both }.exit_status(), 2);
}
