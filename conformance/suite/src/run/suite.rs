//! What a suite supplies to the runner.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, Outcome};
use super::scoring::Run;
use super::shrink::{History, Shrinker, Stop};
use crate::options::Options;
use crate::vector::{Source, Vector, vectors_in};

/// One kind of target, in use.
pub trait Suite: Sized {
    /// The first word of its vector files.
    const FORMAT: &str;
    /// The folder of its built-in vectors.
    const FOLDER: &str;
    /// How long to wait for one reply, unless the user says.
    const TIMEOUT: Duration;
    /// The least that this is cut to, once the target has been seen to hang.
    const SHORT_TIMEOUT: Duration;

    /// The steps of a case, on fresh keys and with what each must yield.
    type Script;
    /// A step of a generated history. It still makes sense once others are removed.
    type Move: Clone + PartialEq;
    /// What a history has besides its moves.
    type Setting: Clone;

    /// Its cases that are not vectors, in order.
    fn programmed() -> Vec<(Case, Kind<Self>)>;
    fn read(vector: &Vector) -> Result<Self::Script>;
    /// The lines that [`Suite::read`] would read `script` from.
    fn write(script: &Self::Script) -> Vec<String>;
    /// Works out with the model what the moves must yield.
    fn script(&self, history: &HistoryOf<Self>) -> Self::Script;
    /// Plays `script`, and removes its keys.
    fn play(&mut self, script: &Self::Script, attempt: Attempt) -> Outcome;
    /// Makes the moves of a failing history simpler, once there are as few as can be.
    fn simplify(shrinker: &mut Shrinker<'_, Self::Move, Self::Setting>) -> Result<(), Stop>;
    /// Whether the target holds data of value.
    fn is_live(&self) -> bool;
    /// Why there is no point in going on, if there is none.
    fn hopeless(&self) -> Option<String>;

    /// A form of `history` that a fault which strikes by chance is more likely to strike.
    fn widened(_history: &HistoryOf<Self>) -> Option<HistoryOf<Self>> {
        None
    }

    /// Called between the vectors and the generated cases.
    fn before_search(&mut self, _run: &Run) {}

    fn timeout(options: &Options) -> Duration {
        options.timeout.unwrap_or(Self::TIMEOUT)
    }
}

/// The wait where a hang is expected.
pub fn shortened(timeout: Duration, least: Duration) -> Duration {
    (timeout / 5).max(least).min(timeout)
}

pub type HistoryOf<S> = History<<S as Suite>::Move, <S as Suite>::Setting>;

/// How one script or program is played.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    /// How long to wait for any one thing.
    pub timeout: Duration,
    /// When a suite whose scripts are long may give up on the rest.
    pub deadline: Instant,
    pub seed: u64,
    /// Only the summary of a failure is wanted.
    pub is_brief: bool,
}

impl Attempt {
    /// One that starts now. The whole of it may take twelve times the timeout.
    pub fn new(timeout: Duration) -> Self {
        Attempt { timeout, deadline: Instant::now() + 12 * timeout, seed: 0, is_brief: false }
    }
}

/// What a case does.
pub enum Kind<S: Suite> {
    Vector(Vector),
    Generated(Generator<HistoryOf<S>>),
    /// Clients that race. It may end otherwise each time, so a soak repeats it.
    Race(Box<dyn Fn(&mut S, Attempt) -> Outcome>),
    Program(Box<dyn Fn(&mut S, Attempt) -> Outcome>),
}

/// The histories of one case.
pub struct Generator<H> {
    /// Gives the history for a seed and a round, unless it has no form for a target that is live.
    pub draw: Box<dyn Fn(u64, usize, bool) -> Option<H>>,
    /// How many a default run draws.
    pub rounds: usize,
    /// So many run however slow the target is.
    pub fewest_rounds: usize,
    /// How many of its operations cost the target about as much as a round trip.
    pub operations_a_trip: u64,
}

/// The cases of a run in order, selected or not.
pub struct Plan<S: Suite>(pub Vec<(Case, Kind<S>)>);

impl<S: Suite> Plan<S> {
    /// The user's vectors, or else the built-in suite.
    pub fn new(options: &Options) -> Result<Self> {
        let vectors = load_vectors::<S>(&options.vectors)?;
        let vectors = vectors.into_iter().map(|vector| (Case::of(&vector), Kind::Vector(vector)));
        let programmed = S::programmed().into_iter().filter(|_| options.vectors.is_empty());
        Ok(Plan(vectors.chain(programmed).collect()))
    }

    pub fn catalogue(&self) -> Vec<Case> {
        self.0.iter().map(|(case, _)| case.clone()).collect()
    }
}

/// The vectors in these files, or the built-in ones if there are no files. Every step of a user's is
/// read, so that a mistake shows before anything runs.
pub fn load_vectors<S: Suite>(paths: &[PathBuf]) -> Result<Vec<Vector>> {
    if paths.is_empty() {
        return vectors_in(&Source::embedded(S::FOLDER), S::FORMAT);
    }
    let sources = paths.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>()?;
    let vectors = vectors_in(&sources, S::FORMAT)?;
    vectors.iter().try_for_each(|vector| S::read(vector).map(drop))?;
    Ok(vectors)
}
