//! Cases counted by how they ended.

use std::fmt;

use crate::run::{CaseResult, Status};
use crate::vector::Level;

const LABELS: [(Status, &str); 7] = [
    (Status::Passed, "passed"),
    (Status::Allowed, "differ as allowed"),
    (Status::Failed, "failed"),
    (Status::UnexpectedPass, "passed unexpectedly"),
    (Status::KnownFailure, "failed as known"),
    (Status::Skipped, "left out"),
    (Status::Unknown, "not judged"),
];

/// The statuses that occur, each with its count and its label.
pub(super) struct Tally(pub Vec<(Status, usize, &'static str)>);

impl Tally {
    pub fn of<'c>(cases: impl IntoIterator<Item = &'c CaseResult>) -> Self {
        let statuses: Vec<Status> = cases.into_iter().map(|case| case.status).collect();
        let counts = LABELS.map(|(status, label)| {
            (status, statuses.iter().filter(|other| **other == status).count(), label)
        });
        Tally(counts.into_iter().filter(|(_, count, _)| *count > 0).collect())
    }

    /// The levels that have cases.
    pub fn by_level(cases: &[CaseResult]) -> impl Iterator<Item = (Level, Tally)> {
        let at = |level| Tally::of(cases.iter().filter(|case| case.requirement.level == level));
        let tallies = Level::ALL.map(|level| (level, at(level)));
        tallies.into_iter().filter(|(_, tally)| !tally.0.is_empty())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|(_, count, label)| format!("{count} {label}"));
        out.write_str(&parts.collect::<Vec<String>>().join(", "))
    }
}
