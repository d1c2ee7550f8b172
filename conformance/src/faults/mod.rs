//! `lockstep faults`: concurrent histories on servers that share a cluster, while both are made to fail.

mod relay;
mod storm;
mod system;

use std::time::Instant;

use anyhow::Result;

use self::storm::Storm;
use self::system::System;
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE};
use crate::report::Report;
use crate::requirements;
use crate::suite::{CaseInfo, Run, SuiteOptions};
use crate::wire::concurrent::{FAULT_WORKLOADS, Workload};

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
        "--faults",
        &share.to_string(),
    ];
    let name = format!("{servers} of {server_image} on 3 processes of {fdb_image}");
    let mut run = Run::start(command.map(str::to_owned).into(), name, suite, catalogue)?;
    let system = System::start(
        server_image,
        (*servers).into(),
        &ClusterSpec { image: fdb_image.clone(), processes: 3 },
    )?;
    let mut storm = Storm::new(system, run.seed());

    for workload in FAULT_WORKLOADS {
        let (case, started) = (info(workload), Instant::now());
        if run.wants(&case) {
            let (verdict, answered) = storm.run_case(workload, share)?;
            run.record(&case, verdict, answered, started.elapsed());
        }
    }
    storm.summary().into_iter().for_each(|remark| run.note(remark));
    run.finish()
}
