//! From the command line to a library and a database.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};

use super::adapter::Adapter;
use super::check::{ChunkOptions, Subject, check};
use super::layer::Layer;
use super::library::Library;
use crate::containers::{Cluster, ClusterSpec};
use crate::report::Report;
use crate::suite::shell_line;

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
    /// Runs the suite. On a cluster, a process can do this only once.
    pub fn check(&self, options: &ChunkOptions) -> Result<Report> {
        self.check_with(&FdbClient::default(), options)
    }

    /// Runs the suite, with a client that other runs can share.
    pub fn check_with(&self, client: &FdbClient, options: &ChunkOptions) -> Result<Report> {
        let has_adapter = !self.adapter.is_empty();
        ensure!(cfg!(feature = "fdb") || has_adapter || self.fdb.is_none(), NO_SUPPORT);
        let mut options = options.clone();
        let seed = *options.suite.seed.insert(options.suite.seed_or_random());
        let (containers, cluster_file) = match &self.fdb {
            None => (None, None),
            Some(Database::Running(file)) => (None, Some(file.clone())),
            Some(Database::Containers(spec)) => {
                let cluster = Cluster::start(spec, 0)?;
                let file = cluster.file().to_owned();
                (Some(cluster), Some(file))
            }
        };
        options.disposable |= containers.is_some() || self.fdb.is_none() && !has_adapter;

        let on_cluster =
            cluster_file.as_deref().map(|file| client.layer(file)).transpose()?.flatten();
        let (in_memory, adapter) =
            (Layer::in_memory(seed), Adapter { words: self.adapter.clone(), cluster_file });
        let (library, peer, name): (&dyn Library, _, _) = match on_cluster.as_deref() {
            peer if has_adapter => (&adapter, peer, shell_line(&self.adapter)),
            Some(layer) => (layer, None, "Lockstep's layer".to_owned()),
            None => (&in_memory, None, "Lockstep's layer in memory".to_owned()),
        };
        let name = self.fdb.iter().fold(name, |name, database| format!("{name} on {database}"));
        let mut words: Vec<String> = self
            .fdb
            .iter()
            .flat_map(|database| ["--fdb".to_owned(), database.to_string()])
            .collect();
        words.extend(has_adapter.then(|| "--".to_owned()).into_iter().chain(self.adapter.clone()));
        check(&Subject { library, peer, name, words }, &options)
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
    fn layer(&self, cluster_file: &Path) -> Result<Option<Box<dyn Library>>> {
        use anyhow::Context;

        let network = self
            .network
            .get_or_init(lockstep_chunks::fdb::Network::start)
            .as_ref()
            .map_err(|error| *error)?;
        let cluster = network
            .connect(cluster_file)
            .with_context(|| format!("cannot open {}", cluster_file.display()))?;
        Ok(Some(Box::new(Layer(lockstep_chunks::Database::new(cluster)))))
    }

    #[cfg(not(feature = "fdb"))]
    fn layer(&self, _: &Path) -> Result<Option<Box<dyn Library>>> {
        Ok(None)
    }
}
