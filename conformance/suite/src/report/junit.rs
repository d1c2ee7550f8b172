//! The JUnit form. A known failure is a skipped test, and a case that was not judged is an error.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::overview::Overview;
use crate::run::{CaseResult, Report, Status};
use crate::text::printable;

pub(super) fn document(overview: &Overview<'_>) -> Result<String> {
    let reports = || overview.runs.iter().map(|(_, report)| *report);
    let mut document = quick_junit::Report::new("lockstep");
    document.set_time(Duration::from_secs_f64(reports().map(|report| report.seconds).sum()));
    document.add_test_suites(reports().map(test_suite));
    if overview.missing().next().is_some() {
        let mut suite = TestSuite::new(format!("lockstep {}", overview.suite));
        let error = TestCaseStatus::non_success(NonSuccessKind::Error);
        suite.add_test_cases(named(&overview.broken, error));
        suite.add_test_cases(named(&overview.absent, TestCaseStatus::skipped()));
        document.add_test_suite(suite);
    }
    Ok(document.to_string()?)
}

fn test_suite(report: &Report) -> TestSuite {
    let name = format!("lockstep {} {}", report.suite, report.target);
    let mut suite = TestSuite::new(printable(&name));
    suite.add_test_cases(report.cases.iter().map(test_case));
    let failure = TestCaseStatus::non_success(NonSuccessKind::Failure);
    suite.add_test_cases(named(report.loss.as_slice(), failure.clone()));
    suite.add_test_cases(named(&report.problems, failure));
    let error = TestCaseStatus::non_success(NonSuccessKind::Error);
    suite.add_test_cases(named(report.error.as_slice(), error));
    let partial = report.partial.as_ref().map(ToString::to_string);
    suite.add_test_cases(named(partial.as_slice(), TestCaseStatus::skipped()));
    suite
}

fn named(names: &[String], status: TestCaseStatus) -> impl Iterator<Item = TestCase> {
    names.iter().map(move |name| TestCase::new(printable(name), status.clone()))
}

fn test_case(case: &CaseResult) -> TestCase {
    let mut status = match case.status {
        Status::Passed | Status::Allowed => TestCaseStatus::success(),
        Status::Failed | Status::UnexpectedPass => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        Status::Unknown => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::KnownFailure | Status::Skipped => TestCaseStatus::skipped(),
    };
    status.set_message(printable(&case.headline())).set_description(case.to_string());
    let mut test = TestCase::new(&case.name, status);
    test.set_classname(&case.requirement.name).set_time(Duration::from_secs_f64(case.seconds));
    test
}
