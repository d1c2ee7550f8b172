//! What a run learns of its target's faults: which situations to avoid, and each failure's cause.

use super::case::Case;
use super::causes::{Avoided, Passes};
use super::failure::Failure;
use super::result::Status;
use super::scoring::Run;
use super::suite::{Kind, Suite, situations_up_to};

/// Of a generated case, so many histories are evidence enough. One that has few has long ones.
const ROUNDS_AS_EVIDENCE: usize = 6;

pub(super) struct Inquiry<'p, S: Suite> {
    pub avoided: Avoided,
    passes: Passes,
    /// Rounds that passed. Their situations are worked out only once something has failed.
    uncounted: Vec<(&'p Case, &'p Kind<S>, usize)>,
}

impl<S: Suite> Default for Inquiry<'_, S> {
    fn default() -> Self {
        Inquiry { avoided: Avoided::default(), passes: Passes::default(), uncounted: Vec::new() }
    }
}

impl<'p, S: Suite> Inquiry<'p, S> {
    pub fn note_pass(&mut self, case: &'p Case, kind: &'p Kind<S>, round: usize) {
        let enough = (kind.rounds() / 4).clamp(1, ROUNDS_AS_EVIDENCE);
        self.uncounted.extend((round < enough).then_some((case, kind, round)));
    }

    fn passes(&mut self, suite: &S, run: &Run) -> &Passes {
        for (case, kind, round) in self.uncounted.drain(..) {
            let mut situations = match (kind, kind.script(suite, run.seed, round, &self.avoided)) {
                (Kind::Race(race), _) => (race.situations)(&self.avoided),
                (_, Ok(Some(script))) => situations_up_to::<S>(&script, 0),
                _ => Default::default(),
            };
            situations.insert(case.requirement.name.clone(), 0);
            self.passes.add(situations);
        }
        &self.passes
    }

    /// Starts to avoid the situations of `failure` that are known to be at fault, and says whether
    /// there were any. If the list of known failures accepts one, `failure` gets that excuse.
    pub fn avoid_known(
        &mut self,
        suite: &S,
        run: &mut Run,
        kind: &Kind<S>,
        failure: &mut Failure,
    ) -> bool {
        let mut met = failure.situations.clone();
        let mut statuses = vec![Status::KnownFailure];
        if let Kind::Race(race) = kind {
            met.extend((race.situations)(&self.avoided));
            // A race shows a fault far worse than the vector that has already failed.
            statuses.extend((!run.options.update_known_failures).then_some(Status::Failed));
        }
        let vectors = statuses.into_iter().flat_map(|status| run.report.with_status(status));
        let (failures, reasons): (Vec<&Failure>, Vec<Option<String>>) = vectors
            .filter_map(|it| Some((it.failure.as_ref()?, it.reason.clone())))
            .filter(|(it, _)| {
                it.location.is_some() && (it.crash.is_some() || failure.crash.is_none())
            })
            .unzip();
        let causes = self.passes(suite, run).causes(&failures).into_iter().zip(reasons);
        let causes = Vec::from_iter(causes.filter_map(|(cause, reason)| Some((cause?, reason))));
        let before = self.avoided.all.len();
        for situation in met.keys() {
            let of_vector =
                causes.iter().find(|(cause, _)| cause == situation).map(|it| it.1.clone());
            if !self.avoided.all.contains(situation)
                && let Some(excuse) = run.known.avoids(situation, failure).map(Some).or(of_vector)
            {
                self.avoided.add(situation, failure);
                failure.excuse = failure.excuse.take().or(excuse);
            }
        }
        self.avoided.all.len() > before
    }

    /// Starts to avoid what best explains `failure`, so that other cases can find other faults.
    pub fn avoid_suspect(&mut self, suite: &S, run: &Run, failure: &Failure) -> Option<String> {
        let fellows = Vec::from_iter(run.new_failures().chain([failure]));
        let (_, suspect) = self.passes(suite, run).suspect(failure, &fellows)?;
        (!self.avoided.all.contains(&suspect)).then(|| self.avoided.add(&suspect, failure))?;
        Some(suspect)
    }

    /// Gives each new failure its cause, and names the common mistake that it looks like.
    pub fn name_causes(&mut self, suite: &S, run: &mut Run) {
        let failures = Vec::from_iter(run.new_failures());
        if failures.is_empty() {
            return;
        }
        let passes = self.passes(suite, run);
        let mut causes = passes.causes(&failures);
        passes.merge(&failures, &mut causes);
        for (failure, cause) in run.new_failures_mut().zip(causes) {
            failure.mistake = failure.mistake.or(cause.as_deref().and_then(S::mistake));
            failure.cause = cause;
        }
    }
}
