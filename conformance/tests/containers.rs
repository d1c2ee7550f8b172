//! Container targets, the matrix and fault runs, through the command line. Those that start
//! containers need Docker, and images named in `LOCKSTEP_SERVER_IMAGE` and `LOCKSTEP_FDB_IMAGE`.

mod support;

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use rustix::process::{Pid, Signal, kill_process};

fn spawn(line: &str, environment: &[(&str, &str)]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
    command
        .args(line.split(' '))
        .envs(environment.iter().copied())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn expect(child: Child, status: i32, words: &[&str]) {
    support::expect(child.wait_with_output().unwrap(), status, words);
}

/// The published ports of each container that this process has started.
fn containers_of(process: u32) -> Vec<String> {
    let filter = format!("label=lockstep={process}");
    let output = Command::new("docker")
        .args(["ps", "--all", "--filter", &filter, "--format", "{{.Ports}}"])
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn expect_and_nothing_left(child: Child, status: i32, words: &[&str]) {
    let process = child.id();
    expect(child, status, words);
    assert_eq!(containers_of(process), [""; 0]);
}

fn without_docker() -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let nowhere = format!("unix://{}/docker.sock", folder.path().display());
    let run = |line| spawn(line, &[("DOCKER_HOST", &nowhere)]);
    let cause = "cannot reach Docker";
    // It is refused by its name, and never asked.
    let remote = spawn("check image:some-server", &[("DOCKER_HOST", "ssh://builder.invalid")]);
    expect(remote, 2, &["need Docker on this machine"]);
    expect(run("check image:some-server"), 2, &[cause]);
    expect(run("faults some-server"), 2, &[cause]);
    expect(
        run("matrix --level php"),
        0,
        &["| chunk-limit  | 6            | absent ", "- localzet, check: absent: no --localzet"],
    );
    expect(
        run("matrix --level php --server-image some-server"),
        2,
        &["- Rust, memory, check: NOT RUN", cause],
    );
    Ok(())
}

fn a_server_in_a_container_is_judged(server: &str, _: &str) {
    expect_and_nothing_left(
        spawn(&format!("check image:{server} --filter basic"), &[]),
        0,
        &["conforms"],
    );
}

fn a_failed_start_is_explained_and_leaves_nothing(server: &str, _: &str) {
    // The server's own image has no fdbserver.
    expect_and_nothing_left(
        spawn(&format!("check image:{server},fdb={server}"), &[]),
        2,
        &["cannot start FoundationDB from", "fdbserver"],
    );
}

fn the_cluster_store_answers_as_the_memory_store(server: &str, fdb: &str) {
    expect_and_nothing_left(
        spawn(&format!("diff image:{server} image:{server},fdb={fdb} --filter basic"), &[]),
        0,
        &[],
    );
}

fn ports_are_on_loopback_and_an_interruption_leaves_nothing(server: &str, fdb: &str) {
    let mut child = spawn(&format!("faults {server} --fdb-image {fdb}"), &[]);
    while containers_of(child.id()).len() < 6 {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(200));
    }
    let ports = containers_of(child.id()).join(", ");
    let published: Vec<&str> = ports.split(", ").filter(|port| port.contains("->")).collect();
    assert!(
        published.len() >= 3 && published.iter().all(|port| port.starts_with("127.0.0.1:")),
        "{ports}"
    );
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    expect_and_nothing_left(child, 2, &["interrupted"]);
}

fn no_container_outlives_a_killed_runner(server: &str, _: &str) {
    let mut child = spawn(&format!("check image:{server} --duration 10m"), &[]);
    while !containers_of(child.id()).concat().contains("->") {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(200));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let is_gone = |_| {
        std::thread::sleep(Duration::from_millis(200));
        containers_of(child.id()).is_empty()
    };
    assert!((0..300).any(is_gone));
}

fn a_short_fault_run_passes(server: &str, fdb: &str) {
    let line = format!("faults {server} --fdb-image {fdb} --faults 4 --filter faults/counter");
    expect_and_nothing_left(spawn(&line, &[]), 0, &["faults: "]);
}

fn main() {
    let [server, fdb] = ["LOCKSTEP_SERVER_IMAGE", "LOCKSTEP_FDB_IMAGE"]
        .map(|name| std::env::var(name).unwrap_or_default());
    let mut trials = vec![Trial::test("without_docker", without_docker)];
    type Test = fn(&str, &str);
    let tests: [(&str, Test, bool); _] = [
        ("a_server_in_a_container_is_judged", a_server_in_a_container_is_judged, false),
        (
            "a_failed_start_is_explained_and_leaves_nothing",
            a_failed_start_is_explained_and_leaves_nothing,
            false,
        ),
        ("no_container_outlives_a_killed_runner", no_container_outlives_a_killed_runner, false),
        (
            "the_cluster_store_answers_as_the_memory_store",
            the_cluster_store_answers_as_the_memory_store,
            true,
        ),
        (
            "ports_are_on_loopback_and_an_interruption_leaves_nothing",
            ports_are_on_loopback_and_an_interruption_leaves_nothing,
            true,
        ),
        ("a_short_fault_run_passes", a_short_fault_run_passes, true),
    ];
    for (name, test, needs_fdb) in tests {
        let kind = match (&*server, &*fdb) {
            ("", _) => "needs Docker and LOCKSTEP_SERVER_IMAGE",
            (_, "") if needs_fdb => "needs LOCKSTEP_FDB_IMAGE",
            _ => "",
        };
        let (server, fdb) = (server.clone(), fdb.clone());
        let run = move || {
            test(&server, &fdb);
            Ok(())
        };
        trials.push(Trial::test(name, run).with_kind(kind).with_ignored_flag(!kind.is_empty()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
