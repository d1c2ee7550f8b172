//! Cutting a failing history down. The loop is ours rather than proptest's, because every attempt
//! costs a trip to a target that may die, and a dead target "fails" every history.

/// So many moves are read at a glance.
pub const FEW_MOVES: usize = 6;
/// After so many candidates in a row have passed, the best so far must show that it still fails.
const PASSES_BEFORE_DOUBT: u32 = 32;

/// A generated case in symbols.
#[derive(Debug, Clone)]
pub struct History<Move, Setting> {
    pub moves: Vec<Move>,
    pub setting: Setting,
}

/// There is no time left, or no target.
pub struct Stop;

type FailsAlike<'f, M, S> = &'f mut dyn FnMut(&History<M, S>) -> Result<bool, Stop>;

pub struct Shrinker<'s, M, S> {
    /// The smallest history that has been seen to fail.
    pub best: History<M, S>,
    /// For each of its moves, the place that it was drawn at.
    pub origins: Vec<usize>,
    passes: u32,
    fails_alike: FailsAlike<'s, M, S>,
}

impl<'s, M: Clone + PartialEq, S: Clone> Shrinker<'s, M, S> {
    /// The smallest history found that fails. The failure showed at move `culprit`, from 1, if at any.
    pub(super) fn shrink(
        (history, origins): (History<M, S>, Vec<usize>),
        culprit: usize,
        fails_alike: FailsAlike<'s, M, S>,
        simplify: fn(&mut Self) -> Result<(), Stop>,
    ) -> History<M, S> {
        let length = history.moves.len();
        let mut it = Shrinker { best: history, origins, passes: 0, fails_alike };
        let later = if culprit == 0 { length } else { culprit.min(length) }..length;
        // After a stop, the best so far stands.
        let _ =
            it.try_without(later).and_then(|_| it.remove_moves()).and_then(|()| simplify(&mut it));
        it.best
    }

    /// Keeps `change` if the history still fails with it, and says whether it does.
    pub fn try_change(&mut self, change: impl FnOnce(&mut History<M, S>)) -> Result<bool, Stop> {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        let fails = (self.fails_alike)(&candidate)?;
        if fails {
            (self.best, self.passes) = (candidate, 0)
        } else {
            self.passes += 1
        }
        // A history that failed by luck would use up the time that other failures need.
        if self.passes == PASSES_BEFORE_DOUBT {
            self.passes = 0;
            ((self.fails_alike)(&self.best)? || (self.fails_alike)(&self.best)?).ok_or(Stop)?;
        }
        Ok(fails)
    }

    /// The same for a change of the moves, which costs no attempt if it leaves them as they are.
    pub fn try_moves(&mut self, change: impl FnOnce(&mut Vec<M>)) -> Result<bool, Stop> {
        let mut moves = self.best.moves.clone();
        change(&mut moves);
        Ok(moves == self.best.moves || self.try_change(|history| history.moves = moves)?)
    }

    fn try_without(
        &mut self,
        places: impl DoubleEndedIterator<Item = usize> + Clone,
    ) -> Result<bool, Stop> {
        let fails =
            self.try_moves(|moves| places.clone().rev().for_each(|at| _ = moves.remove(at)))?;
        places.rev().filter(|_| fails).for_each(|at| _ = self.origins.remove(at));
        Ok(fails)
    }

    /// Removes blocks of moves, halving their length, until no single move can go.
    pub fn remove_moves(&mut self) -> Result<(), Stop> {
        let mut block = self.origins.len().div_ceil(2);
        while block > 0 {
            let (before, mut start) = (self.origins.len(), 0);
            while start < self.origins.len() {
                if !self.try_without(start..(start + block).min(self.origins.len()))? {
                    start += block;
                }
            }
            block = if block == 1 {
                usize::from(self.origins.len() < before)
            } else {
                block.div_ceil(2)
            };
        }
        Ok(())
    }

    /// Some moves only go together, such as a delete and the add that undoes it.
    pub fn remove_pairs(&mut self) -> Result<(), Stop> {
        for pair in (0..self.origins.len()).flat_map(|last| (0..last).map(move |it| [it, last])) {
            if self.try_without(pair.into_iter())? {
                return self.remove_moves().and_then(|()| self.remove_pairs());
            }
        }
        Ok(())
    }

    /// Replaces each move by the first of its `simpler` forms that still fails, while there is one.
    pub fn simplify_each(&mut self, simpler: fn(&M) -> Vec<M>) -> Result<(), Stop> {
        for index in 0..self.origins.len() {
            let mut forms = simpler(&self.best.moves[index]).into_iter();
            while let Some(form) = forms.next() {
                if form != self.best.moves[index] && self.try_moves(|moves| moves[index] = form)? {
                    forms = simpler(&self.best.moves[index]).into_iter();
                }
            }
        }
        self.remove_moves()
    }
}
