//! A server that repeats commits whose result was lost. `lockstep faults` must fail an image of it.

#[path = "../tests/durable/misreporting.rs"]
mod misreporting;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use lockstep_chunks::fdb::Network;
use lockstep_server::{ChunkedStore, Listener, serve};

#[derive(Parser)]
struct Options {
    #[arg(long)]
    listen: lockstep_php::Address,
    #[arg(long)]
    fdb: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (options, network) = (Options::parse(), Network::start()?);
    let engine = misreporting::Misreporting::new(network.connect(&options.fdb)?, |_, outcome| {
        outcome.map_err(|_| lockstep_chunks::EngineError::CONFLICT)
    });
    let store = ChunkedStore::open(engine, "retrying", Duration::from_secs(10))
        .await
        .map_err(anyhow::Error::from_boxed)?;
    serve(Listener::bind(&options.listen).await?, store, std::future::pending::<()>()).await;
    Ok(())
}
