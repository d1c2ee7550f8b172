//! Nothing that happens to the recorder's terminal reaches the application.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Action, tcflow};

use super::{Client, Recorder, server};
use crate::{Folder, eventually};

/// Long enough for a progress line to be drawn, or a signal to take effect, several times over.
fn assert_traffic_flows(client: &mut Client) {
    for round in 0..40 {
        assert_eq!(client.call(&format!("set k i:{round};")), "b:1;");
        assert_eq!(client.call("get k"), format!("i:{round};"));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn traffic_flows_while_the_terminal_is_stopped() {
    let ((_server, address), folder) = (server(), Folder::new());
    let (shadow, shadow_address) = server();
    let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
    let name = ptsname(&controller, Vec::new()).unwrap();
    let terminal = File::options()
        .write(true)
        .custom_flags(libc::O_NOCTTY)
        .open(OsStr::from_bytes(name.as_bytes()))
        .unwrap();
    // As Ctrl-S does, and before the first word.
    tcflow(&terminal, Action::OOff).unwrap();

    let socket = format!("unix:{}", folder.0.path().join("socket").display());
    let mut command =
        folder.command(&["record", &address, "--listen", &socket, "-o", "r", "--disposable"]);
    command.args(["--shadow", &shadow_address]).stdout(terminal.try_clone().unwrap());
    let mut recorder = command.stderr(terminal.try_clone().unwrap()).spawn().unwrap();
    eventually("it listens", || std::os::unix::net::UnixStream::connect(&socket[5..]).is_ok());
    let mut client = Client::new(&socket);
    assert_traffic_flows(&mut client);
    // This gives it a warning to print.
    drop(shadow);
    assert_traffic_flows(&mut client);
    eventually("all is saved", || folder.read("r").matches("\nget ").count() == 80);

    tcflow(&terminal, Action::OOn).unwrap();
    let mut shown = Vec::new();
    while !String::from_utf8_lossy(&shown).contains("160 requests; Ctrl-C stops") {
        let mut buffer = [0; 4096];
        let count = rustix::io::read(&controller, &mut buffer).unwrap();
        shown.extend(&buffer[..count]);
    }
    tcflow(&terminal, Action::OOff).unwrap();
    assert_traffic_flows(&mut client);
    eventually("a second signal ends it", || {
        let _ = kill_process(Pid::from_child(&recorder), Signal::TERM);
        std::thread::sleep(Duration::from_millis(200));
        recorder.try_wait().unwrap().is_some()
    });
}

#[test]
fn neither_a_signal_that_was_ignored_nor_ctrl_z_stops_it() {
    let ((_server, address), folder) = (server(), Folder::new());
    let mut nohup = Command::new("sh");
    nohup.args(["-c", r#"trap '' HUP INT; exec "$0" "$@""#, env!("CARGO_BIN_EXE_lockstep")]);
    let recorder = Recorder::start_with(nohup, folder.0.path(), &[&address, "-o", "r"]);
    [Signal::HUP, Signal::INT, Signal::TSTP, Signal::TTOU]
        .into_iter()
        .for_each(|it| recorder.signal(it));
    assert_traffic_flows(&mut Client::new(&recorder.address));
    recorder.stop(0, "80 saved");
}
