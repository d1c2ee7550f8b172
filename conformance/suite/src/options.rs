//! How a suite is run.

use std::path::PathBuf;
use std::time::Duration;

use lockstep_model::frame::Framing;

use crate::vector::Level;

/// The options of every suite. Each is that of the command line's option of the same name.
#[derive(Debug, Clone)]
pub struct Options {
    /// Run only these cases: a name, a group, a requirement, or a pattern with `*`.
    pub filter: Vec<String>,
    /// Leave out these cases, named in the same way.
    pub skip: Vec<String>,
    /// Run only these levels. Empty means all.
    pub level: Vec<Level>,
    /// Run the cases in these files instead of the built-in suite, and those in these folders besides.
    pub vectors: Vec<PathBuf>,
    /// Decides the generated cases. Without one it is random.
    pub seed: Option<u64>,
    /// Stop at the first failure that is not a known one.
    pub fail_fast: bool,
    /// The list of cases that are expected to fail.
    pub known_failures: Option<PathBuf>,
    /// Write this run's failures to that list.
    pub update_known_failures: bool,
    /// The target may be crashed and any of its keys overwritten. A launched server always may.
    pub disposable: bool,
    /// How long to wait for one reply: by default 5 s for a server, 20 s for a client and 60 s
    /// for a chunk library.
    pub timeout: Option<Duration>,
    /// What a server or a client speaks. Without it, 1.x, unless a disposable server turns out to speak 2.x.
    pub framing: Option<Framing>,
    /// Soak: go on with the generated and concurrent cases for this long in all.
    pub duration: Option<Duration>,
    /// Give up on the generated histories after this long. The target could then not be judged.
    pub time_limit: Option<Duration>,
    /// How long to spend on making generated failures small.
    pub shrink_time: Duration,
    /// The folder in which to save them as vectors. By default they are not saved.
    pub save_to: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            filter: Vec::new(),
            skip: Vec::new(),
            level: Vec::new(),
            vectors: Vec::new(),
            seed: None,
            fail_fast: false,
            known_failures: None,
            update_known_failures: false,
            disposable: false,
            timeout: None,
            framing: None,
            duration: None,
            time_limit: None,
            shrink_time: Duration::from_secs(10),
            save_to: None,
        }
    }
}
