//! Keeping a history out of the situations in which the target is known to go wrong.

use std::collections::BTreeMap;

use anyhow::Result;

use super::causes::Avoided;
use super::suite::{HistoryOf, Kind, Suite};

/// A history that has been steered, and its script.
pub(super) struct Steered<S: Suite> {
    pub history: HistoryOf<S>,
    /// For each of its moves, the place that it was drawn at.
    pub origins: Vec<usize>,
    pub script: S::Script,
}

impl<S: Suite> Kind<S> {
    /// The script of a round, if it is made of steps that the target may get.
    pub(super) fn script(
        &self,
        suite: &S,
        seed: u64,
        round: usize,
        avoided: &Avoided,
    ) -> Result<Option<S::Script>> {
        Ok(match self {
            Kind::Vector(vector) if !(vector.is_disposable && suite.is_live()) => {
                Some(S::read(vector)?)
            }
            Kind::Generated(generator) => (generator.draw)(seed, round, suite.is_live())
                .map(|history| steer(suite, history, avoided).script),
            _ => None,
        })
    }
}

/// Changes or removes the moves that are in an avoided situation. That may put later ones in one.
pub(super) fn steer<S: Suite>(
    suite: &S,
    mut history: HistoryOf<S>,
    avoided: &Avoided,
) -> Steered<S> {
    let mut origins = Vec::from_iter(0..history.moves.len());
    loop {
        let script = S::script(&history, suite.framing());
        let strays = strays::<S>(&script, avoided);
        if strays.is_empty() {
            return Steered { history, origins, script };
        }
        for (line, situation) in strays.into_iter().rev() {
            match S::evading(&history.moves[line - 1], &situation) {
                Some(other) => history.moves[line - 1] = other,
                None => _ = (history.moves.remove(line - 1), origins.remove(line - 1)),
            }
        }
    }
}

/// The numbers of the moves of `script` that are in an avoided situation, each with one of those.
pub(super) fn strays<S: Suite>(script: &S::Script, avoided: &Avoided) -> BTreeMap<usize, String> {
    let mut strays = BTreeMap::new();
    if !avoided.all.is_empty() {
        S::situations(script, &mut |line, situation| {
            if line > 0 && avoided.all.contains(situation) {
                strays.insert(line, situation.to_owned());
            }
        });
    }
    strays
}
