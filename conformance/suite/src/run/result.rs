//! The result of a run, as data.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::failure::Failure;
use crate::vector::Requirement;

/// The result of one suite on one target. `Display` gives the terminal form, in colour with `{:#}`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The subcommand, such as `check`.
    pub suite: String,
    /// What was judged.
    pub target: String,
    /// What could be found out about how the target is set up.
    pub setup: Vec<String>,
    /// Why the run could not be made at all.
    pub error: Option<String>,
    /// The seed, if any case used it.
    pub seed: Option<u64>,
    /// How long the run took.
    pub seconds: f64,
    /// Every selected case.
    pub cases: Vec<CaseResult>,
    /// Remarks that do not affect the verdict.
    pub notes: Vec<String>,
    /// Faults of the run as a whole, such as a known failure that names no case.
    pub problems: Vec<String>,
    /// That a live server lost its data, and after which request.
    pub loss: Option<String>,
    /// What could not be judged, if a target was live.
    pub partial: Option<Partial>,
    /// It quotes an application's data, so its files are for their owner alone.
    #[serde(skip)]
    pub is_private: bool,
}

/// The result of one case.
#[derive(Debug, Clone, Serialize)]
pub struct CaseResult {
    /// The name, which is also the filter that reruns it.
    pub name: String,
    /// What it tests.
    pub requirement: &'static Requirement,
    /// How it ended.
    pub status: Status,
    /// Why it was skipped, could not be judged, or is known to fail.
    pub reason: Option<String>,
    /// What went wrong.
    pub failure: Option<Failure>,
    /// How many operations it checked.
    pub operations: u64,
    /// How long it took.
    pub seconds: f64,
}

/// How a case ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It passed.
    Passed,
    /// Two targets differed in a way that its requirement allows.
    Allowed,
    /// It failed, and is not a known failure.
    Failed,
    /// It failed, as the list of known failures says.
    KnownFailure,
    /// It passed, although that list says it fails.
    UnexpectedPass,
    /// It was left out on purpose.
    Skipped,
    /// It could not be judged.
    Unknown,
}

impl CaseResult {
    /// How the case ended, in one line.
    pub fn headline(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        match self.status {
            Status::Passed => "passed".to_owned(),
            Status::Failed => {
                let Some(Failure { summary, crash, .. }) = &self.failure else {
                    return String::new();
                };
                format!("{summary}{}", if crash.is_some() { "; the target crashed" } else { "" })
            }
            Status::KnownFailure => format!("known failure: {reason}"),
            Status::UnexpectedPass => {
                "passes now; remove it from the known failures, or use --update-known-failures"
                    .to_owned()
            }
            Status::Allowed | Status::Skipped | Status::Unknown => reason.to_owned(),
        }
    }
}

impl Report {
    /// The cases that ended this way.
    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(move |case| case.status == status)
    }

    /// How many operations were checked.
    pub fn operations(&self) -> u64 {
        self.cases.iter().map(|case| case.operations).sum()
    }

    /// 0 conforms, 1 does not, 2 could not be judged.
    pub fn exit_status(&self) -> u8 {
        let any = |status: Status| self.with_status(status).next().is_some();
        if any(Status::Failed) || self.loss.is_some() || self.complaints().next().is_some() {
            1
        } else if any(Status::Unknown)
            || !(any(Status::Passed) || any(Status::Allowed) || any(Status::KnownFailure))
        {
            2
        } else {
            0
        }
    }

    /// What fails the run besides its failed cases.
    pub(super) fn complaints(&self) -> impl Iterator<Item = String> {
        let fixed = self
            .with_status(Status::UnexpectedPass)
            .map(|case| format!("{}: {}", case.name, case.headline()));
        self.problems.iter().cloned().chain(fixed)
    }

    /// Why cases were left out or not judged, then the notes.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut reasons: BTreeMap<String, usize> = BTreeMap::new();
        for case in self.with_status(Status::Skipped).chain(self.with_status(Status::Unknown)) {
            *reasons.entry(case.headline()).or_default() += 1;
        }
        let error = self.error.iter().flat_map(|error| error.lines().map(str::to_owned));
        let reasons = reasons.iter().map(|(reason, count)| format!("{count} {reason}"));
        error.chain(reasons).chain(self.notes.iter().cloned()).collect()
    }
}

/// The requirements that have cases which were left out or not reached.
#[derive(Debug, Clone, Serialize)]
pub struct Partial {
    /// How many requirements the selected cases cite.
    pub requirements: usize,
    /// Those whose cases were all left out.
    pub unjudged: BTreeSet<&'static str>,
    /// Those of which only some were.
    pub judged_in_part: BTreeSet<&'static str>,
}

impl Partial {
    pub(super) fn of(cases: &[CaseResult]) -> Self {
        let mut left_out: BTreeMap<&'static str, Vec<bool>> = BTreeMap::new();
        for case in cases {
            left_out
                .entry(&case.requirement.name)
                .or_default()
                .push(matches!(case.status, Status::Skipped | Status::Unknown));
        }
        let touched = left_out.iter().filter(|(_, cases)| cases.contains(&true));
        let (judged_in_part, unjudged) =
            touched.map(|(name, _)| *name).partition(|name| left_out[name].contains(&false));
        Partial { requirements: left_out.len(), unjudged, judged_in_part }
    }
}
