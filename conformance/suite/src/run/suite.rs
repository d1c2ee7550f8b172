//! What a suite supplies to the runner.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_model::frame::Framing;

use super::case::{Case, Outcome};
use super::causes::Avoided;
use super::failure::Situations;
use super::scoring::Run;
use super::shrink::{History, Shrinker, Stop};
use crate::options::Options;
use crate::vector::{LineReader, Source, Vector, require_distinct, vectors_in};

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
    fn script(history: &HistoryOf<Self>, framing: Framing) -> Self::Script;
    /// Names each situation that each step is in, as far as the model can tell.
    fn situations(script: &Self::Script, visit: Visit<'_>);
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

    /// Keeps `moves` out of `situation`, if there is a better way than to leave some out.
    fn evade(_moves: &mut [Self::Move], _situation: &str) {}

    /// The mistake that is commonly behind failures in `situation`.
    fn mistake(_situation: &str) -> Option<&'static str> {
        None
    }

    fn framing(&self) -> Framing {
        Framing::V1
    }

    /// How many scripts are worth offering to [`Suite::pass_together`] at once.
    fn lanes(&self) -> usize {
        1
    }

    /// Plays scripts side by side, and gives the operations of each that passed. Any other is played
    /// again alone, where nothing else can be the cause of its failure.
    fn pass_together(&mut self, _: &[Option<Self::Script>], _: Attempt) -> Vec<Option<u64>> {
        Vec::new()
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

/// Takes the line of a step, and a situation that it is in.
pub type Visit<'v> = &'v mut dyn FnMut(usize, &str);

/// The situations of the steps up to line `last`, or of all if that is 0.
pub(super) fn situations_up_to<S: Suite>(script: &S::Script, last: usize) -> Situations {
    let mut situations = Situations::new();
    S::situations(script, &mut |line, name| match situations.get_mut(name) {
        _ if last > 0 && line > last => {}
        Some(latest) => *latest = line.max(*latest),
        None => _ = situations.insert(name.to_owned(), line),
    });
    situations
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

pub type Program<S> = Box<dyn Fn(&mut S, Attempt) -> Outcome>;
type Racing<S> = Box<dyn Fn(&mut S, Attempt, &Avoided) -> Outcome>;
type Draw<H> = Box<dyn Fn(u64, usize, bool) -> Option<H>>;

/// What a case does.
pub enum Kind<S: Suite> {
    Vector(Vector),
    Generated(Generator<HistoryOf<S>>),
    Race(Race<S>),
    Program(Program<S>),
}

impl<S: Suite> Kind<S> {
    /// Whether playing it again may find more, so that a soak does.
    pub(super) fn is_search(&self) -> bool {
        matches!(self, Kind::Generated(_) | Kind::Race(_))
    }

    pub(super) fn rounds(&self) -> usize {
        if let Kind::Generated(generator) = self { generator.rounds } else { 1 }
    }
}

/// Clients that race, and keep out of the avoided situations as far as they can.
pub struct Race<S> {
    /// Those that they may then still get into.
    pub situations: Box<dyn Fn(&Avoided) -> Situations>,
    pub play: Racing<S>,
}

/// The histories of one case.
pub struct Generator<H> {
    /// Gives the history for a seed and a round, unless it has no form for a target that is live.
    pub draw: Draw<H>,
    /// How many a default run draws.
    pub rounds: usize,
}

/// The cases of a run in order, selected or not.
pub struct Plan<S: Suite>(pub Vec<(Case, Kind<S>)>);

impl<S: Suite> Plan<S> {
    /// The vectors of the user's folders, and those of their files or else the built-in suite.
    pub fn new(options: &Options) -> Result<Self> {
        let vectors = load_vectors::<S>(&options.vectors)?;
        let vectors = vectors.into_iter().map(|vector| (Case::of(&vector), Kind::Vector(vector)));
        let is_whole = options.vectors.iter().all(|path| path.is_dir());
        let programmed = S::programmed().into_iter().filter(|_| is_whole);
        Ok(Plan(vectors.chain(programmed).collect()))
    }

    pub fn catalogue(&self) -> Vec<Case> {
        self.0.iter().map(|(case, _)| case.clone()).collect()
    }
}

/// The vectors in these files, or the built-in ones if there are no files, and those in these folders.
/// Every step of a user's is read, so that a mistake shows before anything runs.
pub fn load_vectors<S: Suite>(paths: &[PathBuf]) -> Result<Vec<Vector>> {
    let mut vectors = Vec::new();
    for source in Source::embedded(S::FOLDER).iter().filter(|_| paths.iter().all(|it| it.is_dir()))
    {
        vectors.extend(vectors_in(source, S::FORMAT)?);
    }
    for path in paths {
        for file in vector_files(path)? {
            // A folder may hold the saved failures of all three suites.
            if path.is_dir() && LineReader::open(&file)?.is_other_vector_format(S::FORMAT)? {
                continue;
            }
            let mut own = vectors_in(&Source::read(&file)?, S::FORMAT)?;
            own.iter().try_for_each(|vector| S::read(vector).map(drop))?;
            if let ([only], true, Some(stem)) = (&mut own[..], path.is_dir(), file.file_stem()) {
                only.name = format!("saved/{}", stem.display()).replace(char::is_whitespace, "-");
            }
            vectors.append(&mut own);
        }
    }
    require_distinct(&vectors).map(|()| vectors)
}

/// The `.vec` files of a folder, or else `path` itself.
pub fn vector_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.with_context(|| format!("cannot read {}", path.display()))?;
    files.retain(|file| file.extension().is_some_and(|it| it == "vec"));
    files.sort();
    Ok(files)
}
