//! The server's durable store on the in-memory engine: the whole wire suite, and races under injected faults.

mod misreporting;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use lockstep::wire::concurrent::{FAULT_WORKLOADS, Plan, Workload, record};
use lockstep_chunks::{Engine, EngineError, Faulty, Memory};
use lockstep_server::{BackgroundServer, ChunkedStore};
use lockstep_suite::Options;
use lockstep_suite::run::Verdict;
use misreporting::Misreporting;
use support::{PATIENCE, check, only};

fn server(engine: impl Engine + 'static) -> BackgroundServer {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let store = runtime.block_on(ChunkedStore::open(engine, "test", PATIENCE)).unwrap();
    BackgroundServer::start_with("127.0.0.1:0".parse().unwrap(), store).unwrap()
}

#[test]
fn it_passes_the_wire_suite() {
    let server = server(Memory::new());
    let options = Options { disposable: true, timeout: Some(PATIENCE), ..only(&[]) };
    let report = check(server.address(), &options);
    assert_eq!(report.exit_status(), 0, "{report}");
}

/// A fixed number of requests on two servers, and how many got no reply.
fn race<E: Engine + Clone + 'static>(
    engine: &E,
    workload: &Workload,
    seed: u64,
) -> (Verdict, usize) {
    let servers = [server(engine.clone()), server(engine.clone())];
    let addresses = &servers.each_ref().map(|server| server.address().clone());
    let (duration, timeout, framing) = (Duration::ZERO, PATIENCE, Default::default());
    let mut recording =
        record(&Plan { workload, addresses, seed, duration, timeout, reconnects: true, framing });
    addresses.iter().for_each(|address| recording.read_back(address, PATIENCE).unwrap());
    (recording.judge(), recording.history.iter().filter(|it| it.reply.is_none()).count())
}

/// Applies every commit, and answers `error` to the numbers that are `struck`.
fn losing(struck: fn(u64) -> bool, error: EngineError) -> Misreporting<Memory> {
    Misreporting::new(Memory::new(), move |number, outcome| {
        outcome.and(if struck(number) { Err(error) } else { Ok(()) })
    })
}

#[test]
fn a_commit_whose_result_is_lost_gets_no_reply_and_is_not_repeated() {
    for workload in &FAULT_WORKLOADS[..3] {
        let engine = losing(|number| (10..16).contains(&number), EngineError::UNKNOWN_RESULT);
        let (verdict, unanswered) = race(&engine, workload, 1);
        assert!(
            matches!(verdict, Verdict::Passed) && unanswered > 0,
            "{}: {verdict:?}",
            workload.name
        );
    }
}

#[test]
fn two_servers_are_never_caught_out_when_commits_fail_in_any_way() {
    for (workload, seed) in FAULT_WORKLOADS.iter().flat_map(|it| (0..4).map(move |seed| (it, seed)))
    {
        let (verdict, _) = race(&Faulty::new(Memory::new(), seed, 0.05), workload, seed);
        assert!(
            !matches!(verdict, Verdict::Failed(_)),
            "{}, seed {seed}: {verdict:?}",
            workload.name
        );
    }
}

#[test]
fn a_server_that_repeats_such_commits_is_caught() {
    let engine = losing(|number| number > 10 && number % 3 == 0, EngineError::CONFLICT);
    let (verdict, _) = race(&engine, &FAULT_WORKLOADS[0], 1);
    assert!(matches!(verdict, Verdict::Failed(_)), "{verdict:?}");
}
