//! The cases of a fault run.

use std::time::Instant;

use anyhow::Result;
use lockstep_suite::run::{Run, Subject, select};
use lockstep_suite::server::concurrent::FAULT_WORKLOADS;
use lockstep_suite::{Case, Options, Report};

use super::rounds::Rounds;
use super::system::System;
use crate::containers::{ClusterSpec, DEFAULT_FDB_IMAGE};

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
}

/// Starts a cluster of three processes with double redundancy and its servers, and judges them.
pub fn run_faults(own: &FaultOptions, options: &Options) -> Result<Report> {
    let FaultOptions { server_image, fdb_image, servers, faults } = own;
    let cases = FAULT_WORKLOADS
        .iter()
        .map(|it| Case::random(format!("faults/{}", it.name), "durability.faults"));
    let cases = Vec::from_iter(cases);
    let share = faults.div_ceil(select(&cases, options)?.len() as u32);
    let command = format!(
        "faults {server_image} --fdb-image {fdb_image} --servers {servers} --faults {share}"
    );
    let name = format!("{servers} of {server_image} on 3 processes of {fdb_image}");
    let subject =
        Subject { suite: "faults", name, command: command.split(' ').map(Into::into).collect() };
    let mut run = Run::start(subject, options, cases.clone())?;
    let cluster = ClusterSpec { image: fdb_image.clone(), processes: 3 };
    let mut rounds =
        Rounds::new(System::start(server_image, (*servers).into(), &cluster)?, run.seed);
    for (workload, case) in FAULT_WORKLOADS.iter().zip(&cases) {
        if run.wants(case) {
            let started = Instant::now();
            run.record(case, rounds.run_case(workload, share)?, started.elapsed());
        }
    }
    run.report.notes.extend(rounds.summary());
    run.finish()
}
