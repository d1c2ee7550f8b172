//! Several connections at once, racing on purpose, judged by the linearizability checker.

mod call;
mod padding;
mod race;
mod recorder;
mod verdict;
mod workload;

pub use call::Call;
pub(super) use race::race;
pub use recorder::{Plan, Recording, record};
pub use workload::{FAULT_WORKLOADS, WORKLOADS, Workload};
