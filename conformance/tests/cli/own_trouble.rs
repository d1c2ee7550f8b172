//! What is not the target's fault is never laid at its door, and never passes either.

use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use lockstep_server::BackgroundServer;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::expect;
use crate::{Folder, eventually};

#[test]
fn too_few_open_files_are_named() {
    let check = r#"ulimit -n 256; exec "$0" check --filter connections,generated/crowds,limits"#;
    let output = Command::new("sh").args(["-c", check, env!("CARGO_BIN_EXE_lockstep")]).output();
    let text = expect(output.unwrap(), 2, &["raise `ulimit -n`"]);
    assert!(!text.contains("FAIL"), "{text}");
}

#[test]
fn ctrl_c_is_only_an_interruption() {
    let (server, folder) = (BackgroundServer::start().unwrap(), Folder::new());
    let mut command =
        folder.interruptible(&["check", &server.address().to_string(), "--disposable"]);
    let run = command.stdout(Stdio::piped()).spawn().unwrap();
    eventually("the run is under way", || server.statistics().accepted > 100);
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    let text = expect(run.wait_with_output().unwrap(), 2, &["not run: interrupted"]);
    assert!(!text.contains("FAIL") && !text.contains("stopped answering"), "{text}");
}

#[test]
fn a_port_forwarder_is_waited_for() {
    let (server, forwarder) =
        (BackgroundServer::start().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (upstream, address) =
        (server.address().to_string(), forwarder.local_addr().unwrap().to_string());
    thread::spawn(move || {
        for client in forwarder.incoming().flatten().skip(20) {
            let server = TcpStream::connect(&upstream).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    Folder::new().expect(&["check", &address, "--filter", "ping/alone"], 0, "1 passed");
}

#[test]
fn a_forwarder_with_no_server_cannot_be_judged() {
    let forwarder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = forwarder.local_addr().unwrap().to_string();
    thread::spawn(move || forwarder.incoming().for_each(drop));
    Folder::new().expect(&["check", &address, "--timeout", "1s"], 2, "as a port forwarder does");
}

#[test]
fn a_run_that_cannot_be_made_replaces_its_reports_with_the_cause() {
    let folder = Folder::new();
    let files = ["--json", "j", "--junit", "x", "--markdown", "m", "--html", "h"];
    for command in ["check", "bench"] {
        folder.expect(&[&["check", "--filter", "ping/alone"], &files[..]].concat(), 0, "conforms");
        folder.expect(&[&[command, "unix:absent"], &files[..]].concat(), 2, "unix:absent");
        for form in ["j", "x", "m", "h"].map(|file| folder.read(file)) {
            assert!(form.contains("unix:absent") && !form.contains("ping"), "{form}");
        }
        assert!(
            folder.read("j").contains(r#""exit_status": 2"#)
                && folder.read("x").contains(r#"errors="1""#)
        );
    }
}
