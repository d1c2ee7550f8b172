//! The problems of a run, each once, however many cases it fails.

use std::cmp::Reverse;

use serde::Serialize;

use super::failure::{Failure, Role};
use super::result::{CaseResult, Report, Status};
use crate::vector::Requirement;

/// One problem.
#[derive(Debug, Clone, Serialize)]
pub struct Finding<'r> {
    /// What is wrong, in one line.
    pub summary: String,
    /// The requirement that most of its cases cite.
    pub requirement: Option<&'static Requirement>,
    /// That requirement, in the words of its specification.
    pub rule: Option<&'static str>,
    /// The situation that all its failures are in, if one stands out.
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
        Finding {
            summary,
            requirement: None,
            rule: None,
            cause: None,
            mistake: None,
            cases: Vec::new(),
        }
    }
}

impl Report {
    /// Each problem once: a loss of data, the causes of failed cases, and what else fails the run.
    pub fn findings(&self) -> Vec<Finding<'_>> {
        let loss = self.loss.clone().map(Finding::from).into_iter();
        let failures = group(self.with_status(Status::Failed));
        loss.chain(failures).chain(self.complaints().map(Finding::from)).collect()
    }
}

/// How long it takes to understand.
fn size(Failure { exchange, timeline, .. }: &Failure) -> (bool, usize) {
    let is_told_in_steps =
        timeline.is_empty() && exchange.iter().any(|turn| turn.0 == Role::Request);
    (!is_told_in_steps, exchange.iter().map(|turn| 40 + turn.1.text.len()).sum())
}

/// The findings of these failed cases, the most basic and then the smallest first.
pub(super) fn group<'r>(failed: impl Iterator<Item = &'r CaseResult>) -> Vec<Finding<'r>> {
    let mut failed = Vec::from_iter(failed.filter_map(|case| Some((case, case.failure.as_ref()?))));
    failed.sort_by_key(|(case, failure)| (size(failure).0, case.requirement.level, size(failure)));
    let mut groups: Vec<Vec<(&CaseResult, &Failure)>> = Vec::new();
    for (case, failure) in failed {
        let is_alike = |group: &&mut Vec<(&CaseResult, &Failure)>| {
            let (first, cause) = (group[0].0, &group[0].1.cause);
            *cause == failure.cause && (cause.is_some() || first.requirement == case.requirement)
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => group.push((case, failure)),
            None => groups.push(vec![(case, failure)]),
        }
    }
    groups.into_iter().map(finding).collect()
}

fn finding<'r>(mut group: Vec<(&'r CaseResult, &'r Failure)>) -> Finding<'r> {
    // A history cites only the rule that all rules hold in any sequence, so vectors say more.
    let cited = Vec::from_iter(
        group.iter().filter(|it| it.1.location.is_some()).map(|it| it.0.requirement),
    );
    let votes = |wanted: &&Requirement| {
        (Reverse(wanted.level), cited.iter().filter(|it| *it == wanted).count())
    };
    let requirement =
        cited.iter().copied().rev().max_by_key(votes).unwrap_or(group[0].0.requirement);
    let is_example = |(case, failure): &(&CaseResult, &Failure)| {
        case.requirement == requirement || failure.shrunk_to.is_some()
    };
    let example = group.iter().position(is_example).expect("one of them cites it");
    group[..=example].rotate_right(1);
    let is_shared =
        |cause: &&str| group.iter().all(|(_, failure)| failure.situations.contains_key(*cause));
    Finding {
        summary: group[0].0.headline(),
        requirement: Some(requirement),
        rule: Some(&requirement.rule),
        cause: group[0].1.cause.as_deref().filter(is_shared),
        mistake: group.iter().find_map(|(_, failure)| failure.mistake),
        cases: group.into_iter().map(|(case, _)| case).collect(),
    }
}
