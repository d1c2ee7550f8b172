//! Making the moves of a failing history simpler.

use super::history::{Delivery, History, Move, Setting, Spelling};
use super::keys::plain_key;
use super::profiles::most_keys;
use crate::run::{FEW_MOVES, Stop};

type Shrinker<'s> = crate::run::Shrinker<'s, Move, Setting>;

pub fn simplify(shrinker: &mut Shrinker<'_>) -> Result<(), Stop> {
    let plainer: [fn(&mut Move); 3] = [
        |step| {
            if let Move::Call { delivery, .. } = step {
                *delivery = Delivery::Awaited
            }
        },
        |step| {
            if let Move::Call { key, .. } | Move::Repeat { key, .. } | Move::Offend { key, .. } =
                step
            {
                *key = 0
            }
        },
        |step| {
            if let Move::Call { spelling, .. } = step {
                *spelling = Spelling::Stock
            }
        },
    ];
    for change in plainer {
        shrinker.try_moves(|moves| moves.iter_mut().for_each(change))?;
    }
    shrinker.try_change(|it| it.setting.keys = Vec::from_fn(it.setting.keys.len(), plain_key))?;
    shrinker.remove_moves()?;
    (0..shrinker.origins.len()).try_for_each(|index| walk_tree(shrinker, index))?;
    shrinker.remove_moves()?;
    shrinker.remove_pairs()?;
    // These come last, because they leave moves that have no tree. A fault that needs eight
    // commands of any kind reads better as eight of one kind.
    let length = shrinker.origins.len();
    for index in (1..length).rev().filter(|_| length > FEW_MOVES) {
        shrinker.try_moves(|moves| moves[index - 1] = moves[index].clone())?;
    }
    let merge =
        |moves: &mut Vec<Move>| *moves = moves.chunk_by(Move::eq).flat_map(merge_repeats).collect();
    shrinker.try_moves(merge).map(drop)
}

fn walk_tree(shrinker: &mut Shrinker<'_>, index: usize) -> Result<(), Stop> {
    let trees = shrinker.best.setting.trees.clone();
    let tree = &mut trees.borrow_mut()[shrinker.origins[index]];
    let mut has_more = tree.simplify();
    while has_more {
        let fails = shrinker
            .try_moves(|moves| moves[index] = no_less_plain(tree.current(), &moves[index]))?;
        has_more = if fails { tree.simplify() } else { tree.complicate() };
    }
    Ok(())
}

/// `history` on many keys. A fault that strikes one key in thousands, by
/// its hash or by a counter, shrinks to a history that fails only by luck; this one fails reliably.
pub fn widened(history: &History) -> Option<History> {
    let mut wide = history.clone();
    for step in &mut wide.moves {
        if let Move::Resize { count, every, .. } = step {
            (*count, *every) = (most_keys(history.setting.is_live), 1);
        }
    }
    (wide.moves != history.moves).then_some(wide)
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
