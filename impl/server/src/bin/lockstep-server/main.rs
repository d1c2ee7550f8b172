//! The `lockstep-server` binary.

mod machine;
mod monitor;
mod options;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use lockstep_server::{Listener, Server, Store, is_signal_ignored};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

use crate::options::{LogFormat, Options};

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
    let _log = start_log(options.log_format);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(options.threads()).enable_all().build()?.block_on(async {
        if options.health_check {
            return monitor::check_health(&options.listen, options.framing).await;
        }
        match &options.fdb {
            Some(cluster_file) => run_on_cluster(&options, cluster_file).await,
            None => {
                run(&options, machine::memory_store(options.max_memory, &options.settings())?).await
            }
        }
    })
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

#[cfg(feature = "fdb")]
async fn run_on_cluster(options: &Options, cluster_file: &Path) -> Result<()> {
    let context = || format!("cannot use the FoundationDB cluster of {}", cluster_file.display());
    let network = lockstep_chunks::fdb::Network::start_eager()?;
    let cluster = network.connect(cluster_file).with_context(context)?;
    let (prefix, timeout) = (&options.fdb_prefix, options.fdb_timeout);
    let store = lockstep_server::ChunkedStore::open(cluster, prefix, timeout).await;
    let store = store.map_err(anyhow::Error::from_boxed).with_context(context)?;
    tokio::spawn(store.clone().sweep_daily());
    run(options, store).await
}

#[cfg(not(feature = "fdb"))]
async fn run_on_cluster(_: &Options, _: &Path) -> Result<()> {
    anyhow::bail!(
        "this build has no FoundationDB support: install libclang and FoundationDB's client library \
         (libfdb_c 7.3), then run `cargo install --path impl/server --features fdb`"
    )
}

/// Ends when the signal comes. One that was ignored at the start stays so, and never does.
fn arrival(kind: SignalKind) -> Result<impl Future<Output = ()>> {
    let caught = (!is_signal_ignored(kind.as_raw_value())).then(|| signal(kind)).transpose()?;
    Ok(async move {
        match caught {
            Some(mut signal) => _ = signal.recv().await,
            None => std::future::pending().await,
        }
    })
}

async fn run(options: &Options, store: impl Store) -> Result<()> {
    let (terminate, interrupt) =
        (arrival(SignalKind::terminate())?, arrival(SignalKind::interrupt())?);
    let shutdown = async move {
        tokio::select! {
            () = terminate => {}
            () = interrupt => {}
        }
        tracing::info!("stopping");
    };
    let mut settings = options.settings();
    settings.max_connections = settings.max_connections.min(machine::possible_connections());
    let max_memory = store.usage().map(|usage| usage.limit);
    let server = Server::new(store, settings);
    let listener = Listener::bind_with_mode(&options.listen, options.socket_mode)
        .await
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.address().clone();
    let mut metrics = None;
    if let Some(wanted) = options.metrics {
        let http = TcpListener::bind(wanted).await;
        let http = http.with_context(|| format!("cannot serve metrics on {wanted}"))?;
        metrics = Some(tracing::field::display(http.local_addr()?));
        tokio::spawn(monitor::serve_http(http, server.clone(), address.clone(), settings.framing));
    }
    let max_connections = settings.max_connections;
    tracing::info!(max_memory, max_connections, metrics, %address, "listening");
    if listener.is_beyond_loopback() {
        tracing::warn!(
            "listening beyond loopback: whoever can connect can read and change all data"
        );
    }
    // On a worker, so that a new connection needs no other thread to be woken.
    Ok(tokio::spawn(server.serve(listener, shutdown)).await?)
}
