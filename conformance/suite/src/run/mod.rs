//! The one runner: selection, budgets, known failures, shrinking, saving and the exit status.

mod case;
mod causes;
mod failure;
mod findings;
mod inquiry;
mod known;
mod listing;
mod reduce;
mod result;
mod runner;
mod scoring;
mod shrink;
mod steering;
mod suite;

pub use case::{Case, Judged, Outcome, Verdict, select};
pub use causes::Avoided;
pub use failure::{Fact, Failure, Role, Shown, Situations, Span, Turn};
pub use findings::Finding;
pub use known::KnownFailures;
pub use result::{CaseResult, Partial, Report, Status};
pub use runner::run_cases;
pub use scoring::{LOST_DATA, Run, Subject};
pub use shrink::{FEW_MOVES, History, Shrinker, Stop};
pub use suite::{
    Attempt, Generator, HistoryOf, Kind, Plan, Program, Race, Suite, Visit, load_vectors,
    shortened, vector_files,
};
