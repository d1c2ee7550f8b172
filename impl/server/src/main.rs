//! The `lockstep-server` binary.

use anyhow::Context;
use clap::Parser;
use lockstep_server::{Listener, MemoryStore, serve};
use lockstep_wire::Address;
use tokio::signal::unix::{SignalKind, signal};

/// A drop-in server for localzet Storage and Workerman GlobalData.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// HOST:PORT or unix:PATH. The protocol has no authentication: whoever can connect has all the data.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8008")]
    listen: Address,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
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
    serve(listener, MemoryStore::default(), shutdown).await;
    Ok(())
}
