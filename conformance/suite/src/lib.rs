//! Lockstep's conformance suites, for servers and clients of localzet Storage and Workerman
//! GlobalData, and for libraries of fdb-php's chunked values.
//!
//! With the feature `harness`, a project gates itself from its own `cargo test`: see `harness`.
//! From any other code, name a [`Target`] and get its [`Report`]:
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use lockstep_suite::{Level, Options, Target};
//!
//! let options = Options { level: vec![Level::Core], ..Options::default() };
//! let report = Target::server("cmd:./server --listen {addr}")?.check(options).await?;
//! assert_eq!(report.exit_status(), 0, "{report}");
//! # Ok(())
//! # }
//! ```

mod front;
#[cfg(feature = "harness")]
pub mod harness;
mod options;

// The rest serves Lockstep's other crates, and may change in any release.
#[doc(hidden)]
pub mod chunks;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod export;
#[doc(hidden)]
pub mod interrupt;
#[doc(hidden)]
pub mod namespace;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod target;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod vector;

pub use front::Target;
pub use lockstep_model::frame::Framing;
pub use options::Options;
#[doc(inline)]
pub use {
    chunks::{Answer, Call, Library, LibraryClient, Via},
    report::Forms,
    run::{
        Case, CaseResult, Fact, Failure, Finding, Partial, Report, Role, Shown, Span, Status, Turn,
    },
    vector::{Level, Requirement},
};
