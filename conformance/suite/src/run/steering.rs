//! Keeping a history out of the situations in which the target is known to go wrong.

use std::collections::BTreeSet;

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

/// Removes the moves that are in an avoided situation. That may put later ones in one.
pub(super) fn steer<S: Suite>(
    suite: &S,
    mut history: HistoryOf<S>,
    avoided: &Avoided,
) -> Steered<S> {
    /// After so many passes, the history just ends before its first stray.
    const PASSES: usize = 8;
    avoided.all.iter().for_each(|situation| S::evade(&mut history.moves, situation));
    let (mut origins, mut passes) = (Vec::from_iter(0..history.moves.len()), 0);
    loop {
        let script = S::script(&history, suite.framing());
        let mut strays = strays::<S>(&script, avoided);
        let Some(&first) = strays.first() else { return Steered { history, origins, script } };
        passes += 1;
        strays.extend((first..=origins.len()).filter(|_| passes >= PASSES));
        for line in strays.into_iter().rev() {
            history.moves.remove(line - 1);
            origins.remove(line - 1);
        }
    }
}

/// The numbers of the moves of `script` that are in an avoided situation.
pub(super) fn strays<S: Suite>(script: &S::Script, avoided: &Avoided) -> BTreeSet<usize> {
    let mut strays = BTreeSet::new();
    if !avoided.all.is_empty() {
        S::situations(script, &mut |line, situation| {
            if line > 0 && avoided.all.contains(situation) {
                strays.insert(line);
            }
        });
    }
    strays
}
