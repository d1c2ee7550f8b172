//! A live target that loses its data in the middle of a run.

use super::QUICK_BENCH;
use super::watcher::{Quirk, Watcher};
use crate::{Folder, vector};

/// Runs `arguments` with the target in place of `TARGET`, and gives the first line of its output.
#[track_caller]
fn first_line(folder: &Folder, quirk: Quirk, arguments: &[&str]) -> (String, usize) {
    let watcher = Watcher::start(quirk);
    let with_target =
        arguments.iter().map(|it| if *it == "TARGET" { &*watcher.address } else { it });
    let text = folder.expect(&Vec::from_iter(with_target), 1, "");
    watcher.assert_unharmed();
    let line = text.lines().next().unwrap().to_owned();
    assert!(line.starts_with("FAIL the server lost its data after "), "{text}");
    assert_eq!(text.matches("FAIL ").count(), 1, "{text}");
    (line, watcher.seen().emptied_by.unwrap())
}

#[test]
fn the_first_line_names_the_request_and_the_run_stops_there() {
    let folder = Folder::new();
    let steps = "given <key a> i:1;\nincrement <key a> i:77;\nreply i:78;\ngiven <key never> i:2;";
    let file = vector(steps) + "case mine/later\nrequires get.value\ngiven <key never> i:3;\n";
    folder.write("v", &file);
    for quirk in [Quirk::Empties("i:77;"), Quirk::Crashes("i:77;")] {
        for arguments in [
            &[
                "replay",
                "v",
                "TARGET",
                "--json",
                "j",
                "--known-failures",
                "k",
                "--update-known-failures",
            ][..],
            &["diff", "builtin", "TARGET", "--vectors", "v"],
            &["rerecord", "TARGET", "v", "--label", "x"],
        ] {
            let (line, number) = first_line(&folder, quirk, arguments);
            assert!(
                line.contains(&format!("after request {number}, `increment s:25:"))
                    && line.contains(" i:77;`"),
                "{line}"
            );
        }
        let report: serde_json::Value = serde_json::from_str(&folder.read("j")).unwrap();
        assert!(report["loss"].as_str().unwrap().ends_with("during mine/one"), "{report}");
        assert_eq!([0, 1].map(|case| &report["cases"][case]["status"]), ["unknown"; 2]);
        assert_eq!(
            (folder.read("v"), folder.read("k")),
            (file.clone(), "lockstep-known-failures 2\n".into())
        );
    }
}

#[test]
fn every_kind_of_work_notices() {
    let folder = Folder::new();
    let bench = [&["bench", "TARGET"], &QUICK_BENCH[..]].concat();
    for (requests, arguments) in [
        (300, &["check", "TARGET"][..]),
        (3000, &["check", "TARGET", "--filter", "generated"]),
        (50, &["check", "TARGET", "--filter", "concurrent"]),
        (2000, &bench),
    ] {
        let (line, number) = first_line(&folder, Quirk::EmptiesAfter(requests), arguments);
        // The witness's own `get` may be what empties it, just after it is answered.
        let named = line
            .split(',')
            .next()
            .unwrap()
            .split(' ')
            .filter_map(|word| word.parse::<usize>().ok());
        let named: Vec<usize> = named.collect();
        assert!((named[0] - 1..=named[named.len() - 1]).contains(&number), "{number}: {line}");
    }
    assert!(!folder.0.path().join("lockstep-failures").exists());
}

#[test]
fn a_server_that_does_not_come_back_is_reported_too() {
    let folder = Folder::new();
    let server = lockstep_server::BackgroundServer::start().unwrap();
    let address = server.address().to_string();
    let arguments = [
        "check",
        &address,
        "--filter",
        "generated/sequences",
        "--duration",
        "5m",
        "--timeout",
        "2s",
    ];
    let mut command = folder.command(&arguments);
    let run = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    crate::eventually("the run is under way", || server.statistics().accepted > 20);
    drop(server);
    let text = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
    assert!(text.starts_with("FAIL the server went away after "), "{text}");
    assert!(text.contains("could not delete "), "{text}");
}
