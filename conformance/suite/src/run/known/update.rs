//! `--update-known-failures`.

use super::{Item, KnownFailures, Scope};
use crate::run::case::Case;
use crate::run::failure::CRASH;
use crate::run::findings::group;
use crate::run::result::{CaseResult, Status};
use crate::vector::KNOWN_FAILURES_FORMAT;

/// The line that accepts the failure of `result`.
fn detail(result: &CaseResult) -> Option<String> {
    let failure = result.failure.as_ref()?;
    Some(match (&failure.avoided, &failure.crash) {
        (Some(situation), None) => format!("  avoid {situation}"),
        (Some(situation), Some(_)) => format!("  avoid {situation}  {CRASH}"),
        (None, _) => format!("  case  {}  {}", result.name, failure.answer()),
    })
}

fn avoided(result: &CaseResult) -> Option<&str> {
    result.failure.as_ref()?.avoided.as_deref()
}

impl KnownFailures {
    /// The list as `results` and `lessons` found things. Comments, reasons and cases that did not run stay.
    pub fn updated(
        &self,
        catalogue: &[Case],
        results: &[CaseResult],
        lessons: &[CaseResult],
    ) -> String {
        let header = format!("{KNOWN_FAILURES_FORMAT} 2");
        let mut lines = Vec::from_iter(self.source.text.is_empty().then(|| header.clone()));
        // A requirement's line stays only if a line below it does.
        let mut heading = None;
        for (text, number) in self.source.text.lines().zip(1..) {
            let words = text.trim_start_matches('\u{feff}').trim();
            match self.items.iter().find(|item| item.line.number == number) {
                Some(item) => {
                    let kept = self.renewed(item, text, catalogue, results);
                    let is_detail = !matches!(item.scope, Scope::Pattern | Scope::Requirement);
                    lines.extend(heading.take_if(|_| is_detail && !kept.is_empty()));
                    lines.extend(kept);
                }
                None if words.is_empty() || words.starts_with('#') => lines.push(text.to_owned()),
                None if words.starts_with(KNOWN_FAILURES_FORMAT) => lines.push(header.clone()),
                None => heading = Some(text.to_owned()),
            }
        }
        let is_new = |result: &&CaseResult| {
            let covers = |item: &Item| item.covers(&result.name, &result.requirement.name);
            result.status == Status::Failed && !self.items.iter().any(covers)
        };
        for finding in group(results.iter().filter(is_new).chain(lessons)) {
            let requirement = &finding.requirement.expect("it has cases").name;
            lines.extend([String::new(), format!("{requirement}  {}", finding.summary)]);
            // If one situation covers all the failures, the others were only met along the way.
            let covering = finding
                .cause
                .filter(|_| finding.cases.iter().any(|it| avoided(it) == finding.cause));
            let is_needed = |case: &&CaseResult| {
                covering.is_none() || avoided(case).is_none_or(|it| Some(it) == covering)
            };
            let mut details =
                Vec::from_iter(finding.cases.into_iter().filter(is_needed).filter_map(detail));
            details.sort();
            lines.extend(details);
        }
        lines.dedup_by(|next, last| next.is_empty() && last.is_empty());
        lines.join("\n").trim_end().to_owned() + "\n"
    }

    /// The lines that take the place of `item`, whose own is `text`.
    fn renewed(
        &self,
        item: &Item,
        text: &str,
        catalogue: &[Case],
        results: &[CaseResult],
    ) -> Vec<String> {
        let covered = Vec::from_iter(catalogue.iter().filter(|case| item.covers_case(case)));
        let result = |case: &Case| {
            let ran = |it: &&CaseResult| !matches!(it.status, Status::Skipped | Status::Unknown);
            results.iter().filter(ran).find(|it| it.name == case.name)
        };
        let is_in_doubt = match item.scope {
            Scope::Avoid => !Self::is_unused(item, catalogue, results),
            Scope::Requirement => covered.iter().any(|case| result(case).is_none()),
            _ => false,
        };
        if is_in_doubt {
            return vec![text.to_owned()];
        }
        let has_heading = matches!(item.scope, Scope::Case | Scope::Maybe);
        let (mut details, mut unplayed, mut cited) = (Vec::new(), Vec::new(), None);
        for case in &covered {
            let failed =
                result(case).filter(|it| it.failure.as_ref().is_some_and(|it| it.excuse.is_none()));
            let has_changed = failed.is_some_and(|it| it.status == Status::Failed);
            let stays = result(case).is_none() || failed.is_some() || item.scope == Scope::Maybe;
            if has_changed || failed.is_some() && item.answer.is_empty() {
                details.extend(failed.and_then(detail));
                cited.get_or_insert(&case.requirement.name);
            } else if stays && has_heading {
                details.push(text.replacen(&item.name, &case.name, 1));
            } else if stays {
                unplayed.push(text.replacen(&item.name, &case.name, 1));
            }
        }
        let heading = cited.filter(|_| !has_heading).map(|name| format!("{name}  {}", item.reason));
        heading.into_iter().chain(details).chain(unplayed).collect()
    }
}
