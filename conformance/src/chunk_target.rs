//! From the command line to a library and a database.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use lockstep_cluster::containers::{Cluster, ClusterSpec};
use lockstep_suite::chunks::Adapter;
use lockstep_suite::console::shell_line;
use lockstep_suite::run::Subject;
use lockstep_suite::target::files_among;
use lockstep_suite::{Library, Options, Report, Target};

use crate::layer::Layer;

const NO_SUPPORT: &str = "this build has no FoundationDB support: install libclang and FoundationDB's client library \
     (libfdb_c 7.3), then run `cargo install --path conformance --features fdb`";

/// What `lockstep chunks` judges.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ChunkTarget {
    /// A FoundationDB cluster file, or image:[IMAGE][,processes=3] for a cluster in containers. An adapter gets the file in FDB_CLUSTER_FILE
    #[arg(long, value_name = "CLUSTER")]
    pub fdb: Option<Database>,
    /// The command that starts an adapter for the library [default: Lockstep's own layer]
    #[arg(last = true, value_name = "ADAPTER")]
    pub adapter: Vec<String>,
}

/// A FoundationDB cluster, as the command line names it.
#[derive(Debug, Clone)]
pub enum Database {
    /// A running one, by its cluster file.
    Running(PathBuf),
    /// One that Lockstep starts.
    Containers(ClusterSpec),
}

impl FromStr for Database {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.strip_prefix("image:")
            .map_or(Ok(Self::Running(text.into())), |spec| spec.parse().map(Self::Containers))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running(file) => file.display().fmt(out),
            Self::Containers(spec) => write!(out, "image:{spec}"),
        }
    }
}

impl ChunkTarget {
    /// The files that it names.
    pub fn paths(&self) -> Vec<PathBuf> {
        files_among(self.fdb.iter().map(Database::to_string).chain(self.adapter.clone()))
    }

    /// Starts its cluster if that is in containers, and runs the suite.
    pub fn check(&self, client: &FdbClient, options: &Options) -> Result<Report> {
        let (words, has_adapter) = (self.adapter.clone(), !self.adapter.is_empty());
        ensure!(cfg!(feature = "fdb") || has_adapter || self.fdb.is_none(), NO_SUPPORT);
        let (containers, file) = match &self.fdb {
            None => (None, None),
            Some(Database::Running(file)) => (None, Some(file.clone())),
            Some(Database::Containers(spec)) => {
                let cluster = Cluster::start(spec, 0)?;
                let file = cluster.file().to_owned();
                (Some(cluster), Some(file))
            }
        };
        let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let disposable =
            options.disposable || containers.is_some() || file.is_none() && !has_adapter;
        let variables =
            Vec::from_iter(file.iter().map(|it| ("FDB_CLUSTER_FILE".into(), it.into())));
        let layer = file.map(|file| client.layer(&file)).transpose()?.flatten();
        let (library, peer, name): (Arc<dyn Library>, _, _) = match layer {
            peer if has_adapter => {
                (Arc::new(Adapter { words, variables }), peer, shell_line(&self.adapter))
            }
            Some(layer) => (layer, None, "Lockstep's layer".to_owned()),
            None => {
                (Arc::new(Layer::in_memory(seed)), None, "Lockstep's layer in memory".to_owned())
            }
        };
        let name = self.fdb.iter().fold(name, |name, database| format!("{name} on {database}"));
        let mut command = vec!["chunks".to_owned()];
        command.extend(self.fdb.iter().flat_map(|it| ["--fdb".to_owned(), it.to_string()]));
        command
            .extend(has_adapter.then(|| "--".to_owned()).into_iter().chain(self.adapter.clone()));
        let target = Target::Chunks(Subject { suite: "chunks", name, command }, library, peer);
        target.check_blocking(&Options { seed: Some(seed), disposable, ..options.clone() })
    }
}

/// FoundationDB's client, started at its first use. A process can have only one.
#[derive(Default)]
pub struct FdbClient {
    #[cfg(feature = "fdb")]
    network:
        std::cell::OnceCell<Result<lockstep_chunks::fdb::Network, lockstep_chunks::EngineError>>,
}

impl FdbClient {
    /// Lockstep's layer on that cluster, if this build has it.
    #[cfg(feature = "fdb")]
    fn layer(&self, cluster_file: &Path) -> Result<Option<Arc<dyn Library>>> {
        use anyhow::Context;

        let network = self.network.get_or_init(lockstep_chunks::fdb::Network::start);
        let cluster = network.as_ref().map_err(|error| *error)?.connect(cluster_file);
        let cluster = cluster.with_context(|| format!("cannot open {}", cluster_file.display()))?;
        Ok(Some(Arc::new(Layer(lockstep_chunks::Database::new(cluster)))))
    }

    #[cfg(not(feature = "fdb"))]
    fn layer(&self, _: &Path) -> Result<Option<Arc<dyn Library>>> {
        Ok(None)
    }
}
