//! `lockstep bench`: the same workloads on several servers, in alternating rounds. It serves the
//! `lockstep` command, and may change in any release.
#![allow(missing_docs, reason = "only Lockstep itself uses it")]

mod appends;
mod batch;
mod charts;
mod contender;
mod engine;
mod forms;
mod keyed;
mod live;
mod protocol;
mod report;
mod run;
mod values;
mod workload;

pub use contender::{BENCH_TARGET_HELP, ContenderSpec};
pub use run::{BenchOptions, bench};
