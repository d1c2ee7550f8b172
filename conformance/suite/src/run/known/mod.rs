//! Lists of known failures. docs/judge-a-server.md describes the format.

mod update;

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::case::Case;
use super::failure::{CRASH, Failure, HANG};
use super::result::{CaseResult, Status};
use crate::text::split_word;
use crate::vector::{KNOWN_FAILURES_FORMAT, Level, Line, Source, requirements};

/// A list of known failures. The default is empty.
#[derive(Debug, Default)]
pub struct KnownFailures {
    source: Source,
    items: Vec<Item>,
}

/// A line that accepts something.
#[derive(Debug)]
struct Item {
    line: Line,
    scope: Scope,
    /// Of a case, a pattern, a requirement or a situation.
    name: String,
    /// The one wrong answer that it accepts, if it says.
    answer: String,
    reason: String,
    /// A generated or concurrent case has failed in its situation.
    is_met: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scope {
    /// A line of its own for a case or a pattern, which must fail.
    Pattern,
    /// A line of its own for a requirement. One of its cases must fail.
    Requirement,
    Case,
    Maybe,
    Avoid,
}

impl Item {
    fn covers(&self, name: &str, requirement: &str) -> bool {
        match self.scope {
            Scope::Avoid => false,
            Scope::Requirement => self.name == requirement,
            _ => WildMatch::new(&self.name).matches(name),
        }
    }

    fn covers_case(&self, case: &Case) -> bool {
        self.covers(&case.name, &case.requirement.name)
    }

    fn accepts(&self, case: &Case, failure: &Failure) -> bool {
        let is_right_answer = match &*self.answer {
            // `robust` requirements are about crashes, and a reason may be the crash's own summary.
            "" => {
                failure.crash.is_none()
                    || case.requirement.level == Level::Robust
                    || self.reason == failure.summary && failure.exact_answer.is_none()
            }
            answer => answer == failure.answer() || answer == failure.kind(),
        };
        self.covers_case(case) && is_right_answer
    }
}

impl KnownFailures {
    /// Reads a list.
    pub fn parse(source: Source) -> Result<Self> {
        let scope = |line: &Line| match &*line.word {
            "case" => Scope::Case,
            "maybe" => Scope::Maybe,
            "avoid" => Scope::Avoid,
            word if requirements::find(word).is_some() => Scope::Requirement,
            _ => Scope::Pattern,
        };
        let is_heading = |line: &Line| matches!(scope(line), Scope::Pattern | Scope::Requirement);
        let (lines, mut items) = (source.lines(KNOWN_FAILURES_FORMAT)?, Vec::new());
        for entry in lines.chunk_by(|_, next| !is_heading(next)) {
            let (heading, details) = (&entry[0], &entry[1..]);
            if let Some(bare) = entry.iter().find(|line| line.rest.is_empty()) {
                let lack = if is_heading(bare) { "a reason after its name" } else { "a name" };
                bail!(source.error(bare, format!("a known failure needs {lack}")));
            }
            if !is_heading(heading) || !details.is_empty() && scope(heading) == Scope::Pattern {
                let cause = "`case`, `maybe` and `avoid` must follow a requirement and a reason";
                bail!(source.error(heading, cause));
            }
            items.extend(entry.iter().skip(usize::from(!details.is_empty())).map(|line| {
                let (name, answer) =
                    if is_heading(line) { (&*line.word, "") } else { split_word(&line.rest) };
                let (name, answer, reason) = (name.into(), answer.into(), heading.rest.clone());
                Item { line: line.clone(), scope: scope(line), name, answer, reason, is_met: false }
            }));
        }
        Ok(KnownFailures { source, items })
    }

    /// The reason why `case` may fail in this way, if it may.
    pub fn accepts(&self, case: &Case, failure: &Failure) -> Option<String> {
        let listed = self.items.iter().find(|item| item.accepts(case, failure));
        failure.excuse.clone().or(listed.map(|item| item.reason.clone()))
    }

    /// How `case` is listed as failing, if it is.
    pub fn listed_answer(&self, case: &Case) -> Option<&str> {
        let listed = self.items.iter().find(|item| item.covers_case(case));
        listed.map(
            |item| if item.answer.is_empty() { "any failure but a crash" } else { &item.answer },
        )
    }

    /// Whether `case` is listed in any way.
    pub fn lists(&self, case: &Case) -> bool {
        self.listed_answer(case).is_some()
    }

    /// Whether waiting out the whole timeout for `case` would probably only confirm the list.
    pub fn expects_hang(&self, case: &Case) -> bool {
        self.items.iter().any(|item| item.covers_case(case) && matches!(&*item.answer, "" | HANG))
    }

    /// The reason why `case` must fail, if it must.
    pub fn requires_failure(&self, case: &Case) -> Option<String> {
        let is_strict = |item: &&Item| matches!(item.scope, Scope::Pattern | Scope::Case);
        let listed = self.items.iter().filter(is_strict).find(|item| item.covers_case(case));
        listed.filter(|_| !case.is_random).map(|item| item.reason.clone())
    }

    /// The reason why `situation`, in which `failure` was, may be avoided, if it may.
    pub fn avoids(&mut self, situation: &str, failure: &Failure) -> Option<String> {
        let item = self.items.iter_mut().find(|item| {
            (item.scope, &*item.name) == (Scope::Avoid, situation)
                && (failure.crash.is_none() || item.answer == CRASH)
        })?;
        item.is_met = true;
        Some(item.reason.clone())
    }

    /// Whether a run had every chance to see `item` fail, and did not.
    fn is_unused(item: &Item, catalogue: &[Case], results: &[CaseResult]) -> bool {
        let mut chances = catalogue.iter().filter(|case| match item.scope {
            Scope::Avoid => case.is_random,
            _ => item.covers_case(case),
        });
        let is_clear = |case: &Case| {
            results.iter().find(|it| it.name == case.name).is_some_and(|it| match item.scope {
                Scope::Avoid => !matches!(it.status, Status::Unknown | Status::Failed),
                _ => {
                    it.failure.is_none() && !matches!(it.status, Status::Unknown | Status::Skipped)
                }
            })
        };
        !item.is_met && chances.all(is_clear)
    }

    /// What is wrong with the list, and fails the run; then what only should be changed.
    pub fn review(&self, catalogue: &[Case], results: &[CaseResult]) -> [Vec<String>; 2] {
        const UPDATE: &str = "--update-known-failures";
        let (mut problems, mut notes) = (Vec::new(), Vec::new());
        // A random case may miss a fault that is still there, so it counts only with all the others.
        let strict = || self.items.iter().filter(|item| item.scope != Scope::Maybe);
        let is_all_fixed = strict().all(|item| Self::is_unused(item, catalogue, results));
        for item in &self.items {
            let about =
                |text: String| self.source.error(&item.line, format!("{} {text}", item.name));
            let covered = || catalogue.iter().filter(|case| item.covers_case(case));
            let is_fixed = match item.scope {
                Scope::Maybe => false,
                Scope::Requirement => Self::is_unused(item, catalogue, results),
                _ => is_all_fixed && covered().all(|case| case.is_random),
            };
            if item.scope != Scope::Avoid && covered().next().is_none() {
                problems.push(about("matches no case".to_owned()).to_string());
            } else if is_fixed {
                problems.push(about(format!("passes now; remove it, or use {UPDATE}")).to_string());
            } else if item.name.contains('*') {
                let advice =
                    format!("also hides new faults; {UPDATE} replaces it with what fails now");
                notes.push(about(advice).to_string());
            }
        }
        [problems, notes]
    }
}
