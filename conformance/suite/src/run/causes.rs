//! Which failures have one cause.
//!
//! A suite names the situations that each step of a script is in, such as `increment-on-missing`. The
//! cause of some failures is the situation that they share, and that few passing scripts were in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::failure::{Failure, Situations};

/// A situation that so many scripts have passed explains no failure, and cannot be spared.
const COMMON: u32 = 120;
/// The score of a situation that one script failed and ten passed.
const LEAST_SCORE: f64 = 0.3;

/// Starts the cause of a group of failures that have no situation in common.
const UNCLEAR: &str = "unclear-";

/// The situations that generated cases keep out of, because the target is known to go wrong in them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Avoided {
    pub all: BTreeSet<String>,
    /// Those in which the fault shows at once, in the reply.
    pub evident: BTreeSet<String>,
}

impl Avoided {
    /// Adds `situation`, which `failure` was in.
    pub(super) fn add(&mut self, situation: &str, failure: &Failure) {
        self.all.insert(situation.to_owned());
        if failure.line > 0 && failure.situations.get(situation) == Some(&failure.line) {
            self.evident.insert(situation.to_owned());
        }
    }
}

/// For each situation, how many scripts have been in it and passed.
#[derive(Debug, Default)]
pub(super) struct Passes {
    counts: HashMap<String, u32>,
    scripts: u32,
}

impl Passes {
    pub fn add(&mut self, situations: Situations) {
        situations
            .into_keys()
            .for_each(|situation| *self.counts.entry(situation).or_default() += 1);
        self.scripts += 1;
    }

    fn of(&self, situation: &str) -> u32 {
        self.counts.get(situation).copied().unwrap_or(0)
    }

    /// The situation of `own` that best explains it and its `fellows`, of which it is one.
    pub fn suspect(&self, own: &Failure, fellows: &[&Failure]) -> Option<(f64, String)> {
        let scored =
            own.situations.iter().filter(|(name, _)| self.of(name) < COMMON).map(|(name, line)| {
                let failed = fellows.iter().filter(|it| it.situations.contains_key(name)).count();
                // Ochiai's measure, from spectrum-based fault localisation.
                let score = failed as f64 / (failed as f64 + f64::from(self.of(name))).sqrt();
                (score, line, name)
            });
        // Of equals, the one nearest to the wrong answer.
        let best = scored.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1)));
        best.map(|(score, _, name)| (score, name.clone()))
    }

    /// The cause of each of `failures`, where one stands out.
    pub fn causes(&self, failures: &[&Failure]) -> Vec<Option<String>> {
        let mut causes = vec![None; failures.len()];
        loop {
            let open = failures.iter().zip(&causes).filter(|(_, cause)| cause.is_none());
            let open = Vec::from_iter(open.map(|(failure, _)| *failure));
            let suspects = open.iter().filter_map(|failure| self.suspect(failure, &open));
            let best = suspects.max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, best)) = best.filter(|(score, _)| *score >= LEAST_SCORE) else {
                return causes;
            };
            for (failure, cause) in failures.iter().zip(&mut causes) {
                if cause.is_none() && failure.situations.contains_key(&best) {
                    *cause = Some(best.clone());
                }
            }
        }
    }

    /// Gives one cause to groups that are probably faces of one fault, which no situation pins down.
    pub fn merge(&self, failures: &[&Failure], causes: &mut [Option<String>]) {
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, cause) in causes.iter().enumerate() {
            if !cause.as_ref().is_some_and(|cause| self.is_pinned(cause, failures[index])) {
                groups
                    .entry(cause.clone().unwrap_or(format!("{UNCLEAR}{index}")))
                    .or_default()
                    .push(index);
            }
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
        let mut merged: Vec<Vec<usize>> = Vec::new();
        for (_, members) in groups {
            let is_alike = |earlier: &&mut Vec<usize>| {
                self.are_alike(
                    [earlier, &members].map(|it| Vec::from_iter(it.iter().map(|at| failures[*at]))),
                )
            };
            match merged.iter_mut().find(is_alike) {
                Some(earlier) => earlier.extend(members),
                None => merged.push(members),
            }
        }
        for members in merged.iter().filter(|members| members.len() > 1) {
            let cause = causes[members[0]].clone().unwrap_or(format!("{UNCLEAR}{}", members[0]));
            members.iter().for_each(|member| causes[*member] = Some(cause.clone()));
        }
    }

    /// Whether `cause` is the whole story: it is about one command, and no script has passed it.
    fn is_pinned(&self, cause: &str, failure: &Failure) -> bool {
        let is_of_one_command = !["-after-", "racing-", "."].iter().any(|it| cause.contains(it));
        self.of(cause) == 0 && is_of_one_command && !failure.is_long()
    }

    /// Whether all have one situation that most scripts lack, or one side says too little to differ:
    /// a fault that takes a sequence to show also fails races, and whatever else runs long.
    fn are_alike(&self, [left, right]: [Vec<&Failure>; 2]) -> bool {
        let is_vague = |it: &&Failure| it.location.is_none() && it.shrunk_to.is_none();
        let is_sequence = |it: &&Failure| it.is_long() || it.shrunk_to > Some(2) || is_vague(it);
        let explains = |one: &[&Failure], other: &[&Failure]| {
            one.iter().any(is_sequence) && other.iter().all(is_vague)
        };
        let is_shared = |name: &String| {
            self.of(name) < self.scripts / 2
                && left.iter().chain(&right).all(|it| it.situations.contains_key(name))
        };
        explains(&left, &right)
            || explains(&right, &left)
            || left[0].situations.keys().any(is_shared)
    }
}
