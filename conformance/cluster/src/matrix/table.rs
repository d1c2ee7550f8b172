//! The results of a matrix, as a table of requirement groups against implementations.

use std::collections::BTreeSet;
use std::fmt;

use lockstep_suite::report::Overview;
use lockstep_suite::text::printable;
use lockstep_suite::{CaseResult, Report, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suite {
    Check,
    Chunks,
}

impl Suite {
    pub fn name(self) -> &'static str {
        match self {
            Self::Check => "check",
            Self::Chunks => "chunks",
        }
    }
}

/// An implementation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Memory,
    Durable,
    Localzet,
    GlobalData,
    FdbPhp,
}

impl Column {
    const ALL: [Self; 5] =
        [Self::Memory, Self::Durable, Self::Localzet, Self::GlobalData, Self::FdbPhp];

    /// An original's is also that of its option, and of its list of known failures.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "rust-memory",
            Self::Durable => "rust-fdb",
            Self::Localzet => "localzet",
            Self::GlobalData => "globaldata",
            Self::FdbPhp => "fdb-php",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Memory => "Rust, memory",
            Self::Durable => "Rust, FoundationDB",
            Self::GlobalData => "GlobalData",
            Self::Localzet | Self::FdbPhp => self.name(),
        }
    }
}

/// One suite on one implementation.
#[derive(Debug)]
pub(super) struct Entry {
    pub column: Column,
    pub suite: Suite,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub(super) enum Outcome {
    Ran(Box<Report>),
    /// It was not asked for, or only by default.
    Absent(String),
    /// It was asked for, and could not be run.
    Broken(String),
}

/// The results. `Display` gives the table in Markdown, after the report of each run that did not conform.
#[derive(Debug)]
pub struct Matrix(pub(super) Vec<Entry>);

impl Entry {
    fn report(&self) -> Option<&Report> {
        if let Outcome::Ran(report) = &self.outcome { Some(report) } else { None }
    }
}

fn group_of(case: &CaseResult) -> &str {
    case.requirement.name.split('.').next().unwrap_or_default()
}

impl Matrix {
    /// For the forms that are written to files.
    pub fn overview(&self) -> Overview<'_> {
        let mut overview = Overview { suite: "matrix", ..Overview::default() };
        for Entry { column, suite, outcome } in &self.0 {
            let line = |reason| format!("{}, {}: {reason}", column.title(), suite.name());
            match outcome {
                Outcome::Ran(report) => overview.runs.push((column.title(), report)),
                Outcome::Absent(reason) => overview.absent.push(line(reason)),
                Outcome::Broken(reason) => overview.broken.push(line(reason)),
            }
        }
        overview
    }

    /// Each requirement group that some run has cases of, with its suite.
    fn groups(&self) -> BTreeSet<(Suite, &str)> {
        let reports = self.0.iter().filter_map(|entry| Some((entry.suite, entry.report()?)));
        reports
            .flat_map(|(suite, it)| it.cases.iter().map(move |case| (suite, group_of(case))))
            .collect()
    }

    fn cell(&self, column: Column, suite: Suite, group: &str) -> String {
        let entry = self.0.iter().find(|entry| (entry.column, entry.suite) == (column, suite));
        let report = match entry.map(|entry| &entry.outcome) {
            None => return String::new(),
            Some(Outcome::Absent(_)) => return "absent".to_owned(),
            Some(Outcome::Broken(_)) => return "NOT RUN".to_owned(),
            Some(Outcome::Ran(report)) => report,
        };
        let count = |statuses: &[Status]| {
            report
                .cases
                .iter()
                .filter(|it| group_of(it) == group && statuses.contains(&it.status))
                .count()
        };
        let others = [
            (count(&[Status::Failed, Status::UnexpectedPass]), "FAILED"),
            (count(&[Status::KnownFailure]), "known"),
            (count(&[Status::Unknown]), "NOT JUDGED"),
            (count(&[Status::Skipped]), "left out"),
        ];
        let others = others.into_iter().filter(|(count, _)| *count > 0);
        others.fold(count(&[Status::Passed]).to_string(), |cell, (count, label)| {
            format!("{cell}, {count} {label}")
        })
    }
}

impl fmt::Display for Matrix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut failed = self.0.iter().filter_map(Entry::report).filter(|it| it.exit_status() != 0);
        failed.try_for_each(|report| writeln!(out, "{report}"))?;

        let row = |first: &str, cell: &dyn Fn(Column) -> String| {
            [first.to_owned()].into_iter().chain(Column::ALL.map(cell)).collect()
        };
        let mut rows: Vec<Vec<String>> =
            vec![row("Cases passed", &|column| column.title().to_owned())];
        for (suite, group) in self.groups() {
            rows.push(row(group, &|column| self.cell(column, suite, group)));
        }
        let widths: Vec<usize> = (0..rows[0].len())
            .map(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0))
            .collect();
        rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        for row in &rows {
            row.iter()
                .zip(&widths)
                .try_for_each(|(cell, width)| write!(out, "| {cell:width$} "))?;
            writeln!(out, "|")?;
        }
        writeln!(out)?;
        for Entry { column, suite, outcome } in &self.0 {
            let text = match outcome {
                Outcome::Ran(report) => {
                    format!("{} operations on {}", report.operations(), report.target)
                }
                Outcome::Absent(reason) => format!("absent: {reason}"),
                Outcome::Broken(reason) => format!("NOT RUN: {reason}"),
            };
            let text = Vec::from_iter(text.lines().map(printable)).join("\n");
            writeln!(out, "- {}, {}: {text}", column.title(), suite.name())?;
        }
        Ok(())
    }
}
