//! The problems of a run, each once, however many cases it fails.

use serde::Serialize;

use super::failure::Failure;
use super::result::CaseResult;

/// One problem.
#[derive(Debug, Clone, Serialize)]
pub struct Finding<'r> {
    /// What is wrong, in one line.
    pub summary: String,
    /// The rule that is broken, in the words of its specification.
    pub rule: Option<&'static str>,
    /// The situation that its failures share, if one stands out.
    pub cause: Option<&'r str>,
    /// The common mistake that it looks like.
    pub mistake: Option<&'static str>,
    /// The cases that it fails, the smallest example first. A problem of the whole run has none.
    #[serde(serialize_with = "names")]
    pub cases: Vec<&'r CaseResult>,
}

fn names<S: serde::Serializer>(cases: &[&CaseResult], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(cases.iter().map(|case| &case.name))
}

impl From<String> for Finding<'_> {
    fn from(summary: String) -> Self {
        Finding { summary, rule: None, cause: None, mistake: None, cases: Vec::new() }
    }
}

/// How long it takes to understand.
fn size(Failure { exchange, timeline, .. }: &Failure) -> (bool, usize) {
    let is_told_in_steps = timeline.is_empty() && !exchange.is_empty();
    (!is_told_in_steps, exchange.iter().map(|turn| 40 + turn.1.text.len()).sum())
}

/// The findings of these failed cases, the most basic and then the smallest first.
pub(super) fn group<'r>(failed: impl Iterator<Item = &'r CaseResult>) -> Vec<Finding<'r>> {
    let mut failed = Vec::from_iter(failed.filter_map(|case| Some((case, case.failure.as_ref()?))));
    failed.sort_by_key(|(case, failure)| (size(failure).0, case.requirement.level, size(failure)));
    let mut findings: Vec<Finding<'r>> = Vec::new();
    for (case, failure) in failed {
        let (cause, mistake) = (failure.cause.as_deref(), failure.mistake);
        let is_alike = |finding: &&mut Finding<'r>| {
            let is_same_rule = finding.cases[0].requirement == case.requirement;
            finding.cause == cause && (cause.is_some() || is_same_rule)
        };
        match findings.iter_mut().find(is_alike) {
            Some(finding) => {
                finding.mistake = finding.mistake.or(mistake);
                finding.cases.push(case);
            }
            None => {
                let (summary, rule) = (case.headline(), Some(&*case.requirement.rule));
                findings.push(Finding { summary, rule, cause, mistake, cases: vec![case] });
            }
        }
    }
    findings
}
