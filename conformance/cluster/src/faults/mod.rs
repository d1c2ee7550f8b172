//! `lockstep faults`: concurrent histories on servers that share a cluster, while both are made to fail.

mod cable;
mod rounds;
mod run;
mod system;

pub use run::{FaultOptions, run_faults};
