//! From a history that failed to a report: shrunk, seen to fail again, and saved as a vector.

use std::path::Path;
use std::time::Instant;

use super::history::{History, Move};
use super::profiles::Profile;
use super::save::vector_text;
use super::search::{Finding, Judge, Purpose, attempt};
use super::shrink::{FEW_MOVES, Retry, can_widen, shrink, widened};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::suite::shell_line;
use crate::wire::v2::lower_for;

const NOT_SHRUNK: &str = "no: it passed with fresh keys, so it depends on their exact bytes, on timing or on earlier traffic";

/// The history that failed, and where.
pub(super) struct Reduction<'r, J> {
    pub judge: &'r mut J,
    pub profile: &'r Profile,
    pub seed: u64,
    pub round: usize,
    pub deadline: Instant,
}

impl<J: Judge> Reduction<'_, J> {
    pub fn report(mut self, original: Finding, folder: Option<&Path>) -> Failure {
        let whole = self.profile.draft(self.seed, self.round, self.judge.is_live()).history();
        // Haste pays only where each failing attempt waits out the timeout. If it misleads, start again.
        let purposes = original.is_hang.then_some(Purpose::ShrinkHastily);
        let reduced = purposes.into_iter().chain([Purpose::Shrink]).find_map(|purpose| {
            let small = self.shrink(&original, purpose);
            self.confirm(small, &original)
        });
        // Shrinking by luck may have kept only moves that undo each other once they are widened.
        let reduced = reduced.or_else(|| {
            can_widen(&whole)
                .then(|| self.confirm_widened(&whole, |it| it.is_hang == original.is_hang))?
        });
        let (history, mut failure, note) = match reduced {
            Some((small, finding)) => {
                let note = format!("to {} steps, from {}", small.moves.len(), whole.moves.len());
                (small, finding.failure, note)
            }
            None => (whole, original.failure, NOT_SHRUNK.to_owned()),
        };
        failure.detail("shrunk", note);
        failure.cause.get_or_insert(original.kind);
        if let Some(folder) = folder {
            self.save(&history, folder, &mut failure);
        }
        failure
    }

    fn shrink(&mut self, original: &Finding, purpose: Purpose) -> History {
        let draft = self.profile.draft(self.seed, self.round, self.judge.is_live());
        shrink(draft, original.culprit, |candidate| {
            if Instant::now() > self.deadline
                || interrupt::requested()
                || self.judge.hopeless().is_some()
            {
                return Retry::Stop;
            }
            match attempt(self.judge, candidate, purpose) {
                Ok((_, Some(finding))) if finding.kind == original.kind => Retry::Fails,
                _ => Retry::Differs,
            }
        })
    }

    fn fails(&mut self, history: &History) -> Option<Finding> {
        self.judge
            .hopeless()
            .is_none()
            .then(|| attempt(self.judge, history, Purpose::Confirm).ok()?.1)?
    }

    /// `small`, or a form of it that fails more reliably, with the failure that it has just shown.
    fn confirm(&mut self, small: History, original: &Finding) -> Option<(History, Finding)> {
        let as_it_is = self.fails(&small).filter(|finding| finding.kind == original.kind);
        let has_spreads = can_widen(&small);
        if as_it_is.is_some() && (small.moves.len() <= FEW_MOVES || !has_spreads) {
            return Some(small).zip(as_it_is);
        }
        // A fault that strikes by chance strikes any command, so there the kind may differ.
        let is_by_chance = as_it_is.is_none() && has_spreads;
        let is_alike = |finding: &Finding| {
            finding.kind == original.kind || is_by_chance && finding.is_hang == original.is_hang
        };
        self.confirm_widened(&small, is_alike).or(Some(small).zip(as_it_is))
    }

    fn confirm_widened(
        &mut self,
        history: &History,
        is_alike: impl Fn(&Finding) -> bool,
    ) -> Option<(History, Finding)> {
        let mut wide = widened(history);
        let finding = (0..2).find_map(|_| self.fails(&wide).filter(&is_alike))?;
        // A spread reads all its replies before the next move is sent, so no later move matters.
        if matches!(wide.moves.get(finding.culprit - 1), Some(Move::Spread { .. })) {
            wide.moves.truncate(finding.culprit);
        }
        Some((wide, finding))
    }

    fn save(&self, history: &History, folder: &Path, failure: &mut Failure) {
        let (case, namespace) = (self.profile.info(), Namespace::fresh());
        let path = folder.join(format!("{}-{}.vec", case.name.replace('/', "-"), self.seed));
        let origin = format!("generated from seed {}, history {}", self.seed, self.round);
        let steps = lower_for(self.judge.framing(), history, &namespace).steps;
        let text = vector_text(&case, &origin, &steps, &namespace);
        match std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text)) {
            Ok(()) => {
                let command = self.judge.replay_command(path.display().to_string());
                failure.rerun = Some(shell_line(&command));
            }
            Err(error) => failure.detail("not saved", format!("{}: {error}", path.display())),
        }
    }
}
