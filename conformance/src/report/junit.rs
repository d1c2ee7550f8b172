use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{CaseResult, Report, Status};
use crate::text::printable;

impl Report {
    /// The JUnit form. A known failure is a skipped test, and a case that was not judged is an error.
    pub fn junit(&self) -> Result<String> {
        let mut suite =
            TestSuite::new(printable(&format!("lockstep {} {}", self.suite, self.target)));
        suite.add_test_cases(self.cases.iter().map(test_case));
        suite.add_test_cases(self.problems.iter().map(|problem| {
            TestCase::new(printable(problem), TestCaseStatus::non_success(NonSuccessKind::Failure))
        }));
        let mut report = quick_junit::Report::new("lockstep");
        report.set_time(Duration::from_secs_f64(self.seconds)).add_test_suite(suite);
        Ok(report.to_string()?)
    }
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
