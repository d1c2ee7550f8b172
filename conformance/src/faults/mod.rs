//! `lockstep faults`: concurrent histories on servers that share a cluster, while both are made to fail.

mod relay;
mod system;

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use self::system::{Fault, System};
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE};
use crate::report::{Failure, Report};
use crate::suite::{CaseInfo, Run, SuiteOptions, Verdict};
use crate::wire::concurrent::{FAULT_WORKLOADS, Plan, Recording, Workload, record};
use crate::{interrupt, requirements};

/// Histories are checked in rounds on fresh keys, as each request with no reply makes the check harder.
const ROUND: Duration = Duration::from_secs(10);
/// Longer than a server waits for its cluster, so that it is the server that gives up.
const REPLY_TIMEOUT: Duration = Duration::from_secs(25);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(120);

/// The options of `lockstep faults`.
#[derive(Debug, Clone, clap::Args)]
pub struct FaultOptions {
    /// An image whose entry point is lockstep-server, built with FoundationDB support
    pub server_image: String,
    /// Any image with fdbserver and fdbcli
    #[arg(long, value_name = "IMAGE", default_value = DEFAULT_FDB_IMAGE)]
    pub fdb_image: String,
    /// How many servers share the cluster
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=16))]
    pub servers: u8,
    /// The least number of faults, shared among the cases
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub faults: u32,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub suite: SuiteOptions,
}

fn info(workload: &Workload) -> CaseInfo {
    let requirement =
        requirements::find("durability.faults").expect("the built-in requirements name it");
    CaseInfo { name: format!("faults/{}", workload.name), requirement, is_random: true }
}

/// Starts a cluster of three processes with double redundancy and its servers, and judges them.
pub fn run_faults(options: &FaultOptions) -> Result<Report> {
    let FaultOptions { server_image, fdb_image, servers, faults, suite } = options;
    let catalogue: Vec<CaseInfo> = FAULT_WORKLOADS.iter().map(info).collect();
    let share = faults.div_ceil(suite.select(&catalogue)?.len() as u32);
    let command = [
        "lockstep",
        "faults",
        server_image,
        "--fdb-image",
        fdb_image,
        "--servers",
        &servers.to_string(),
    ];
    let name = format!("{servers} of {server_image} on 3 processes of {fdb_image}");
    let mut run = Run::start(command.map(str::to_owned).into(), name, suite, catalogue)?;
    let system = System::start(
        server_image,
        (*servers).into(),
        &ClusterSpec { image: fdb_image.clone(), processes: 3 },
    )?;
    let mut storm = Storm {
        system,
        random: Rng::with_seed(run.seed()),
        injected: BTreeMap::new(),
        unanswered: 0,
    };

    for workload in FAULT_WORKLOADS {
        let (case, started, goal) = (info(workload), Instant::now(), storm.total() + share);
        let (mut verdict, mut answered) = (Verdict::Passed, 0);
        if !run.wants(&case) {
            continue;
        }
        while storm.total() < goal && matches!(verdict, Verdict::Passed) {
            verdict = storm.round(workload, &mut answered)?;
        }
        run.record(&case, verdict, answered, started.elapsed());
    }
    let kinds: Vec<String> =
        storm.injected.iter().map(|(fault, count)| format!("{count} {}", fault.plural())).collect();
    run.note(format!("{} faults: {}", storm.total(), kinds.join(", ")));
    run.note(format!(
        "{} more requests got no reply, and may or may not have been applied",
        storm.unanswered
    ));
    run.finish()
}

struct Storm {
    system: System,
    random: Rng,
    injected: BTreeMap<Fault, u32>,
    unanswered: u64,
}

impl Storm {
    fn total(&self) -> u32 {
        self.injected.values().sum()
    }

    fn round(&mut self, workload: &Workload, answered: &mut u64) -> Result<Verdict> {
        let (addresses, seed) = (self.system.addresses(), self.random.u64(..));
        let plan = Plan {
            workload,
            addresses: &addresses,
            seed,
            duration: ROUND,
            timeout: REPLY_TIMEOUT,
            reconnects: true,
            framing: Default::default(),
        };
        let (mut recording, injected) = thread::scope(|scope| {
            let recorder = scope.spawn(|| record(&plan));
            let injected = self.inject_until(Instant::now() + ROUND);
            (recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), injected)
        });
        injected?;
        let has_recovered = self.read_back(&mut recording)?;
        let replies =
            recording.history.iter().filter(|operation| operation.reply.is_some()).count() as u64;
        *answered += replies;
        self.unanswered += recording.history.len() as u64 - replies;
        let log = self.system.take_log();
        Ok(match recording.judge() {
            Verdict::Failed(failure) => Verdict::Failed(Box::new(Failure { log, ..*failure })),
            _ if interrupt::requested() => Verdict::Unknown("not run: interrupted".to_owned()),
            _ if !has_recovered => {
                let summary = format!(
                    "{RECOVERY_TIMEOUT:?} after the last fault, not every server answers a read of every key"
                );
                Verdict::Failed(Box::new(Failure { log, ..Failure::new(summary) }))
            }
            verdict => verdict,
        })
    }

    fn inject_until(&mut self, end: Instant) -> Result<()> {
        loop {
            thread::sleep(Duration::from_millis(self.random.u64(300..1500)));
            if Instant::now() > end || interrupt::requested() {
                return Ok(());
            }
            let fault = Fault::ALL[self.random.usize(..Fault::ALL.len())];
            self.system.inject(fault, &mut self.random)?;
            *self.injected.entry(fault).or_default() += 1;
        }
    }

    /// Reads every key through every server, once each has recovered.
    fn read_back(&self, recording: &mut Recording) -> Result<bool> {
        let deadline = Instant::now() + RECOVERY_TIMEOUT;
        for address in self.system.addresses() {
            while recording.read_back(&address, REPLY_TIMEOUT).is_err() {
                if Instant::now() > deadline || interrupt::requested() {
                    return Ok(false);
                }
                self.system.revive_servers()?;
                thread::sleep(Duration::from_millis(200));
            }
        }
        Ok(true)
    }
}
