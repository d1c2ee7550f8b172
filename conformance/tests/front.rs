//! The library as another project uses it. With `GATE_TARGET` set, this program is that project's test.

mod support;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed};
use lockstep_server::{Listener, MemoryStore, serve};
use lockstep_suite::{Status, Target, harness};
use support::{expect, only, zoo};

#[track_caller]
fn cargo_test(target: &str, arguments: &[&str], status: i32, parts: &[&str]) -> String {
    let mut project = Command::new(std::env::current_exe().unwrap());
    expect(project.env("GATE_TARGET", target).args(arguments).output().unwrap(), status, parts)
}

fn each_case_is_a_test_that_is_green_or_red() -> Result<(), Failed> {
    let ((_correct, good), (_faulty, bad)) = (zoo("correct"), zoo("increment-misses-false"));
    let text = cargo_test(&good, &["basic/"], 0, &["verdict is partial", " 0 failed"]);
    assert!(
        text.lines()
            .any(|it| it.starts_with("test basic/increment-on-false ") && it.ends_with("ok"))
    );
    let parts = ["---- basic/increment-on-false ----", "wrong reply to `increment`", " 1 failed"];
    cargo_test(&bad, &["basic/"], 101, &parts);
    cargo_test(&bad, &["basic/", "--skip", "on-false"], 0, &[" 0 failed"]);
    cargo_test(&good, &["limits/"], 0, &["ignored (left out", "0 passed"]);
    Ok(())
}

/// It lists the tests with no server, and then runs each in a process of its own.
fn nextest_can_list_the_tests_and_run_one() -> Result<(), Failed> {
    let listed = cargo_test(
        "cmd:false {addr}",
        &["--list", "--format", "terse"],
        0,
        &["cas/zero-signs: test"],
    );
    assert_eq!(listed.lines().count(), Target::server("localhost:1")?.cases(&only(&[]))?.len());
    assert_eq!(
        cargo_test("cmd:false {addr}", &["--list", "--format", "terse", "--ignored"], 0, &[]),
        ""
    );
    let (_server, bad) = zoo("increment-misses-false");
    cargo_test(
        &bad,
        &["--exact", "basic/increment-on-false", "--nocapture"],
        101,
        &["0 passed; 1 failed"],
    );
    Ok(())
}

fn a_target_that_cannot_be_judged_is_never_green() -> Result<(), Failed> {
    cargo_test("cmd:exit 3 {addr}", &[], 2, &["cannot start cmd:exit 3"]);
    cargo_test("nonsense", &[], 2, &["is not a target"]);
    let (_server, address) = zoo("correct");
    let speaks_2x = lockstep_server::BackgroundServer::start_framed("2.x".parse()?)?;
    cargo_test(
        &speaks_2x.address().to_string(),
        &["ping/alone"],
        101,
        &["not run", "first-request"],
    );
    cargo_test(&address, &["ping/alone"], 0, &["1 passed"]);
    Ok(())
}

fn async_code_judges_a_server_on_its_own_runtime() -> Result<(), Failed> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = Listener::bind(&"127.0.0.1:0".parse()?).await?;
        let target = Target::server(listener.address())?;
        tokio::spawn(serve(listener, MemoryStore::default(), std::future::pending::<()>()));
        let report = tokio::spawn(async move { target.check(only(&["cas"])).await }).await??;
        assert!(
            report.exit_status() == 0 && report.with_status(Status::Passed).count() >= 6,
            "{report}"
        );
        Ok(())
    })
}

fn main() -> ExitCode {
    if let Ok(target) = std::env::var("GATE_TARGET") {
        return harness::server(target);
    }
    let trials = support::trials![
        each_case_is_a_test_that_is_green_or_red,
        nextest_can_list_the_tests_and_run_one,
        a_target_that_cannot_be_judged_is_never_green,
        async_code_judges_a_server_on_its_own_runtime,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
