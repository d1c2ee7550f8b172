//! `lockstep matrix`: the server and chunk suites on every target that is available, in one table.

mod run;
mod table;

pub use run::{MatrixOptions, run_matrix};
