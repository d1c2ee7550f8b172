//! The result of a suite, and its forms.

mod files;
pub(crate) mod html;
mod junit;
pub(crate) mod markdown;
mod overview;
mod partial;
mod tally;
mod terminal;

use std::collections::BTreeMap;

pub use files::{Forms, OWNER_ONLY, ReportFiles};
pub use overview::Overview;
pub use partial::Partial;
use serde::Serialize;

use crate::requirements::Requirement;

/// The result of one suite on one target. `Display` gives the terminal form, in colour with `{:#}`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The subcommand, such as `check`.
    pub suite: String,
    /// What was judged.
    pub target: String,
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

/// Everything needed to understand a failure. A target's bytes are already spelled as text.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Failure {
    /// What went wrong, in one line.
    pub summary: String,
    /// Equal for failures that probably have one cause. Without it they are grouped by requirement.
    #[serde(skip)]
    pub cause: Option<String>,
    /// `FILE:LINE` of the step that failed.
    pub location: Option<String>,
    /// The steps that led there.
    pub exchange: Vec<String>,
    /// For a concurrency failure, the same steps in time.
    pub timeline: Vec<Span>,
    /// Labelled facts, in order: `expected`, `actual`, and whatever else helps.
    pub details: Vec<(String, String)>,
    /// What a launched target printed meanwhile.
    pub log: Vec<String>,
    /// The command that reruns it.
    pub rerun: Option<String>,
}

/// One command of a concurrent history, from its request to its reply.
#[derive(Debug, Clone, Serialize)]
pub struct Span {
    /// What the failure's text calls it, after `#`.
    pub number: usize,
    /// The connection that sent it.
    pub connection: usize,
    /// When it was sent, in nanoseconds from the first of the timeline. The chunk suite counts events.
    pub called: u64,
    /// When its reply came, if one did.
    pub returned: Option<u64>,
    /// The request and its reply.
    pub text: String,
    /// No order explains its reply.
    pub is_stuck: bool,
}

impl CaseResult {
    fn cause(&self) -> &str {
        self.failure
            .as_ref()
            .and_then(|failure| failure.cause.as_deref())
            .unwrap_or(&self.requirement.name)
    }

    /// How the case ended, in one line.
    pub fn headline(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        match self.status {
            Status::Passed => "passed".to_owned(),
            Status::Failed => {
                self.failure.as_ref().map(|failure| failure.summary.clone()).unwrap_or_default()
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

impl Failure {
    /// A failure with only a summary.
    pub fn new(summary: impl Into<String>) -> Self {
        Failure { summary: summary.into(), ..Failure::default() }
    }

    /// Adds a labelled fact.
    pub fn detail(&mut self, label: &str, text: impl Into<String>) {
        self.details.push((label.to_owned(), text.into()));
    }

    /// The details, the log, the place and the rerun command, each with its label.
    fn facts(&self) -> impl Iterator<Item = (&str, &String)> {
        let details = self.details.iter().map(|(label, text)| (label.as_str(), text));
        details
            .chain(self.log.iter().map(|line| ("log", line)))
            .chain(self.location.iter().map(|place| ("at", place)))
            .chain(self.rerun.iter().map(|command| ("rerun", command)))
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

    /// The exit status in words.
    pub fn verdict(&self) -> &'static str {
        verdict(self.exit_status())
    }

    /// Failures that probably have one cause, the most basic and then the shortest first.
    fn failure_groups(&self) -> Vec<Vec<&CaseResult>> {
        let mut failed: Vec<&CaseResult> = self.with_status(Status::Failed).collect();
        failed.sort_by_key(|case| {
            (case.requirement.level, case.failure.as_ref().map(|failure| failure.exchange.len()))
        });
        let mut groups: Vec<Vec<&CaseResult>> = Vec::new();
        for case in failed {
            match groups.iter_mut().find(|group| group[0].cause() == case.cause()) {
                Some(group) => group.push(case),
                None => groups.push(vec![case]),
            }
        }
        groups
    }

    /// What fails the run besides its failed cases.
    fn complaints(&self) -> impl Iterator<Item = String> {
        let fixed = self
            .with_status(Status::UnexpectedPass)
            .map(|case| format!("{}: {}", case.name, case.headline()));
        self.problems.iter().cloned().chain(fixed)
    }

    /// Why cases were left out or not judged, then the notes.
    fn remarks(&self) -> Vec<String> {
        let mut reasons: BTreeMap<String, usize> = BTreeMap::new();
        for case in self.with_status(Status::Skipped).chain(self.with_status(Status::Unknown)) {
            *reasons.entry(case.headline()).or_default() += 1;
        }
        let reasons = reasons.iter().map(|(reason, count)| format!("{count} {reason}"));
        reasons.chain(self.notes.iter().cloned()).collect()
    }

    fn effort(&self) -> String {
        format!("{} operations checked in {:.1} s", self.operations(), self.seconds)
    }
}

fn verdict(exit_status: u8) -> &'static str {
    ["conforms", "DOES NOT CONFORM", "COULD NOT BE JUDGED"][usize::from(exit_status)]
}
