//! The server's durable store on the in-memory engine: the whole wire suite, and races under injected faults.

mod retrying;

use std::time::Duration;

use lockstep::suite::Verdict;
use lockstep::target::{Target, TargetSpec};
use lockstep::wire::check::{CheckOptions, check};
use lockstep::wire::concurrent::{FAULT_WORKLOADS, Plan, Workload, record};
use lockstep_chunks::{Engine, Faulty, Memory};
use lockstep_server::{BackgroundServer, ChunkedStore};

const TIMEOUT: Duration = Duration::from_secs(60);

fn server(engine: impl Engine + 'static) -> BackgroundServer {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let store = runtime.block_on(ChunkedStore::open(engine, "test", TIMEOUT)).unwrap();
    BackgroundServer::start_with("127.0.0.1:0".parse().unwrap(), store).unwrap()
}

#[test]
fn it_passes_the_wire_suite() {
    let server = server(Memory::new());
    let mut options = CheckOptions::default();
    (options.suite.seed, options.session.disposable, options.session.timeout) =
        (Some(1), true, TIMEOUT);
    let report = check(
        &mut Target::start(&TargetSpec::Running(server.address().clone())).unwrap(),
        &options,
    )
    .unwrap();
    assert_eq!(report.exit_status(), 0, "{report}");
}

/// One short round on two servers, and how many requests got no reply.
fn race<E: Engine + Clone + 'static>(
    engine: &E,
    workload: &Workload,
    seed: u64,
) -> (Verdict, usize) {
    let servers = [server(engine.clone()), server(engine.clone())];
    let addresses = servers.each_ref().map(|server| server.address().clone());
    let duration = Duration::from_millis(60);
    let mut recording = record(&Plan {
        workload,
        addresses: &addresses,
        seed,
        duration,
        timeout: TIMEOUT,
        reconnects: true,
        framing: Default::default(),
    });
    addresses.iter().for_each(|address| recording.read_back(address, TIMEOUT).unwrap());
    (
        recording.judge(),
        recording.history.iter().filter(|operation| operation.reply.is_none()).count(),
    )
}

#[test]
fn two_servers_stay_linearizable_when_commits_fail() {
    for workload in FAULT_WORKLOADS {
        let (mut passed, mut unanswered) = (0, 0);
        for seed in 0..200 {
            let (verdict, lost) = race(&Faulty::new(Memory::new(), seed, 0.05), workload, seed);
            assert!(
                !matches!(verdict, Verdict::Failed(_)),
                "{}, seed {seed}: {verdict:?}",
                workload.name
            );
            if matches!(verdict, Verdict::Passed) {
                (passed, unanswered) = (passed + 1, unanswered + lost);
            }
            if passed >= 8 && unanswered >= 3 {
                break;
            }
        }
        assert!(passed >= 8 && unanswered >= 3, "{} met too few faults", workload.name);
    }
}

#[test]
fn a_server_that_repeats_unknown_commits_is_caught() {
    let is_caught = |seed| {
        let engine = retrying::Retrying(Faulty::new(Memory::new(), seed, 0.05));
        matches!(race(&engine, &FAULT_WORKLOADS[0], seed).0, Verdict::Failed(_))
    };
    assert!((0..50).any(is_caught));
}
