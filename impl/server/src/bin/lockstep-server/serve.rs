//! From an open store to the server's last reply.

use anyhow::{Context, Error, Result};
use futures_util::StreamExt;
use lockstep_server::{Listener, Server, Store, Successor, Takeover, conclude_takeover};
use tokio::net::TcpListener;

use crate::options::Options;
use crate::signals::{Arrivals, Signals, ignore};
use crate::{machine, monitor};

/// Bound before a takeover begins, so that an address in use leaves the old server untouched.
struct Sockets {
    clients: Listener,
    http: Option<TcpListener>,
}

/// Serves `store` until a signal stops it. `upkeep` runs meanwhile.
pub async fn run<S: Successor + Clone>(
    options: &Options,
    store: S,
    Signals { stop, mut advance }: Signals,
    upkeep: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    let sockets = Sockets::bind(options).await?;
    if let Some(old) = &options.take_over {
        let takeover =
            Takeover::open(store.clone(), old, options.framing, options.fetch_ahead.clone()).await;
        let takeover = takeover
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot take over {old}"))?;
        let (server, serving) = sockets.serve(options, takeover, stop)?;
        let (takeover, _) = (server.store(), tokio::spawn(upkeep));
        let direct = async {
            while advance.next().await.is_some() {
                if let Err(cause) = takeover.advance().await {
                    tracing::error!(%cause, signal = "SIGUSR2", "the phase stays as it is");
                }
            }
        };
        tokio::select! {
            served = serving => served?,
            _ = async { tokio::join!(direct, takeover.attend()) } => {}
        }
        takeover.stop().await.map_err(Error::from_boxed)?;
    } else {
        conclude_takeover(&store, options.framing).await.map_err(Error::from_boxed)?;
        let (_, serving) = sockets.serve(options, store.clone(), stop)?;
        tokio::spawn(upkeep);
        tokio::spawn(ignore("SIGUSR2", advance));
        serving.await?;
    }
    let saved = store.persist().await.map_err(Error::from_boxed);
    // Freeing millions of values one by one would only delay the next start.
    std::mem::forget(store);
    saved.inspect_err(|cause| tracing::error!(%cause, "stopping without a save"))
}

impl Sockets {
    async fn bind(options: &Options) -> Result<Self> {
        let clients = Listener::bind_with_mode(&options.listen, options.socket_mode).await;
        let clients = clients.with_context(|| format!("cannot listen on {}", options.listen))?;
        let Some(address) = options.metrics else { return Ok(Sockets { clients, http: None }) };
        let http = TcpListener::bind(address).await;
        let http = http.with_context(|| format!("cannot serve metrics on {address}"))?;
        Ok(Sockets { clients, http: Some(http) })
    }

    fn serve<S: Store>(
        self,
        options: &Options,
        store: S,
        mut stop: Arrivals,
    ) -> Result<(Server<S>, tokio::task::JoinHandle<()>)> {
        let mut settings = options.settings();
        settings.max_connections = settings.max_connections.min(machine::possible_connections());
        let (keys, max_memory) = store.usage().map(|usage| (usage.keys, usage.limit)).unzip();
        let server = Server::new(store, settings);
        let metrics = self.http.as_ref().map(TcpListener::local_addr).transpose()?;
        if let Some(http) = self.http {
            server.keep_histograms();
            tokio::spawn(monitor::serve_http(http, server.clone()));
        }
        let (metrics, address) = (metrics.map(tracing::field::display), self.clients.address());
        let max_connections = settings.max_connections;
        tracing::info!(keys, max_memory, max_connections, metrics, %address, "listening");
        if self.clients.is_beyond_loopback() {
            tracing::warn!(
                "listening beyond loopback: whoever can connect can read and change all data"
            );
        }
        let shutdown = async move {
            stop.next().await;
            tracing::info!("stopping");
        };
        // On a worker, so that a new connection needs no other thread to be woken.
        Ok((server.clone(), tokio::spawn(server.serve(self.clients, shutdown))))
    }
}
