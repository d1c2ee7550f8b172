//! What the caller supplies: a sequential specification, and a history to hold against it.

use std::hash::Hash;

/// The sequential behaviour of a store whose keys are independent of each other.
pub trait Model {
    /// Names one key.
    type Key: Hash + Eq;
    /// What one key holds. The search never clones a state, and hashes only those that
    /// [`effect`](Self::effect) does not declare.
    type State: Hash + Eq + Clone;
    /// A request.
    type Input;
    /// A reply.
    type Output: PartialEq;

    /// The one key that `input` touches.
    fn key(&self, input: &Self::Input) -> Self::Key;

    /// What `key` holds before the history begins.
    fn initial(&self, key: &Self::Key) -> Self::State;

    /// The reply to `input`, and the new state unless it is unchanged. Must be pure.
    fn step(&self, state: &Self::State, input: &Self::Input)
    -> (Self::Output, Option<Self::State>);

    /// What an operation did to its key, as far as its request and reply alone tell. `output` is
    /// `None` when no reply came.
    ///
    /// The default is always right, but fast searches and short explanations come from the other
    /// two answers. Debug builds panic where this disagrees with [`step`](Self::step).
    fn effect(&self, _input: &Self::Input, _output: Option<&Self::Output>) -> Effect<Self::State> {
        Effect::Depends
    }
}

/// The answer of [`Model::effect`]. It must hold in every state in which the model gives that reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect<State> {
    /// It changed nothing: a `get`, a `cas` that answered false.
    Reads,
    /// It left this state: a `set`, a `cas` that answered true, an `increment` that answered 7.
    /// With no reply: it left this state or changed nothing.
    Writes(State),
    /// What it left depends on what it found: an append, an `increment` with no reply.
    Depends,
}

/// One request of a history, and its reply.
///
/// Times are in any unit, on one clock. An operation precedes another when it returned strictly
/// before the other was called, so equal times overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation<Input, Output> {
    /// The request.
    pub input: Input,
    /// A time at or before the sending of the request.
    pub called: u64,
    /// `None` when the outcome is unknown: the operation may take effect at any later time, or never.
    pub reply: Option<Reply<Output>>,
    /// An answered operation also precedes those called later on its connection, even when they
    /// were pipelined. Among equal call times, the order of the history counts.
    pub connection: Option<usize>,
}

/// How an [`Operation`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply<Output> {
    /// What the store answered.
    pub output: Output,
    /// A time at or after the arrival of the answer.
    pub returned: u64,
}

/// The operations of a run, in any order.
pub type History<M> = [Operation<<M as Model>::Input, <M as Model>::Output>];
