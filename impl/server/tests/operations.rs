//! The binary's options, log, metrics and signals.

#[path = "support/process.rs"]
mod process;
mod support;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use lockstep_wire::encode;
use process::{BINARY, Process, refuses};
use rustix::process::{Resource, Rlimit, Signal, prlimit};
use support::{call, cas, delete, eventually, framed, get, reply, set, string};

fn is_healthy(address: &str) -> bool {
    let check = Command::new(BINARY).args(["--health-check", "--listen", address]).output();
    check.unwrap().status.success()
}

#[test]
fn refusals_are_logged_with_peer_and_cause_at_a_bounded_rate_and_without_values() {
    let mut server = Process::start("", "");
    let secret = br#"s:6:"secret";"#;
    let mut first = server.connect();
    call(&mut first, &framed(|out| encode::set(b"a:0:{}", secret, out)));
    let line = server.next_line();
    assert_eq!(line["peer"], first.local_addr().unwrap().to_string());
    assert_eq!(line["reason"], "bad_request");
    assert_eq!(line["cause"], "`key` is an array or an object");
    drop(first);

    let began = std::time::Instant::now();
    for payload in [&secret[..], &secret[..9], br#"a:2:{s:3:"cmd";s:6:"secret";s:3:"key";i:1;}"#] {
        for _ in 0..100 {
            call(&mut server.connect(), &framed(|out| out.extend(payload))).unwrap();
        }
    }
    let seconds = began.elapsed().as_secs() as usize + 2;
    server.terminate();
    let mut log = String::new();
    server.log.read_to_string(&mut log).unwrap();
    assert!((1..=10 * seconds).contains(&log.matches("refused").count()), "{log}");
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn sigterm_answers_what_has_begun_to_arrive() {
    let mut server = Process::start("", "--shutdown-timeout 60");
    let [mut idle, mut halfway, mut slow] = [(); 3].map(|()| server.connect());
    let value = string(1_000_000);
    for stream in [&mut idle, &mut halfway, &mut slow] {
        call(stream, &set(1, &value)).unwrap();
    }
    let request = set(2, &string(20_000));
    halfway.write_all(&request[..10_000]).unwrap();
    slow.write_all(&get(1).repeat(50)).unwrap();
    slow.peek(&mut [0]).unwrap();
    slow.write_all(&get(3)).unwrap();
    call(&mut idle, &get(3)).unwrap();
    server.terminate();
    assert_eq!(reply(&mut idle), None);
    assert!(TcpStream::connect(server.address()).is_err());
    // A request that begins after the signal is not run, and does not cost the replies before it.
    assert_eq!(call(&mut halfway, &[&request[10_000..], &get(1)].concat()).unwrap(), b"b:1;");
    assert_eq!(reply(&mut halfway), None);
    assert!((0..50).all(|_| reply(&mut slow).unwrap() == value));
    assert_eq!([reply(&mut slow), reply(&mut slow)], [Some(b"N;".to_vec()), None]);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    let server = Process::start("trap '' INT", "");
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let [interrupt, terminate] = [1 << (2 - 1), 1 << (15 - 1)];
    assert_eq!(
        u64::from_str_radix(ignored.trim(), 16).unwrap() & (interrupt | terminate),
        interrupt
    );
}

#[test]
fn sigterm_waits_no_longer_than_its_timeout() {
    let mut server = Process::start("export LOCKSTEP_SHUTDOWN_TIMEOUT=100ms", "--stall-timeout 1h");
    let mut stream = server.connect();
    call(&mut stream, &[&get(1)[..], b"\0"].concat()).unwrap();
    server.terminate();
    assert_eq!(reply(&mut stream), None);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn metrics_count_commands_failures_times_and_sizes() {
    let server = Process::start("", "--metrics 127.0.0.1:0 --max-memory 1.5m");
    let mut stream = server.connect();
    for request in [
        set(1, b"i:1;"),
        set(2, &string(100)),
        get(1),
        cas(1, b"i:2;", b"i:3;"),
        cas(1, b"i:1;", b"i:3;"),
    ] {
        call(&mut stream, &request).unwrap();
    }
    assert_eq!(call(&mut server.connect(), &set(3, &string(2_000_000))), None);
    server.expect_metrics(&[
        "# TYPE lockstep_commands_total counter",
        "lockstep_commands_total{command=\"set\"} 2",
        "lockstep_failed_cas_total 1",
        "# TYPE lockstep_command_duration_seconds histogram",
        "lockstep_command_duration_seconds_bucket{le=\"+Inf\"} 5",
        "lockstep_value_size_bytes_bucket{le=\"64\"} 3",
        "lockstep_value_size_bytes_bucket{le=\"256\"} 4",
        "lockstep_value_size_bytes_sum 121",
        "lockstep_refusals_total{reason=\"store_full\"} 1",
        "lockstep_keys 2",
        "lockstep_stored_bytes_limit 1572864",
    ]);
    assert!(server.http("/").starts_with("HTTP/1.1 404"));
}

#[test]
fn at_its_limits_it_is_alive_but_not_ready() {
    let server = Process::start("", "--metrics 127.0.0.1:0 --max-memory 1m --max-connections 2");
    let expect_trouble = |cause: &str| {
        assert!(server.http("/health").starts_with("HTTP/1.1 200") && is_healthy(server.address()));
        let page = server.http("/ready");
        assert!(page.starts_with("HTTP/1.1 503") && page.contains(cause), "{page}");
        refuses(&format!("--ready-check --listen {}", server.address()), cause);
    };
    let mut streams = vec![server.connect(), server.connect()];
    streams.iter_mut().for_each(|stream| _ = call(stream, &get(1)).unwrap());
    expect_trouble("the limit of 2 connections is reached");
    let stored = (0..).take_while(|n| call(&mut streams[0], &set(*n, &string(300_000))).is_some());
    assert_eq!(stored.count(), 3);
    streams.remove(0);
    expect_trouble("the store is full");
    call(&mut streams[0], &delete(0)).unwrap();
    eventually(|| server.http("/ready").starts_with("HTTP/1.1 200"));
    let is_ready =
        || process::command("", &format!("--ready-check --listen {}", server.address())).status();
    eventually(|| is_ready().unwrap().success());
}

#[test]
fn the_signals_of_reload_scripts_are_logged_and_lose_nothing() {
    let mut server = Process::start("", "");
    call(&mut server.connect(), &set(1, b"i:7;")).unwrap();
    let signals = [(Signal::HUP, "SIGHUP"), (Signal::USR1, "SIGUSR1"), (Signal::USR2, "SIGUSR2")];
    for (signal, name) in signals {
        server.signal(signal);
        // Under `nohup` it is not even logged.
        if !lockstep_server::is_signal_ignored(signal.as_raw()) {
            assert_eq!(server.next_line()["signal"], name);
        }
        assert_eq!(call(&mut server.connect(), &get(1)).unwrap(), b"i:7;");
    }
}

#[test]
fn a_client_that_writes_floats_in_17_digits_can_cas() {
    let server = Process::start("", "");
    let mut stream = server.connect();
    for padding in [10, 100_000] {
        let value = |float: &str| {
            [b"a:2:{i:0;", &string(padding)[..], b"i:1;d:", float.as_bytes(), b";}"].concat()
        };
        call(&mut stream, &set(1, &value("0.10000000000000001"))).unwrap();
        for (float, answer) in
            [("0.10000000000000002", b"b:0;"), ("0.10000000000000001", b"b:1;"), ("0.1", b"b:1;")]
        {
            assert_eq!(call(&mut stream, &cas(1, &value(float), &value("0.1"))).unwrap(), answer);
        }
    }
}

#[test]
fn a_unix_socket_is_private_whatever_the_umask() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    for (option, mode) in [("", 0o600), ("--socket-mode 660", 0o660)] {
        let server =
            Process::start("umask 0", &format!("--listen unix:{} {option}", path.display()));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
        assert!(is_healthy(server.address()));
    }
}

#[test]
fn defaults_stay_within_what_the_kernel_allows() {
    let server = Process::start("ulimit -n 200; ulimit -v 2000000", "");
    assert_eq!(server.started["max_connections"], 136);
    assert!(server.started["max_memory"].as_u64().unwrap() < 700_000_000);
}

#[test]
fn out_of_descriptors_it_neither_spins_nor_exits() {
    let mut server = Process::start("", "");
    let mut early = server.connect();
    call(&mut early, &set(1, b"i:7;")).unwrap();
    let few = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Some(server.pid()), Resource::Nofile, few).unwrap();
    let mut crowd: Vec<TcpStream> = (0..60).map(|_| server.connect()).collect();
    assert_eq!(server.next_line()["reason"], "cannot_accept");
    let before = server.ticks();
    std::thread::sleep(Duration::from_secs(1));
    assert!(server.ticks() - before < 10);
    assert_eq!(call(&mut early, &get(1)).unwrap(), b"i:7;");
    let mut last = crowd.pop().unwrap();
    drop(crowd);
    assert_eq!(call(&mut last, &get(1)).unwrap(), b"i:7;");
}

#[test]
fn completions_name_the_options_and_start_no_server() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_lockstep-server"));
    let output = command.args(["--completions", "bash"]).output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8(output.stdout).unwrap().contains("--max-memory"));
}
