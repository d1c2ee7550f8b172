//! Several connections at once, racing on purpose, judged by the linearizability checker.

mod call;
mod padding;
mod race;
mod recorder;
mod steering;
mod verdict;
mod workload;

pub use call::Call;
pub(super) use race::{Running, race};
pub use recorder::{Plan, Recording, record};
pub(super) use steering::{reachable, steered};
pub(super) use workload::STEADY;
pub use workload::{FAULT_WORKLOADS, WORKLOADS, Workload};
