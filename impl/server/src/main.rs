//! The `lockstep-server` binary.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Parser;
use lockstep_server::{Listener, MemoryStore, Store, serve};
use lockstep_wire::{Address, Framing};
use tokio::signal::unix::{SignalKind, signal};

/// A drop-in server for localzet Storage and Workerman GlobalData.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// HOST:PORT or unix:PATH. The protocol has no authentication: whoever can connect has all the data.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8008")]
    listen: Address,
    /// 1.x for the clients of localzet Storage 1.x and GlobalData, 2.x for those of localzet Storage 2.x.
    #[arg(long, value_name = "1.x|2.x", default_value_t)]
    framing: Framing,
    /// Keep values in this FoundationDB cluster, which any number of servers can share, instead of in memory.
    #[arg(long, value_name = "CLUSTER_FILE")]
    fdb: Option<PathBuf>,
    /// What all keys in the cluster start with. Servers with the same prefix hold the same data.
    #[arg(long, value_name = "TEXT", default_value = "lockstep", requires = "fdb")]
    fdb_prefix: String,
    /// How long a command waits for the cluster before its connection is closed.
    #[arg(long, value_name = "SECONDS", default_value_t = 10, requires = "fdb")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    fdb_timeout: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match &options.fdb {
        None => run(&options, MemoryStore::default()).await,
        Some(cluster_file) => run_on_cluster(&options, cluster_file).await,
    }
}

#[cfg(feature = "fdb")]
async fn run_on_cluster(options: &Options, cluster_file: &Path) -> anyhow::Result<()> {
    use std::time::Duration;

    let context = || format!("cannot use the FoundationDB cluster of {}", cluster_file.display());
    let network = lockstep_chunks::fdb::Network::start()?;
    let cluster = network.connect(cluster_file).with_context(context)?;
    let timeout = Duration::from_secs(options.fdb_timeout);
    let store = lockstep_server::ChunkedStore::open(cluster, &options.fdb_prefix, timeout).await;
    let store = store.map_err(anyhow::Error::from_boxed).with_context(context)?;
    tokio::spawn(store.clone().sweep_daily());
    run(options, store).await
}

#[cfg(not(feature = "fdb"))]
async fn run_on_cluster(_: &Options, _: &Path) -> anyhow::Result<()> {
    anyhow::bail!(
        "this build has no FoundationDB support: install libclang and FoundationDB's client library \
         (libfdb_c 7.3), then run `cargo install --path impl/server --features fdb`"
    )
}

async fn run(options: &Options, store: impl Store) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let listener = Listener::bind(&options.listen)
        .await
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    tracing::info!(address = %listener.address(), "listening");
    serve(listener.with_framing(options.framing), store, shutdown).await;
    Ok(())
}
