//! From a history that failed to a report: shrunk, seen to fail again, and saved as a vector.

use std::path::Path;
use std::time::{Duration, Instant};

use super::case::{Case, Outcome, Verdict};
use super::causes::Avoided;
use super::failure::Failure;
use super::scoring::Run;
use super::shrink::{FEW_MOVES, Shrinker, Stop};
use super::steering::{Steered, steer, strays};
use super::suite::{Attempt, Generator, HistoryOf, Suite, shortened, situations_up_to};
use crate::interrupt;
use crate::vector::save_vector;

const NOT_SHRUNK: &str = "no: it passed with fresh keys, so it depends on their exact bytes, on timing or on earlier traffic";
/// Shrinking a hang takes many attempts, so each waits only this share of the timeout.
const HASTE: u32 = 50;

/// The history that failed, and where.
pub(super) struct Reduction<'r, S: Suite> {
    pub suite: &'r mut S,
    pub run: &'r Run,
    pub case: &'r Case,
    pub generator: &'r Generator<HistoryOf<S>>,
    pub round: usize,
    pub avoided: &'r Avoided,
    pub deadline: Instant,
}

type Confirmed<S> = Option<(HistoryOf<S>, Failure)>;

impl<S: Suite> Reduction<'_, S> {
    pub fn report(mut self, original: Failure) -> Failure {
        let (whole, timeout) = (self.draw().history, S::timeout(&self.run.options));
        // Haste pays only where each failing attempt waits out the timeout. If it misleads, start again.
        let timeouts = original.is_hang.then_some(timeout / HASTE).into_iter();
        let reduced = timeouts.chain([shortened(timeout, S::SHORT_TIMEOUT)]).find_map(|timeout| {
            let small = self.shrink(&original, timeout);
            self.confirm(small, &original)
        });
        // Shrinking by luck may have kept only moves that undo each other once they are widened.
        let reduced = reduced.or_else(|| self.widen(&whole, |it| it.is_hang == original.is_hang));
        let (history, failure) = match reduced {
            Some((small, failure)) => {
                let (to, from) = (small.moves.len(), whole.moves.len());
                let failure = failure.detail("shrunk", format!("to {to} steps, from {from}"));
                (small, Failure { shrunk_to: Some(to), ..failure })
            }
            // A whole history is in too many situations for any to stand out.
            None => {
                (whole, Failure { situations: [].into(), ..original.detail("shrunk", NOT_SHRUNK) })
            }
        };
        match &self.run.options.save_to {
            Some(folder) => self.save(&history, folder, failure),
            None => failure,
        }
    }

    fn draw(&self) -> Steered<S> {
        let history = (self.generator.draw)(self.run.seed, self.round, self.suite.is_live());
        steer(self.suite, history.expect("it was drawn before"), self.avoided)
    }

    fn shrink(&mut self, original: &Failure, timeout: Duration) -> HistoryOf<S> {
        let Steered { history, origins, .. } = self.draw();
        let mut fails_alike = |candidate: &HistoryOf<S>| {
            let has_time = Instant::now() < self.deadline && !interrupt::requested();
            (has_time && self.suite.hopeless().is_none()).ok_or(Stop)?;
            let failure =
                self.attempt(candidate, Attempt { timeout, is_brief: true, ..self.usual() });
            Ok(failure.is_some_and(|failure| failure.summary == original.summary))
        };
        Shrinker::shrink((history, origins), original.line, &mut fails_alike, S::simplify)
    }

    fn usual(&self) -> Attempt {
        let attempt = Attempt::new(S::timeout(&self.run.options));
        Attempt { timeout: shortened(attempt.timeout, S::SHORT_TIMEOUT), ..attempt }
    }

    /// Every attempt has fresh keys, so nothing that an earlier one left can affect it.
    fn attempt(&mut self, history: &HistoryOf<S>, attempt: Attempt) -> Option<Failure> {
        let script =
            self.suite.hopeless().is_none().then(|| S::script(history, self.suite.framing()))?;
        strays::<S>(&script, self.avoided).is_empty().then_some(())?;
        let Outcome(Verdict::Failed(failure), _) = self.suite.play(&script, attempt) else {
            return None;
        };
        let situations = (!attempt.is_brief).then(|| situations_up_to::<S>(&script, failure.line));
        Some(Failure { situations: situations.unwrap_or_default(), ..*failure })
    }

    /// `small`, or a form of it that fails more reliably, with the failure that it has just shown.
    fn confirm(&mut self, small: HistoryOf<S>, original: &Failure) -> Confirmed<S> {
        let as_it_is =
            self.attempt(&small, self.usual()).filter(|it| it.summary == original.summary);
        if as_it_is.is_some() && small.moves.len() <= FEW_MOVES {
            return Some(small).zip(as_it_is);
        }
        // A fault that strikes by chance strikes any command, so there the summary may differ.
        let is_alike = |failure: &Failure| {
            failure.summary == original.summary
                || as_it_is.is_none() && failure.is_hang == original.is_hang
        };
        self.widen(&small, is_alike).or(Some(small).zip(as_it_is))
    }

    fn widen(
        &mut self,
        history: &HistoryOf<S>,
        is_alike: impl Fn(&Failure) -> bool,
    ) -> Confirmed<S> {
        let mut confirm = |history: HistoryOf<S>| {
            let failure =
                (0..2).find_map(|_| self.attempt(&history, self.usual()).filter(&is_alike));
            Some(history).zip(failure)
        };
        let (wide, failure) = confirm(S::widened(history)?)?;
        let mut start = wide.clone();
        start.moves.truncate(failure.line);
        (start.moves != wide.moves).then(|| confirm(start)).flatten().or(Some((wide, failure)))
    }

    fn save(&self, history: &HistoryOf<S>, folder: &Path, failure: Failure) -> Failure {
        let (Case { name, requirement, .. }, seed) = (self.case, self.run.seed);
        let origin = format!("generated from seed {seed}, history {}", self.round);
        let steps = S::write(&S::script(history, self.suite.framing()));
        let stem = format!("{}-{seed}", name.replace('/', "-"));
        match save_vector(folder, &stem, S::FORMAT, [&requirement.name, &origin], &steps) {
            Ok(path) => Failure { rerun: self.run.replay(&path), ..failure },
            Err(error) => failure.detail("not saved", format!("{}: {error}", folder.display())),
        }
    }
}
