//! What a Rust program names to have it judged.

use std::sync::Arc;

use anyhow::Result;

use crate::chunks::{self, Adapter, ChunkSuite, Library};
use crate::client::{self, ClientSuite};
use crate::console::shell_line;
use crate::options::Options;
use crate::run::{Case, Plan, Report, Subject, select};
use crate::server::{self, ServerSuite};
use crate::target::ServerSpec;

/// What is judged: a server, a client or a chunk library. It decides which suite runs.
#[derive(Clone)]
#[non_exhaustive]
pub enum Target {
    #[doc(hidden)]
    Server(ServerSpec),
    #[doc(hidden)]
    Client(Subject, Vec<String>),
    /// With another library on the same database, if there is one.
    #[doc(hidden)]
    Chunks(Subject, Arc<dyn Library>, Option<Arc<dyn Library>>),
}

impl Target {
    /// A server: `HOST:PORT`, `unix:PATH`, `cmd:COMMAND`, `localzet:AUTOLOADER` or
    /// `globaldata:AUTOLOADER`, as on the command line. One that is already running counts as live,
    /// and gets only ordinary requests, unless [`Options::disposable`] is set.
    pub fn server(target: impl ToString) -> Result<Self> {
        target.to_string().parse().map(Target::Server)
    }

    /// A client, behind the adapter that this program and its arguments start.
    pub fn client(adapter: impl IntoIterator<Item: ToString>) -> Self {
        let (subject, words) = behind_adapter("check-client", adapter);
        Target::Client(subject, words)
    }

    /// A chunk library, behind the adapter that this program and its arguments start.
    pub fn chunks(adapter: impl IntoIterator<Item: ToString>) -> Self {
        let (subject, words) = behind_adapter("chunks", adapter);
        Target::Chunks(subject, Arc::new(Adapter { words, variables: Vec::new() }), None)
    }

    /// A chunk library in this process, under a name for reports.
    pub fn library(name: &str, library: impl Library + 'static) -> Self {
        let subject = Subject { suite: "chunks", name: name.to_owned(), command: Vec::new() };
        Target::Chunks(subject, Arc::new(library), None)
    }

    /// The cases that `options` select, without running any.
    pub fn cases(&self, options: &Options) -> Result<Vec<Case>> {
        let catalogue = match self {
            Target::Server(_) => Plan::<ServerSuite>::new(options)?.catalogue(),
            Target::Client(..) => Plan::<ClientSuite>::new(options)?.catalogue(),
            Target::Chunks(..) => Plan::<ChunkSuite>::new(options)?.catalogue(),
        };
        select(&catalogue, options)
    }

    /// The text of `--list`.
    #[doc(hidden)]
    pub fn listing(&self, options: &Options) -> Result<String> {
        match self {
            Target::Server(_) => Plan::<ServerSuite>::new(options)?.listing(options),
            Target::Client(..) => Plan::<ClientSuite>::new(options)?.listing(options),
            Target::Chunks(..) => Plan::<ChunkSuite>::new(options)?.listing(options),
        }
    }

    /// Runs the suite on a thread of its own, so the target may be a task of the caller's runtime.
    /// An error means that the target could not be judged. If the future is dropped, the run goes
    /// on to its end and removes its keys.
    pub async fn check(&self, options: Options) -> Result<Report> {
        let (target, (sender, report)) = (self.clone(), tokio::sync::oneshot::channel());
        std::thread::spawn(move || drop(sender.send(target.check_blocking(&options))));
        report.await?
    }

    /// The same, on this thread. It must not be one of an async runtime.
    pub fn check_blocking(&self, options: &Options) -> Result<Report> {
        match self.clone() {
            Target::Server(spec) => server::check(&spec, options),
            Target::Client(subject, words) => client::check(subject, &words, options),
            Target::Chunks(subject, library, peer) => {
                chunks::check(subject, (library, peer), options)
            }
        }
    }
}

fn behind_adapter(
    suite: &'static str,
    words: impl IntoIterator<Item: ToString>,
) -> (Subject, Vec<String>) {
    let words = Vec::from_iter(words.into_iter().map(|word| word.to_string()));
    let command = [&[suite.to_owned(), "--".to_owned()], &words[..]].concat();
    (Subject { suite, name: shell_line(&words), command }, words)
}
