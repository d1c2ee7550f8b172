//! The conformance suites behind the `lockstep` binary.
//!
//! ```
//! use lockstep::suite::SuiteOptions;
//! use lockstep::target::{Target, TargetSpec};
//! use lockstep::wire::check::{CheckOptions, check};
//!
//! let suite = SuiteOptions { filter: vec!["basic".to_owned()], ..Default::default() };
//! let mut target = Target::start(&TargetSpec::Builtin)?;
//! let report = check(&mut target, &CheckOptions { suite, ..Default::default() })?;
//! assert_eq!(report.exit_status(), 0);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod adapter;
pub mod bench;
pub mod chunks;
pub mod client;
pub mod containers;
pub mod export;
pub mod faults;
pub mod interrupt;
pub mod known;
pub mod matrix;
pub mod namespace;
pub mod report;
pub mod requirements;
pub mod source;
pub mod suite;
pub mod target;
pub mod text;
pub mod traffic;
pub mod wire;
