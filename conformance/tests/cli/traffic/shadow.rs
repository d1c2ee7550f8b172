use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use lockstep_model::commands::md5_hex;

use super::{Client, server};
use crate::{Folder, stable, zoo};

#[test]
fn a_faulty_shadow_is_reported_once_and_the_application_never_sees_it() {
    let ((_shadow, faulty), folder) = (zoo("increment-stops-at-zero"), Folder::new());
    folder.write("page", "");
    let recorder = folder.record(&[
        "builtin",
        "-o",
        "r",
        "--shadow",
        &faulty,
        "--disposable",
        "--html",
        "page",
    ]);
    let mut client = Client::new(&recorder.address);
    let requests = [
        "set stock i:3;",
        "get other",
        "increment stock i:-2;",
        "increment stock i:-2;",
        "get stock",
    ];
    assert_eq!(
        requests.map(|request| client.call(request)),
        ["b:1;", "N;", "i:1;", "i:-1;", "i:-1;"]
    );
    let report = recorder.stop(1, "");
    insta::assert_snapshot!(stable(&report, &faulty));
    assert_eq!(
        folder.0.path().join("page").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let rerun = report.lines().find_map(|line| line.strip_prefix("  rerun     lockstep ")).unwrap();
    folder.expect(&rerun.split(' ').collect::<Vec<_>>(), 1, "at        r:16\n");
}

#[test]
fn a_shadow_that_never_answers_holds_nothing_up() {
    let (silent, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Folder::new());
    let silent = silent.local_addr().unwrap().to_string();
    let recorder = folder.record(&[
        "builtin",
        "-o",
        "r",
        "--shadow",
        &silent,
        "--disposable",
        "--timeout",
        "500ms",
    ]);
    let mut client = Client::new(&recorder.address);
    (0..500).for_each(|_| assert_eq!(client.call("set k i:1;"), "b:1;"));
    let report = recorder.stop(2, "the shadow missed 500 requests: no reply to `get` in time");
    assert!(report.contains("500 saved in r"), "{report}");
}

#[test]
fn a_shadow_must_be_disposable_and_must_not_be_the_server() {
    let ((_server, address), folder) = (server(), Folder::new());
    let alias = address.replace("127.0.0.1", "localhost");
    let record = [
        "record",
        &address,
        "--listen",
        "127.0.0.1:0",
        "--duration",
        "5s",
        "-o",
        "r",
        "--shadow",
        &alias,
    ];
    folder.expect(&record, 2, "add --disposable");
    folder.expect(
        &[&record[..], &["--disposable"]].concat(),
        2,
        "has the same store as the server",
    );
    assert!(!folder.0.path().join("r").exists());
}

#[test]
fn no_made_up_value_stays_in_a_shadow_or_after_a_replay() {
    let ([(_real, real), (shadow, copy), (replayed, again)], folder) =
        ([(); 3].map(|()| server()), Folder::new());
    Client::new(&real).call("set lock i:1;");
    let recorder = folder.record(&[&real, "-o", "r", "--shadow", &copy, "--disposable"]);
    let (mut client, cas) =
        (Client::new(&recorder.address), format!("cas lock {} i:2;", md5_hex(b"N;")));
    assert_eq!(["add lock i:2;", &cas].map(|request| client.call(request)), ["b:0;"; 2]);
    recorder.stop(0, "2 saved");
    assert!(folder.read("r").contains("(never seen)"));
    folder.expect(&["replay", "r", &again, "--disposable"], 0, "");
    assert_eq!([shadow, replayed].map(|it| it.statistics().store.unwrap().keys), [0, 0]);
}

#[test]
fn a_refusal_by_the_recorded_server_is_laid_at_its_door() {
    let folder = Folder::new();
    let steps = "set s:1:\"k\"; E:11:\"Suit:Hearts\";\nreply s:11:\"bad request\";\ndisconnect\n";
    folder.write(
        "r",
        &format!("lockstep-wire-vectors 1\ncase traffic/recording\nrequires traffic.same\n{steps}"),
    );
    folder.expect(
        &["replay", "r", "builtin"],
        1,
        "the recorded server refused `set`; the target agrees with the model",
    );
}
