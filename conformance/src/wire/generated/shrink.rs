//! Cutting a failing history down. The loop is ours rather than proptest's, because every attempt
//! costs a trip to a server that may die, and a dead server "fails" every history.

use proptest::strategy::ValueTree;

use super::draft::Draft;
use super::history::{Delivery, History, Move, Operation, Spelling};
use super::keys::plain_key;
use super::profiles::most_keys;
use super::values::ValueSpec;

/// What became of a candidate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retry {
    /// It fails in the same way as the original.
    Fails,
    /// It passes, or fails in another way.
    Differs,
    /// There is no time left, or no target.
    Stop,
}

/// So many moves are read at a glance.
pub const FEW_MOVES: usize = 6;

/// After so many candidates in a row have passed, the best so far must show that it still fails.
const PASSES_BEFORE_DOUBT: u32 = 32;

struct Stop;

struct Shrinker<F> {
    /// The smallest history that has been seen to fail.
    best: History,
    /// One for each move of `best`.
    trees: Vec<Box<dyn ValueTree<Value = Move>>>,
    passes: u32,
    retry: F,
}

/// The smallest history found that `retry` says fails. The failure showed at move `culprit`, from 1.
pub fn shrink(draft: Draft, culprit: usize, retry: impl FnMut(&History) -> Retry) -> History {
    let mut shrinker = Shrinker { best: draft.history(), trees: draft.moves, passes: 0, retry };
    // After a stop, the best so far stands.
    let _ = shrinker.run(culprit);
    shrinker.best
}

impl<F: FnMut(&History) -> Retry> Shrinker<F> {
    fn run(&mut self, culprit: usize) -> Result<(), Stop> {
        self.try_without(culprit.min(self.trees.len())..self.trees.len())?;
        self.remove_moves()?;
        self.grow_spreads()?;
        self.try_all(|step| {
            if let Move::Call { delivery, .. } = step {
                *delivery = Delivery::Awaited;
            }
        })?;
        self.try_all(|step| {
            if let Move::Call { key, .. } | Move::Repeat { key, .. } | Move::Offend { key, .. } =
                step
            {
                *key = 0;
            }
        })?;
        self.try_all(|step| {
            if let Move::Call { spelling, .. } = step {
                *spelling = Spelling::Stock;
            }
        })?;
        self.try_history(History {
            keys: Vec::from_fn(self.best.keys.len(), plain_key),
            ..self.best.clone()
        })?;
        self.remove_moves()?;
        (0..self.trees.len()).try_for_each(|index| self.simplify_move(index))?;
        self.remove_moves()?;
        self.remove_pairs()?;
        // These come last, because they leave moves that have no tree.
        self.make_neighbours_alike()?;
        [merge_repeats, merge_spreads].into_iter().try_for_each(|merge| {
            let moves = self.best.moves.chunk_by(Move::eq).flat_map(merge).collect();
            self.try_history(History { moves, ..self.best.clone() }).map(drop)
        })
    }

    fn try_history(&mut self, candidate: History) -> Result<bool, Stop> {
        let verdict = (self.retry)(&candidate);
        match verdict {
            Retry::Fails => (self.best, self.passes) = (candidate, 0),
            Retry::Differs => self.passes += 1,
            Retry::Stop => return Err(Stop),
        }
        // A history that failed by luck would use up the time that other failures need.
        if self.passes == PASSES_BEFORE_DOUBT {
            self.passes = 0;
            if !(0..2).any(|_| (self.retry)(&self.best) == Retry::Fails) {
                return Err(Stop);
            }
        }
        Ok(verdict == Retry::Fails)
    }

    fn try_all(&mut self, change: fn(&mut Move)) -> Result<bool, Stop> {
        let mut candidate = self.best.clone();
        candidate.moves.iter_mut().for_each(change);
        Ok(candidate.moves != self.best.moves && self.try_history(candidate)?)
    }

    fn try_without(
        &mut self,
        removed: impl DoubleEndedIterator<Item = usize> + Clone,
    ) -> Result<bool, Stop> {
        let mut candidate = self.best.clone();
        removed.clone().rev().for_each(|index| drop(candidate.moves.remove(index)));
        let fails = self.try_history(candidate)?;
        if fails {
            removed.rev().for_each(|index| drop(self.trees.remove(index)));
        }
        Ok(fails)
    }

    /// Removes blocks of moves, halving their length, until no single move can go.
    fn remove_moves(&mut self) -> Result<(), Stop> {
        let mut block = self.trees.len().div_ceil(2);
        while block > 0 {
            let (before, mut start) = (self.trees.len(), 0);
            while start < self.trees.len() {
                if !self.try_without(start..(start + block).min(self.trees.len()))? {
                    start += block;
                }
            }
            block =
                if block == 1 { usize::from(self.trees.len() < before) } else { block.div_ceil(2) };
        }
        Ok(())
    }

    /// Where a fault needs so many commands in all, one longer spread can do the work of other moves.
    fn grow_spreads(&mut self) -> Result<(), Stop> {
        let length = self.trees.len();
        for index in (0..length).rev().take_while(|_| length > FEW_MOVES) {
            let (before, mut candidate) = (self.best.clone(), self.best.clone());
            let Move::Spread { first, count, operation } = &mut candidate.moves[index] else {
                continue;
            };
            *count *= 2;
            if is_small(operation)
                && *first + *count <= most_keys(before.is_live)
                && self.try_history(candidate)?
            {
                self.remove_moves()?;
                if self.trees.len() < length {
                    return self.grow_spreads();
                }
                self.best = before;
            }
        }
        Ok(())
    }

    /// Some moves only go together, such as a delete and the add that undoes it.
    fn remove_pairs(&mut self) -> Result<(), Stop> {
        let pairs =
            (0..self.trees.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        for pair in pairs {
            if self.try_without(pair.into_iter())? {
                self.remove_moves()?;
                return self.remove_pairs();
            }
        }
        Ok(())
    }

    /// A fault that needs eight commands of any kind reads better as eight of one kind.
    fn make_neighbours_alike(&mut self) -> Result<(), Stop> {
        if self.best.moves.len() <= FEW_MOVES {
            return Ok(());
        }
        for index in (1..self.best.moves.len()).rev() {
            let mut candidate = self.best.clone();
            candidate.moves[index - 1] = candidate.moves[index].clone();
            if candidate.moves != self.best.moves {
                self.try_history(candidate)?;
            }
        }
        Ok(())
    }

    /// Walks the move's value tree.
    fn simplify_move(&mut self, index: usize) -> Result<(), Stop> {
        let mut has_more = self.trees[index].simplify();
        while has_more {
            let mut candidate = self.best.clone();
            candidate.moves[index] =
                no_less_plain(self.trees[index].current(), &self.best.moves[index]);
            let fails =
                candidate.moves[index] == self.best.moves[index] || self.try_history(candidate)?;
            has_more =
                if fails { self.trees[index].simplify() } else { self.trees[index].complicate() };
        }
        Ok(())
    }
}

/// `history` on many keys. A fault that strikes one key in thousands, by
/// its hash or by a counter, shrinks to a history that fails only by luck; this one fails reliably.
pub fn widened(history: &History) -> History {
    let mut wide = history.clone();
    for step in &mut wide.moves {
        if let Move::Spread { first, count, operation } = step
            && is_small(operation)
        {
            (*first, *count) = (0, most_keys(history.is_live));
        }
    }
    wide
}

/// Whether [`widened`] would change `history`.
pub fn can_widen(history: &History) -> bool {
    widened(history).moves != history.moves
}

fn is_small(operation: &Operation) -> bool {
    !matches!(operation, Operation::Set(ValueSpec::Bulk(_)) | Operation::Add(ValueSpec::Bulk(_)))
}

/// A run of equal moves on one key, as one move.
fn merge_repeats(run: &[Move]) -> Vec<Move> {
    let (key, operation, count) = match run {
        [Move::Call { key, operation, .. }, _, _, ..] => (key, operation, 1),
        [Move::Repeat { key, operation, count }, ..] => (key, operation, *count),
        _ => return run.to_vec(),
    };
    vec![Move::Repeat { key: *key, operation: operation.clone(), count: count * run.len() }]
}

/// A run of equal moves on many keys, as one with as many commands.
fn merge_spreads(run: &[Move]) -> Vec<Move> {
    match run {
        [Move::Spread { first, count, operation }, ..]
            if is_small(operation) && first + count * run.len() <= most_keys(false) =>
        {
            vec![Move::Spread {
                first: *first,
                count: count * run.len(),
                operation: operation.clone(),
            }]
        }
        _ => run.to_vec(),
    }
}

/// The tree does not know what was made plain for all moves at once, and must not undo it.
fn no_less_plain(mut next: Move, best: &Move) -> Move {
    if let Move::Call { key, spelling, delivery, .. } = &mut next
        && let Move::Call {
            key: best_key, spelling: best_spelling, delivery: best_delivery, ..
        } = *best
    {
        *key = best_key.min(*key);
        if best_spelling == Spelling::Stock {
            *spelling = best_spelling;
        }
        if best_delivery == Delivery::Awaited {
            *delivery = best_delivery;
        }
    }
    next
}
