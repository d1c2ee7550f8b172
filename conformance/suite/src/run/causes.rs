//! Which failures have one cause.
//!
//! A suite names the situations that each step of a script is in, such as `increment-on-missing`. The
//! cause of some failures is the situation that they share, and that few passing scripts were in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::failure::Failure;

/// A situation that so many scripts have passed explains no failure, and cannot be spared.
const COMMON: u32 = 60;
/// The score of a situation that one script failed and ten passed.
const LEAST_SCORE: f64 = 0.3;

/// Each situation of a script, with the line of the last step that was in it.
pub type Situations = BTreeMap<String, usize>;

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
pub(super) struct Passes(HashMap<String, u32>);

impl Passes {
    pub fn add(&mut self, situations: Situations) {
        situations.into_keys().for_each(|situation| *self.0.entry(situation).or_default() += 1);
    }

    fn of(&self, situation: &str) -> u32 {
        self.0.get(situation).copied().unwrap_or(0)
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
}
