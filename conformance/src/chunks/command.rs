//! From the command line to a library and a database.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::adapter::Adapter;
use super::check::{ChunkOptions, Subject, check};
use super::layer::Layer;
use super::library::Library;
use crate::report::Report;
use crate::suite::shell_line;

/// What `lockstep chunks` judges.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ChunkTarget {
    /// Use this FoundationDB cluster. An adapter gets the file in FDB_CLUSTER_FILE
    #[arg(long, value_name = "CLUSTER_FILE")]
    pub fdb: Option<PathBuf>,
    /// The command that starts an adapter for the library [default: Lockstep's own layer]
    #[arg(last = true, value_name = "ADAPTER")]
    pub adapter: Vec<String>,
}

impl ChunkTarget {
    /// Runs the suite. A process can do this on a cluster only once.
    pub fn check(&self, options: &ChunkOptions) -> Result<Report> {
        let mut words: Vec<String> = self
            .fdb
            .iter()
            .flat_map(|file| ["--fdb".to_owned(), file.display().to_string()])
            .collect();
        let adapter = (!self.adapter.is_empty())
            .then(|| Adapter { words: self.adapter.clone(), cluster_file: self.fdb.clone() });
        words.extend(
            adapter.iter().flat_map(|adapter| [&["--".to_owned()], &adapter.words[..]].concat()),
        );
        let judge = |library: &dyn Library,
                     peer: Option<&dyn Library>,
                     name: String,
                     options: &ChunkOptions| {
            check(&Subject { library, peer, name, words: words.clone() }, options)
        };
        match (&adapter, &self.fdb) {
            (None, None) => {
                let mut options = ChunkOptions { disposable: true, ..options.clone() };
                let seed = *options.suite.seed.insert(options.suite.seed_or_random());
                judge(
                    &Layer::in_memory(seed),
                    None,
                    "Lockstep's layer in memory".to_owned(),
                    &options,
                )
            }
            (None, Some(file)) => with_layer(file, |layer| {
                judge(layer, None, "Lockstep's layer on FoundationDB".to_owned(), options)
            }),
            (Some(adapter), Some(file)) if cfg!(feature = "fdb") => with_layer(file, |layer| {
                judge(adapter, Some(layer), shell_line(&adapter.words), options)
            }),
            (Some(adapter), _) => judge(adapter, None, shell_line(&adapter.words), options),
        }
    }
}

#[cfg(feature = "fdb")]
fn with_layer(
    cluster_file: &Path,
    run: impl FnOnce(&dyn Library) -> Result<Report>,
) -> Result<Report> {
    use anyhow::Context;

    let network = lockstep_chunks::fdb::Network::start()?;
    let cluster = network
        .connect(cluster_file)
        .with_context(|| format!("cannot open {}", cluster_file.display()))?;
    run(&Layer(lockstep_chunks::Database::new(cluster)))
}

#[cfg(not(feature = "fdb"))]
fn with_layer(_: &Path, _: impl FnOnce(&dyn Library) -> Result<Report>) -> Result<Report> {
    anyhow::bail!(
        "this build has no FoundationDB support: install libclang and FoundationDB's client library \
         (libfdb_c 7.3), then run `cargo install --path conformance --features fdb`"
    )
}
