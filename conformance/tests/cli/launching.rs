use std::io::Write;
use std::net::TcpStream;

use lockstep_server::{BackgroundServer, Failure, MemoryStore, Replies, Store};
use lockstep_wire::Request;

use crate::{Folder, eventually};

struct Crashing(MemoryStore);

impl Store for Crashing {
    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        if requests[0].key.ends_with(b"crash") {
            writeln!(std::io::stderr(), "dying of the key")?;
            std::process::exit(1);
        }
        if requests[0].key.ends_with(b"raise") {
            return Err("the handler raised".into());
        }
        self.0.execute(&requests[..1], replies).await
    }
}

/// The command that makes this test binary a server, which notes its address in the file `addresses`.
fn crashing_server(address: &str) -> String {
    let this = std::env::current_exe().unwrap();
    format!(
        "cmd:echo {address} >>addresses; SERVE_ON={address} '{}' launching::a_crash; exit $?",
        this.display()
    )
}

const CASES: &str = "lockstep-wire-vectors 1
case mine/crash\nrequires get.value\nget <key crash>\nreply N;
case mine/after\nrequires get.value\nget <key k>\nreply N;";

#[test]
fn a_crash_fails_one_case_and_nothing_is_left_running() {
    if let Ok(address) = std::env::var("SERVE_ON") {
        let _server = BackgroundServer::start_with(
            address.parse().unwrap(),
            Crashing(MemoryStore::default()),
        )
        .unwrap();
        loop {
            std::thread::park();
        }
    }
    for address in ["{addr}", "127.0.0.1:{port}", "unix:{socket}"] {
        let folder = Folder::new();
        folder.write("v", CASES);
        let report = folder.expect(
            &["replay", "v", &crashing_server(address)],
            1,
            "core    1 passed, 1 failed\n",
        );
        for part in ["log       dying of the key", "crash     its process ended (exit status: 1)"] {
            assert!(report.contains(part), "{report}");
        }
        let addresses = folder.read("addresses");
        assert_eq!(addresses.lines().count(), 2);
        if let Ok(last) = addresses.lines().last().unwrap().parse::<std::net::SocketAddr>() {
            // The kill is sent before Lockstep exits, but may take a moment to land.
            let is_gone = |_| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                TcpStream::connect(last).is_err()
            };
            assert!((0..1000).any(is_gone));
        }
    }
}

#[test]
fn a_closed_connection_is_no_crash_and_restarts_nothing() {
    let folder = Folder::new();
    folder.write("v", &CASES.replace("<key crash>", "<key raise>"));
    let report =
        folder.expect(&["replay", "v", &crashing_server("{addr}")], 1, "it is still running");
    assert!(!report.contains("crashed"), "{report}");
    assert_eq!(folder.read("addresses").lines().count(), 1);
}

#[test]
fn an_accepted_wrong_reply_does_not_accept_a_crash() {
    let (folder, crashing) = (Folder::new(), crashing_server("{addr}"));
    folder.write("v", &CASES.replacen("reply N;", "reply i:1;", 1));
    let gate = |target: &str, status, part: &str| {
        folder.expect(&["replay", "v", target, "--known-failures", "k"], status, part);
    };
    folder.expect(&["replay", "v", "--known-failures", "k", "--update-known-failures"], 0, "");
    gate("builtin", 0, "1 failed as known");
    gate(&crashing, 1, "known as  N;");
    for (reason, status) in
        [("it is wrong", 1), ("the connection closed, with no reply to `get`", 0)]
    {
        folder.write("k", &format!("lockstep-known-failures 1\nmine/crash  {reason}\n"));
        gate("builtin", 0, "1 failed as known");
        gate(&crashing, status, "");
    }
}

#[test]
fn a_daemon_is_judged_and_stopped() {
    let folder = Folder::new();
    let server = crashing_server("{addr}").replace("SERVE_ON", "setsid -f env SERVE_ON");
    folder.expect(&["check", &server, "--filter", "ping/alone"], 0, "1 passed");
    eventually("it has stopped", || TcpStream::connect(folder.read("addresses").trim()).is_err());
}

#[test]
fn a_target_that_cannot_start_says_why() {
    let folder = Folder::new();
    folder.expect(&["check", "cmd:echo no config for {port} >&2; exit 3"], 2, "  no config for ");
    folder.expect(&["check", "cmd:sleep 1"], 2, "must say where to listen");
    folder.expect(
        &["check", "localzet:vendor/autoload.php"],
        2,
        "cannot find the autoloader vendor/autoload.php",
    );
}
