//! The `lockstep-server` binary.

mod machine;
mod monitor;
mod options;
mod serve;
mod signals;

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Error, Result};
use clap::{CommandFactory, Parser};
use lockstep_server::{Probe, read_snapshot, show_key};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::options::{LogFormat, Options};
use crate::signals::Signals;

/// It hands out a connection's buffers as fast as a pool would, and reuses freed memory for any size.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(shell) = options.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Options::command(), "lockstep-server", &mut script);
        return Ok(std::io::stdout().write_all(&script)?);
    }
    if let Some(path) = options.snapshot.as_ref().filter(|_| options.list) {
        return list(path).with_context(|| format!("cannot list the snapshot {}", path.display()));
    }
    let _log = start_log(options.log_format);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(options.threads()).enable_all().build()?.block_on(async {
        if options.health_check || options.ready_check {
            let (probe, state) = if options.ready_check {
                (Probe::Ready, "ready")
            } else {
                (Probe::Alive, "healthy")
            };
            let outcome = probe.ask(&options.listen, options.framing).await;
            return outcome
                .with_context(|| format!("the server at {} is not {state}", options.listen));
        }
        let signals = Signals::catch()?;
        match &options.fdb {
            Some(cluster_file) => run_on_cluster(&options, cluster_file, signals).await,
            None => run_in_memory(&options, signals).await,
        }
    })
}

fn list(path: &Path) -> Result<()> {
    let (mut out, mut written) = (BufWriter::new(std::io::stdout().lock()), Ok(()));
    let print = |key: &[u8], value: &[u8]| {
        if written.is_ok() {
            written = writeln!(out, "{}\t{}", value.len(), show_key(key));
        }
        Ok(())
    };
    read_snapshot(&File::open(path)?, print).map_err(Error::from_boxed)?;
    match written.and_then(|()| out.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Lines are dropped while nothing reads the log, where waiting would stop the server.
fn start_log(format: LogFormat) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(1024).finish(std::io::stderr());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    guard
}

async fn run_in_memory(options: &Options, signals: Signals) -> Result<()> {
    let store = machine::memory_store(options.max_memory, &options.settings())?;
    let Some(path) = &options.snapshot else {
        return serve::run(options, store, signals, async {}).await;
    };
    let store = store.with_snapshot(path).map_err(Error::from_boxed);
    let store = store.with_context(|| format!("cannot use the snapshot {}", path.display()))?;
    let (saved, interval) = (store.clone(), options.snapshot_interval);
    let save_forever = async move {
        loop {
            tokio::time::sleep(interval).await;
            if let Err(cause) = saved.save().await {
                tracing::error!(%cause, "a save failed");
            }
        }
    };
    serve::run(options, store, signals, save_forever).await
}

#[cfg(feature = "fdb")]
async fn run_on_cluster(options: &Options, cluster_file: &Path, signals: Signals) -> Result<()> {
    let context = || format!("cannot use the FoundationDB cluster of {}", cluster_file.display());
    let network = lockstep_chunks::fdb::Network::start_eager()?;
    let cluster = network.connect(cluster_file).with_context(context)?;
    let (prefix, timeout) = (&options.fdb_prefix, options.fdb_timeout);
    let store = lockstep_server::ChunkedStore::open(cluster, prefix, timeout).await;
    let store = store.map_err(Error::from_boxed).with_context(context)?;
    serve::run(options, store.clone(), signals, store.sweep_daily()).await
}

#[cfg(not(feature = "fdb"))]
async fn run_on_cluster(_: &Options, _: &Path, _: Signals) -> Result<()> {
    anyhow::bail!(
        "this build has no FoundationDB support: install libclang and FoundationDB's client library \
         (libfdb_c 7.3), then run `cargo install --path impl/server --features fdb`"
    )
}
