//! Cases, how they are chosen, and how they end.

use anyhow::{Result, ensure};
use wildmatch::WildMatch;

use super::failure::Failure;
use crate::options::Options;
use crate::target::guard::Breach;
use crate::vector::{Requirement, Vector, requirements};

/// What is known of a case before it runs.
#[derive(Debug, Clone)]
pub struct Case {
    /// `group/name`, which is also the filter that runs it.
    pub name: String,
    /// What it tests.
    pub requirement: &'static Requirement,
    /// It depends on the seed or on timing, so a faulty target may pass it now and then.
    pub is_random: bool,
}

#[doc(hidden)]
impl Case {
    pub fn fixed(name: impl Into<String>, requirement: &str) -> Self {
        let requirement = requirements::find(requirement).expect("it is a built-in requirement");
        Case { name: name.into(), requirement, is_random: false }
    }

    pub fn random(name: impl Into<String>, requirement: &str) -> Self {
        Case { is_random: true, ..Case::fixed(name, requirement) }
    }

    pub fn of(vector: &Vector) -> Self {
        Case { name: vector.name.clone(), requirement: vector.requirement, is_random: false }
    }

    /// Whether the filters and levels let it through.
    pub fn is_selected(&self, Options { level, filter, skip, .. }: &Options) -> bool {
        (level.is_empty() || level.contains(&self.requirement.level))
            && (filter.is_empty() || filter.iter().any(|pattern| self.is_named_by(pattern)))
            && !skip.iter().any(|pattern| self.is_named_by(pattern))
    }

    fn is_named_by(&self, pattern: &str) -> bool {
        let pattern = WildMatch::new(pattern.trim().trim_end_matches('/'));
        let groups = self.name.match_indices('/').map(|(end, _)| &self.name[..end]);
        groups.chain([&*self.name, &self.requirement.name]).any(|name| pattern.matches(name))
    }
}

/// The selected cases. It is an error if there are none, or if any filter matches nothing.
pub fn select(catalogue: &[Case], options: &Options) -> Result<Vec<Case>> {
    for pattern in &options.filter {
        let is_used = catalogue.iter().any(|case| case.is_named_by(pattern));
        ensure!(is_used, "--filter {pattern:?} matches no case; --list shows them");
    }
    let selected = Vec::from_iter(catalogue.iter().filter(|it| it.is_selected(options)).cloned());
    ensure!(!selected.is_empty(), "no case is left by these filters and levels; --list shows them");
    Ok(selected)
}

/// How a case ended, before known failures are taken into account.
#[derive(Debug, Clone)]
pub enum Verdict {
    Passed,
    /// It passed, in this way that its requirement allows.
    Allowed(String),
    Failed(Box<Failure>),
    /// It was left out, for this reason. The summary counts cases by reason.
    Skipped(String),
    /// It ran but could not be judged, for this reason.
    Unknown(String),
    /// Its deadline or Ctrl-C ended it, and nothing had gone wrong until then.
    CutShort,
}

impl Verdict {
    /// For a case that a live target may not get.
    pub fn left_out() -> Self {
        Verdict::Skipped("left out, as they are for disposable targets only".to_owned())
    }

    /// For a case that ran beside one that crashed the target.
    pub fn disturbed() -> Self {
        Verdict::Skipped("left out, as another case lost the target".to_owned())
    }
}

impl From<Breach> for Verdict {
    fn from(breach: Breach) -> Self {
        let verdict = if breach == Breach::OwnFiles { Verdict::Unknown } else { Verdict::Skipped };
        verdict(breach.left_out())
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Verdict::Failed(Box::new(failure))
    }
}

/// The result of part of a case: an error is the verdict that ends it early.
pub type Judged<T = ()> = Result<T, Verdict>;

/// A verdict, and how many operations were checked for it.
#[derive(Debug, Clone)]
pub struct Outcome(pub Verdict, pub u64);

impl Outcome {
    pub fn of(judged: Judged, operations: u64) -> Self {
        Outcome(judged.err().unwrap_or(Verdict::Passed), operations)
    }
}
