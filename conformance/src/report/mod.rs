//! The result of a suite, and its forms.

mod junit;
mod terminal;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::requirements::Requirement;

/// The version of the JSON form.
const JSON_VERSION: u32 = 1;

/// The result of one suite on one target. `Display` gives the terminal form.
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
    /// When it was sent, in nanoseconds from the first of the timeline.
    pub called: u64,
    /// When its reply came, if one did.
    pub returned: Option<u64>,
    /// The request and its reply.
    pub text: String,
    /// No order explains its reply.
    pub is_stuck: bool,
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
        if any(Status::Failed) || any(Status::UnexpectedPass) || !self.problems.is_empty() {
            1
        } else if any(Status::Unknown)
            || !(any(Status::Passed) || any(Status::Allowed) || any(Status::KnownFailure))
        {
            2
        } else {
            0
        }
    }

    /// The JSON form.
    pub fn json(&self) -> Result<String> {
        let mut json = serde_json::to_value(self)?;
        json["version"] = JSON_VERSION.into();
        json["exit_status"] = self.exit_status().into();
        Ok(format!("{json:#}\n"))
    }
}

/// Where to write a report, besides the terminal.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ReportFiles {
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl ReportFiles {
    /// Writes the files that were asked for.
    pub fn write(&self, report: &Report) -> Result<()> {
        let save = |path: &PathBuf, text: String| {
            std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        self.junit.iter().try_for_each(|path| save(path, report.junit()?))?;
        self.json.iter().try_for_each(|path| save(path, report.json()?))
    }
}
