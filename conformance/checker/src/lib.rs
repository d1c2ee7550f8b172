//! Decides whether a concurrent history could have come from a store that runs one operation at a
//! time, and cuts a history that could not down to the operations that conflict.
//!
//! ```
//! use lockstep_checker::{Budget, Effect, Model, Operation, Reply, Verdict, check};
//!
//! /// `Some(n)` stores `n`, `None` reads. Both answer with the value that they leave.
//! struct Register;
//!
//! impl Model for Register {
//!     type Key = ();
//!     type State = u32;
//!     type Input = Option<u32>;
//!     type Output = u32;
//!
//!     fn key(&self, _: &Option<u32>) {}
//!     fn initial(&self, _: &()) -> u32 {
//!         0
//!     }
//!     fn step(&self, state: &u32, input: &Option<u32>) -> (u32, Option<u32>) {
//!         (input.unwrap_or(*state), *input)
//!     }
//!     fn effect(&self, input: &Option<u32>, _: Option<&u32>) -> Effect<u32> {
//!         input.map_or(Effect::Reads, Effect::Writes)
//!     }
//! }
//!
//! let at = |called, input, output| Operation {
//!     input,
//!     called,
//!     reply: Some(Reply { output, returned: called + 5 }),
//!     connection: None,
//! };
//! let history = [at(0, Some(1), 1), at(10, None, 1), at(20, Some(2), 2), at(30, None, 1)];
//!
//! let Verdict::Violation(violation) = check(&Register, &history, Budget::default()) else {
//!     panic!("the last read is stale");
//! };
//! let conflict = violation.explain();
//! assert_eq!(conflict.operations, [0, 2, 3]);
//! assert_eq!((conflict.stuck, conflict.fits_after), (3, Some(0)));
//! assert_eq!(conflict.possibilities[0].expected, 2);
//! ```

mod conflict;
mod explain;
mod model;
mod search;
mod sources;
#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod support;
mod timeline;

#[cfg(test)]
extern crate self as lockstep_checker;

use std::fmt;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

pub use explain::{Conflict, Possibility};
pub use model::{Effect, History, Model, Operation, Reply};
use search::{Outcome, Search};
use timeline::{OpId, Timeline};

/// How much work [`check`] may spend on each key. No clock is involved, so verdicts repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// Calls of [`Model::step`], plus visits to an operation.
    pub steps: u64,
    /// The most entries in each table that can outgrow the history: dead ends (16 bytes each),
    /// untried choices, possible sources, and states that [`Model::effect`] did not declare.
    pub entries: usize,
}

impl Default for Budget {
    /// A few seconds, and some tens of megabytes.
    fn default() -> Self {
        Self { steps: 200_000_000, entries: 1_500_000 }
    }
}

/// The result of [`check`].
#[must_use]
pub enum Verdict<'a, M: Model> {
    /// Every key has an order of its operations that explains every reply.
    Linearizable,
    /// Some key has none.
    Violation(Box<Violation<'a, M>>),
    /// No violation was found, but the budget ran out on these keys. This is not a pass.
    Unknown(Vec<M::Key>),
}

impl<M: Model> fmt::Debug for Verdict<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linearizable => "Linearizable",
            Self::Violation(_) => "Violation",
            Self::Unknown(_) => "Unknown",
        })
    }
}

/// A proven violation, not yet cut down.
pub struct Violation<'a, M: Model> {
    /// The key whose operations contradict each other.
    pub key: M::Key,
    timeline: Timeline<'a, M>,
    proof: Proof,
}

enum Proof {
    /// These operations conflict, whatever the others did.
    Conflict(Vec<OpId>),
    /// Every order of all the operations failed, mostly at these.
    Exhausted { suspects: Vec<OpId> },
}

impl<M: Model> Violation<'_, M> {
    /// Cuts the violation down, within a second budget of the same size. When that runs out, the
    /// conflict is larger than it need be, and still real.
    pub fn explain(mut self) -> Conflict<M::State, M::Output> {
        let timeline = &mut self.timeline;
        let steps = timeline.budget.steps / 2;
        let members = match self.proof {
            Proof::Conflict(members) => members,
            Proof::Exhausted { suspects } => {
                conflict::find(timeline, &suspects, steps).unwrap_or_else(|| timeline.all())
            }
        };
        let members = conflict::minimise(timeline, members, steps);
        explain::explain(timeline, &members)
    }
}

/// Checks each key of `history` against `model`, and stops at the first violation.
///
/// # Panics
///
/// If an operation returned before it was called.
pub fn check<'a, M: Model>(
    model: &'a M,
    history: &'a History<M>,
    budget: Budget,
) -> Verdict<'a, M> {
    let mut keys = IndexMap::<M::Key, Vec<usize>, RandomState>::default();
    for (index, operation) in history.iter().enumerate() {
        keys.entry(model.key(&operation.input)).or_default().push(index);
    }
    let mut undecided = Vec::new();
    for (key, indices) in keys {
        let mut timeline = Timeline::new(model, history, indices, model.initial(&key), budget);
        match decide(&mut timeline) {
            Decision::Ordered => {}
            Decision::Undecided => undecided.push(key),
            Decision::Refuted(proof) => {
                return Verdict::Violation(Box::new(Violation { key, timeline, proof }));
            }
        }
    }
    if undecided.is_empty() { Verdict::Linearizable } else { Verdict::Unknown(undecided) }
}

enum Decision {
    Ordered,
    Refuted(Proof),
    Undecided,
}

/// Alternates between looking for an order and looking for a small conflict where that search
/// keeps failing: trying every order of a long history is hopeless, and rarely needed.
fn decide<M: Model>(timeline: &mut Timeline<'_, M>) -> Decision {
    const FIRST_TURN_STEPS_PER_OPERATION: u64 = 32;

    let mut search = Search::new(timeline, timeline.all());
    let mut turn = FIRST_TURN_STEPS_PER_OPERATION * timeline.ops.len() as u64;
    loop {
        match search.run(timeline, turn.min(timeline.steps_left())) {
            Outcome::Ordered => return Decision::Ordered,
            Outcome::Impossible => {
                return Decision::Refuted(Proof::Exhausted { suspects: search.suspects() });
            }
            Outcome::Paused if timeline.steps_left() > 0 => {}
            Outcome::Paused | Outcome::Full => return Decision::Undecided,
        }
        let steps = (turn / 2).min(timeline.steps_left());
        if let Some(members) = conflict::find(timeline, &search.suspects(), steps) {
            return Decision::Refuted(Proof::Conflict(members));
        }
        turn = turn.saturating_mul(2);
    }
}
