//! From a history that failed to a report: shrunk, seen to fail again, and saved as a vector.

use std::path::Path;
use std::time::{Duration, Instant};

use super::case::{Case, Outcome, Verdict};
use super::failure::Failure;
use super::scoring::Run;
use super::shrink::{FEW_MOVES, Shrinker, Stop};
use super::suite::{Attempt, Generator, HistoryOf, Suite, shortened};
use crate::interrupt;
use crate::vector::vector_file;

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
    pub deadline: Instant,
}

type Confirmed<S> = Option<(HistoryOf<S>, Failure)>;

impl<S: Suite> Reduction<'_, S> {
    pub fn report(mut self, original: Failure) -> Failure {
        let (whole, timeout) = (self.draw(), S::timeout(&self.run.options));
        // Haste pays only where each failing attempt waits out the timeout. If it misleads, start again.
        let timeouts = original.is_hang.then_some(timeout / HASTE).into_iter();
        let reduced = timeouts.chain([shortened(timeout, S::SHORT_TIMEOUT)]).find_map(|timeout| {
            let small = self.shrink(&original, timeout);
            self.confirm(small, &original)
        });
        // Shrinking by luck may have kept only moves that undo each other once they are widened.
        let reduced = reduced.or_else(|| self.widen(&whole, |it| it.is_hang == original.is_hang));
        let cause = original.summary.clone();
        let (history, mut failure) = match reduced {
            Some((small, failure)) => {
                let (to, from) = (small.moves.len(), whole.moves.len());
                let failure = failure.detail("shrunk", format!("to {to} steps, from {from}"));
                (small, Failure { shrunk_to: Some(to), ..failure })
            }
            None => (whole, original.detail("shrunk", NOT_SHRUNK)),
        };
        failure.cause.get_or_insert(cause);
        match &self.run.options.save_to {
            Some(folder) => self.save(&history, folder, failure),
            None => failure,
        }
    }

    fn draw(&self) -> HistoryOf<S> {
        let history = (self.generator.draw)(self.run.seed, self.round, self.suite.is_live());
        history.expect("it was drawn before")
    }

    fn shrink(&mut self, original: &Failure, timeout: Duration) -> HistoryOf<S> {
        let history = self.draw();
        let mut fails_alike = |candidate: &HistoryOf<S>| {
            let has_time = Instant::now() < self.deadline && !interrupt::requested();
            (has_time && self.suite.hopeless().is_none()).ok_or(Stop)?;
            let failure =
                self.attempt(candidate, Attempt { timeout, is_brief: true, ..self.usual() });
            Ok(failure.is_some_and(|failure| failure.summary == original.summary))
        };
        Shrinker::shrink(history, original.line, &mut fails_alike, S::simplify)
    }

    fn usual(&self) -> Attempt {
        let attempt = Attempt::new(S::timeout(&self.run.options));
        Attempt { timeout: shortened(attempt.timeout, S::SHORT_TIMEOUT), ..attempt }
    }

    /// Every attempt has fresh keys, so nothing that an earlier one left can affect it.
    fn attempt(&mut self, history: &HistoryOf<S>, attempt: Attempt) -> Option<Failure> {
        let script = self.suite.hopeless().is_none().then(|| self.suite.script(history))?;
        let Outcome(Verdict::Failed(failure), _) = self.suite.play(&script, attempt) else {
            return None;
        };
        Some(*failure)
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
        let path = folder.join(format!("{}-{seed}.vec", name.replace('/', "-")));
        let origin = format!("generated from seed {seed}, history {}", self.round);
        let steps = S::write(&self.suite.script(history));
        let text = vector_file(S::FORMAT, [name, &requirement.name, &origin], &steps);
        match std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)) {
            Ok(()) => Failure { rerun: self.run.replay(&path), ..failure },
            Err(error) => failure.detail("not saved", format!("{}: {error}", path.display())),
        }
    }
}
