//! A server that is already running, or one that Lockstep launches.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use lockstep_model::frame::Framing;
use lockstep_php::Address;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::guard::Guard;
use super::link::Endpoint;
use super::probe::Launched;
use super::process::Process;

/// The most that macOS grants. Its hard limit reads as none.
const MACOS_OPEN_FILES: u64 = 10_240;

/// A server as its user names it.
#[derive(Clone)]
pub struct ServerSpec {
    pub name: String,
    /// The files that the name mentions.
    pub paths: Vec<PathBuf>,
    start: Start,
}

#[derive(Clone)]
enum Start {
    Running(Address),
    Launch(Arc<dyn Fn(Framing) -> Result<Box<dyn Launched>> + Send + Sync>),
}

impl ServerSpec {
    /// One that `launch` starts, and starts again after a crash.
    pub fn launched<L: Launched + 'static>(
        name: &str,
        paths: Vec<PathBuf>,
        launch: impl Fn(Framing) -> Result<L> + Send + Sync + 'static,
    ) -> Self {
        let start = Start::Launch(Arc::new(move |framing| Ok(Box::new(launch(framing)?))));
        ServerSpec { name: name.to_owned(), paths, start }
    }

    /// The address of one that is already running.
    pub fn running(&self) -> Option<&Address> {
        if let Start::Running(address) = &self.start { Some(address) } else { None }
    }
}

impl FromStr for ServerSpec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        let (kind, rest) = (kind.to_owned(), rest.to_owned());
        // A host may well be called `localzet`, so an address wins.
        Ok(match (&*kind, text.parse::<Address>()) {
            ("cmd", _) if rest.parse::<u16>().is_err() => {
                let paths = files_among(shlex::Shlex::new(&rest));
                ServerSpec::launched(text, paths, move |_| Process::shell(&rest))
            }
            (_, Ok(address)) => {
                let name = address.to_string();
                ServerSpec { name, paths: Vec::new(), start: Start::Running(address) }
            }
            ("localzet" | "globaldata", _) => {
                let paths = vec![PathBuf::from(&rest)];
                ServerSpec::launched(text, paths, move |_| Process::php(&kind, rest.as_ref()))
            }
            _ => bail!("{text:?} is not a target"),
        })
    }
}

/// The words of a command that name files.
pub fn files_among(words: impl IntoIterator<Item: Into<PathBuf>>) -> Vec<PathBuf> {
    words.into_iter().map(Into::into).filter(|word| word.exists()).collect()
}

/// A server to judge.
pub struct Server {
    pub spec: ServerSpec,
    /// A restart changes it.
    address: Address,
    pub(crate) framing: Framing,
    pub launched: Option<Box<dyn Launched>>,
    /// A running server has one, unless it is disposable.
    pub guard: Option<Guard>,
}

impl Server {
    /// Launches the server if `spec` asks for that, and waits until it listens.
    pub fn start(spec: &ServerSpec, framing: Framing, is_disposable: bool) -> Result<Self> {
        // Before the launch, so that a verdict does not depend on the shell's soft limit.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: maximum.or(Some(MACOS_OPEN_FILES)), maximum },
        );
        let (address, launched) = match &spec.start {
            Start::Running(address) => (address.clone(), None),
            Start::Launch(launch) => {
                let server =
                    launch(framing).with_context(|| format!("cannot start {}", spec.name))?;
                (server.address().clone(), Some(server))
            }
        };
        let guard = (launched.is_none() && !is_disposable).then(Guard::default);
        Ok(Server { spec: spec.clone(), address, framing, launched, guard })
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        Endpoint { address: &self.address, framing: self.framing, guard: self.guard.as_ref() }
    }

    /// Stops a launched server and starts it again. A running one is left as it is.
    pub fn restart(&mut self) -> Result<()> {
        if self.spec.running().is_none() {
            self.launched = None;
            *self = Server::start(&self.spec, self.framing, true)?;
        }
        Ok(())
    }

    /// What a launched server has printed since the last call.
    pub fn take_log(&mut self) -> Vec<String> {
        self.launched.as_mut().map(|launched| launched.take_log()).unwrap_or_default()
    }
}
