//! Reports side by side. Every form of a single report is that of an overview with one run.

use crate::run::{CaseResult, Report};
use crate::vector::Requirement;

/// By exit status.
pub(super) const VERDICTS: [&str; 3] = ["conforms", "DOES NOT CONFORM", "COULD NOT BE JUDGED"];

pub(super) fn problems(count: usize) -> String {
    format!("{count} problem{}", if count == 1 { "" } else { "s" })
}

/// Several runs, to be shown as requirements against targets.
#[derive(Debug, Clone, Default)]
pub struct Overview<'r> {
    /// The subcommand, such as `matrix`.
    pub suite: &'r str,
    /// Each run under the heading of its column. Runs of different suites may share one.
    pub runs: Vec<(&'r str, &'r Report)>,
    /// Runs that were not asked for, and why each is absent.
    pub absent: Vec<String>,
    /// Runs that were asked for, and why each could not be made.
    pub broken: Vec<String>,
}

impl<'r> From<&'r Report> for Overview<'r> {
    fn from(report: &'r Report) -> Self {
        let runs = vec![(report.target.as_str(), report)];
        Overview { suite: &report.suite, runs, ..Overview::default() }
    }
}

impl<'r> Overview<'r> {
    /// 1 if any run does not conform, else 2 if any could not be made or judged, else 0.
    pub fn exit_status(&self) -> u8 {
        let any = |status| self.runs.iter().any(|(_, report)| report.exit_status() == status);
        if any(1) { 1 } else { 2 * u8::from(any(2) || !self.broken.is_empty()) }
    }

    /// The verdict in a few words.
    pub(super) fn heading(&self) -> String {
        let reports = || self.runs.iter().map(|(_, report)| report);
        if reports().any(|report| report.loss.is_some()) {
            return "THE SERVER LOST ITS DATA".to_owned();
        }
        let is_partial = reports().any(|report| report.partial.is_some());
        let count: usize = reports().map(|report| report.findings().len()).sum();
        let problems = if count > 0 { format!(", {}", problems(count)) } else { String::new() };
        let partial = if is_partial { " (partial)" } else { "" };
        format!("{}{partial}{problems}", VERDICTS[usize::from(self.exit_status())])
    }

    /// What stands right below the heading: a loss of data, and why a verdict is partial.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.runs.iter().flat_map(|(_, report)| {
            report.loss.clone().into_iter().chain(report.partial.as_ref().map(ToString::to_string))
        })
    }

    pub(super) fn columns(&self) -> Vec<&'r str> {
        let mut columns = Vec::new();
        for (column, _) in &self.runs {
            if !columns.contains(column) {
                columns.push(*column);
            }
        }
        columns
    }

    /// The cases of a column, each with the number of its run.
    pub(super) fn cases(&self, column: &str) -> impl Iterator<Item = (usize, &'r CaseResult)> {
        let runs = self.runs.iter().enumerate().filter(move |(_, (other, _))| *other == column);
        runs.flat_map(|(run, &(_, report))| report.cases.iter().map(move |case| (run, case)))
    }

    /// Those that have cases, by level and name.
    pub(super) fn requirements(&self) -> Vec<&'static Requirement> {
        let cases = self.runs.iter().flat_map(|(_, report)| &report.cases);
        let mut requirements: Vec<_> = cases.map(|case| case.requirement).collect();
        requirements.sort_by_key(|requirement| (requirement.level, &requirement.name));
        requirements.dedup();
        requirements
    }

    /// A line for each run that is not there.
    pub(super) fn missing(&self) -> impl Iterator<Item = String> {
        let broken = self.broken.iter().map(|run| format!("NOT RUN: {run}"));
        let lines = broken.chain(self.absent.iter().map(|run| format!("absent: {run}")));
        lines.map(|line| line.replace('\n', " "))
    }
}
