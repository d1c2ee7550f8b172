use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use lockstep_model::commands::md5_hex;
use lockstep_server::BackgroundServer;
use lockstep_wire::Framing;

use super::{Client, Recorder, TIMEOUT, server};
use crate::{Folder, zoo};

#[test]
fn a_recording_is_a_vector_file_that_starts_from_what_the_server_held() {
    let ((_server, direct), folder) = (server(), Folder::new());
    let mut earlier = Client::new(&direct);
    for request in
        ["set hits i:41;", "set lock i:1;", "set pair a:2:{i:0;i:1;i:1;R:5;}", "set old i:0;"]
    {
        earlier.call(request);
    }
    let recorder = folder.record(&[&direct, "-o", "r"]);
    let mut client = Client::new(&recorder.address);
    client.send("ping");
    let blind_cas = format!("cas old {} i:1;", md5_hex(b"i:0;"));
    let requests = [
        "increment hits i:1;",
        "add lock i:2;",
        "get lock",
        "get pair",
        "get none",
        &blind_cas,
        "get old",
        "set <é\n> s:1:\"\0\";",
        "nonsense",
    ];
    let replies = requests.map(|request| client.call(request));
    assert_eq!(replies[..4], ["i:42;", "b:0;", "i:1;", "a:2:{i:0;i:1;i:1;R:2;}"]);
    assert_eq!([&replies[8], &client.reply()], ["s:11:\"bad request\";", "Closed"]);
    recorder.stop(0, "9 requests passed through\n8 saved in r\n1 left out");

    let text = folder.read("r");
    let steps: Vec<&str> = text.lines().filter(|line| !line.starts_with("origin")).collect();
    insta::assert_snapshot!(steps.join("\n"));
    assert_eq!(folder.0.path().join("r").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    folder.expect(&["replay", "r", "--model"], 0, "8 operations");
    folder.expect(&["check", "--vectors", "r"], 0, "1 passed");
    folder.expect(&["record", &direct, "-o", "r"], 2, "r exists");
    assert_eq!(folder.read("r"), text);
}

#[test]
fn racing_clients_replay_in_one_order_on_any_store() {
    // Its threads leave the order of overlapping requests to chance.
    let ((_server, direct), folder) = (zoo(lockstep_zoo::CORRECT.name), Folder::new());
    let race = |address: &str| {
        thread::scope(|scope| {
            for seed in 0..8 {
                scope
                    .spawn(move || race(&mut Client::new(address), fastrand::Rng::with_seed(seed)));
            }
        })
    };
    race(&direct);
    let recorder = folder.record(&[&direct, "-o", "r", "--shadow", "builtin"]);
    Client::new(&recorder.address).call("get 0");
    race(&recorder.address);
    recorder.stop(0, "conforms");
    let (_used, used) = server();
    race(&used);
    for target in
        [&["--model"][..], &[&used, "--disposable"], &[&used, "--disposable", "--one-by-one"]]
    {
        let report = folder.expect(
            &[&["replay", "r"], target].concat(),
            0,
            "\ncore    8 passed, 2 left out",
        );
        assert!(!report.contains("differ"), "{report}");
    }
}

fn race(client: &mut Client, mut random: fastrand::Rng) {
    for _ in 0..200 {
        let depth = [1, 1, 1, 8][random.usize(..4)];
        for _ in 0..depth {
            let (key, value) = (random.u8(..3), format!("i:{};", random.u8(..4)));
            client.send(&match random.u8(..8) {
                0 | 1 => format!("set {key} {value}"),
                2 => format!("add {key} {value}"),
                3 => format!("increment {key} {value}"),
                4 => format!("cas {key} {} {value}", md5_hex(b"i:1;")),
                5 => format!("delete {key}"),
                _ => format!("get {key}"),
            });
        }
        (0..depth).for_each(|_| assert!(client.reply().ends_with(';')));
    }
}

#[test]
fn the_suite_cannot_tell_the_proxy_from_its_server() {
    let folder = Folder::new();
    let recorder = folder.record(&["builtin", "-o", "r"]);
    let cases = "basic,cmd,connections,framing,ping,split,refusal.*,frame.*";
    folder.expect(
        &["check", &recorder.address, "--disposable", "--level", "core,php", "--filter", cases],
        0,
        "conforms",
    );
    // One case sends a length that leaves the header out.
    recorder.stop(2, "a client has the other framing; pass --framing 2.x");
    folder.expect(&["replay", "r"], 0, "conforms");
}

#[test]
fn bytes_that_are_not_frames_pass_unchanged_both_ways() {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Folder::new());
    let recorder = folder.record(&[&listener.local_addr().unwrap().to_string(), "-o", "r"]);
    drop(listener.accept().unwrap());
    let pass = |from: &mut TcpStream, to: &mut TcpStream, bytes: &[u8]| {
        let mut arrived = Vec::new();
        from.write_all(bytes).and_then(|()| from.shutdown(Shutdown::Write)).unwrap();
        to.set_read_timeout(Some(TIMEOUT)).and_then(|()| to.read_to_end(&mut arrived)).unwrap();
        assert_eq!(arrived, bytes);
    };
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\0\0\0\0\xff", b"\0\0\0\x06N;\0\0\0\x09half"] {
        let mut client = TcpStream::connect(&recorder.address).unwrap();
        let mut server = listener.accept().unwrap().0;
        pass(&mut client, &mut server, bytes);
        pass(&mut server, &mut client, bytes);
    }
    recorder.stop(0, "3 connections passed unrecorded");
}

#[test]
fn a_request_that_gets_no_reply_does_not_keep_others_from_its_key() {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), Folder::new());
    let recorder = folder.record(&[&listener.local_addr().unwrap().to_string(), "-o", "r"]);
    drop(listener.accept().unwrap());
    let [_stuck, (mut client, mut server)] = ["set k i:1;", "set k i:2;"].map(|request| {
        let mut client = Client::new(&recorder.address);
        client.send(request);
        let mut server = listener.accept().unwrap().0;
        server
            .set_read_timeout(Some(TIMEOUT))
            .and_then(|()| server.read_exact(&mut [0; 4]))
            .unwrap();
        (client, server)
    });
    server.write_all(b"\0\0\0\x08b:1;").unwrap();
    assert_eq!(client.reply(), "b:1;");
    recorder.stop(0, "0 saved in r\n2 left out");
}

#[test]
fn a_recording_replays_across_a_server_that_lost_its_store() {
    let folder = Folder::new();
    let socket = format!("unix:{}", folder.0.path().join("s").display());
    let start = || {
        BackgroundServer::start_with(
            socket.parse().unwrap(),
            lockstep_server::MemoryStore::default(),
        )
        .unwrap()
    };
    let server = start();
    let recorder = folder.record(&[&socket, "-o", "r"]);
    let mut client = Client::new(&recorder.address);
    client.call("set k i:1;");
    drop(server);
    assert_eq!(client.reply(), "Closed");
    let _server = start();
    assert_eq!(Client::new(&recorder.address).call("get k"), "N;");
    recorder.stop(0, "2 saved");
    folder.expect(&["replay", "r", "--model"], 0, "2 operations");
}

#[test]
fn a_recording_is_the_same_in_both_framings_and_the_wrong_one_is_named() {
    for framing in [Framing::V1, Framing::V2] {
        let (server, folder) = (BackgroundServer::start_framed(framing).unwrap(), Folder::new());
        let [address, right, wrong] =
            [server.address().to_string(), framing.to_string(), framing.other().to_string()];
        let call = |recorder: &str| {
            assert_eq!(Client::framed(recorder, framing).call("set k i:1;"), "b:1;")
        };
        let recorder =
            folder.record(&[&address, "-o", "r", "--framing", &right, "--shadow", "builtin"]);
        call(&recorder.address);
        recorder.stop(0, "1 operations");
        folder.expect(&["replay", "r", "--framing", &wrong], 0, "1 operations");
        let hint = format!("pass --framing {right}");
        folder.expect(
            &["replay", "r", &address, "--disposable", "--framing", &wrong, "--timeout", "1s"],
            1,
            &hint,
        );
        let recorder = folder.record(&[&address, "-o", "other", "--framing", &wrong]);
        call(&recorder.address);
        recorder.stop(2, &hint);
    }
}

#[test]
fn a_file_that_cannot_grow_stays_whole_and_the_application_goes_on() {
    let (folder, mut limited) = (Folder::new(), Command::new("sh"));
    limited.args(["-c", r#"ulimit -f 1024; exec "$0" "$@""#, env!("CARGO_BIN_EXE_lockstep")]);
    let recorder = Recorder::start_with(limited, folder.0.path(), &["builtin", "-o", "r"]);
    let (mut client, set) =
        (Client::new(&recorder.address), format!("set k s:9999:\"{}\";", "x".repeat(9999)));
    (0..500).for_each(|_| assert_eq!(client.call(&set), "b:1;"));
    recorder.stop(2, "500 requests passed through\nonly the first are saved in r: File too large");
    assert!(folder.read("r").ends_with("reply b:1;\n"));
    folder.expect(&["replay", "r", "--model"], 0, "conforms");
}

#[test]
fn the_commands_and_fields_of_a_fork_are_named_and_counted() {
    let folder = Folder::new();
    let recorder = folder.record(&["builtin", "-o", "r"]);
    let push = r#"a:2:{s:3:"cmd";s:4:"push";s:3:"key";i:1;}"#;
    for request in [push, push, r#"a:3:{s:3:"cmd";s:3:"add";s:3:"key";i:1;s:6:"expire";i:5;}"#] {
        Client::new(&recorder.address).call(request);
    }
    let summary = recorder
        .stop(0, "foreign command `push` in 2 requests: lockstep-server will not honour it");
    assert!(summary.contains("foreign field `expire` in 1 request"), "{summary}");
}

#[test]
fn a_unix_socket_takes_its_mode() {
    let folder = Folder::new();
    let mut recorder = folder
        .command(&["record", "builtin", "-o", "r", "--listen", "unix:s", "--socket-mode", "666"])
        .spawn()
        .unwrap();
    let mode = || {
        folder
            .0
            .path()
            .join("s")
            .metadata()
            .map_or(0, |it| std::os::unix::fs::MetadataExt::mode(&it))
    };
    crate::eventually("the socket is open to all", || mode() & 0o777 == 0o666);
    recorder.kill().and_then(|()| recorder.wait()).unwrap();
}
