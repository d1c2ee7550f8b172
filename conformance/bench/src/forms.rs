//! A benchmark in the forms that are written to files.

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::charts;
use crate::report::{Outcome, Report, Row, Table, latency};
use lockstep_suite::Forms;
use lockstep_suite::report::html::{list, page};
use lockstep_suite::report::markdown::{block, code, table};
use lockstep_suite::text::printable;

impl Report {
    fn heading(&self) -> &'static str {
        if !self.problems.is_empty() {
            return "a live server lost its data, or keeps some of the run's keys";
        }
        ["every reply was right", "a reply was wrong or missing", "nothing could be measured"]
            [usize::from(self.exit_status())]
    }
}

impl Forms for Report {
    fn junit(&self) -> Result<String> {
        let mut suite = TestSuite::new("lockstep bench");
        for workload in &self.workloads {
            suite.add_test_cases(workload.rows.iter().map(|row| test_case(workload, row)));
        }
        let failure = || TestCaseStatus::non_success(NonSuccessKind::Failure);
        suite
            .add_test_cases(self.problems.iter().map(|it| TestCase::new(printable(it), failure())));
        Ok(quick_junit::Report::new("lockstep").add_test_suite(suite).to_string()?)
    }

    fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }

    fn markdown(&self) -> String {
        let headings = ["Workload", "Target", "ops/s", "p50", "p99", "Bytes a key", "The first is"];
        let mut rows = vec![headings.map(str::to_owned).to_vec()];
        for workload in &self.workloads {
            rows.extend(workload.rows.iter().map(|row| cells(workload, row)));
        }
        format!(
            "## lockstep bench: {}\n\n{}{}",
            self.heading(),
            block(&self.problems),
            table(&rows)
        )
    }

    fn html(&self) -> String {
        let body = maud::html! {
            (list("complaints bad", self.problems.clone()))
            @for workload in &self.workloads { (charts::workload(workload)) }
        };
        page("bench", self.exit_status(), self.heading(), body)
    }
}

fn test_case(workload: &Table, row: &Row) -> TestCase {
    let (mut status, message) = match &row.outcome {
        Outcome::Measured(_) => (TestCaseStatus::success(), ""),
        Outcome::Skipped(reason) => (TestCaseStatus::skipped(), &**reason),
        Outcome::Failed(cause) => (TestCaseStatus::non_success(NonSuccessKind::Failure), &**cause),
    };
    status.set_message(printable(message));
    let mut case = TestCase::new(workload.name, status);
    case.set_classname(printable(&row.target));
    case
}

fn cells(workload: &Table, row: &Row) -> Vec<String> {
    let figures = match &row.outcome {
        Outcome::Measured(figures) => vec![
            format!("{:.0}", figures.operations_per_second),
            latency(figures.p50),
            latency(figures.p99),
            figures.bytes_per_key.map(|bytes| format!("{bytes:.0}")).unwrap_or_default(),
            figures.ratio().unwrap_or_default(),
        ],
        Outcome::Skipped(reason) => vec![reason.clone()],
        Outcome::Failed(cause) => vec![format!("**FAILED:** {}", code(cause))],
    };
    [vec![workload.name.to_owned(), code(&row.target)], figures].concat()
}
