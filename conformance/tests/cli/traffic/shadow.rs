use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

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
