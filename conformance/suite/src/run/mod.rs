//! The one runner: selection, budgets, known failures, shrinking, saving and the exit status.

mod case;
mod failure;
mod known;
mod reduce;
mod result;
mod runner;
mod scoring;
mod shrink;
mod suite;

pub use case::{Case, Judged, Outcome, Verdict, listing, select};
pub use failure::{Fact, Failure, Role, Shown, Span, Turn};
pub use known::KnownFailures;
pub use result::{CaseResult, Partial, Report, Status};
pub use runner::run_cases;
pub use scoring::{LOST_DATA, Run, Subject};
pub use shrink::{FEW_MOVES, History, Shrinker, Stop};
pub use suite::{Attempt, Generator, HistoryOf, Kind, Plan, Suite, load_vectors, shortened};
