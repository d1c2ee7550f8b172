use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use lockstep_wire::{Address, Framing};
use tokio::sync::oneshot;

use crate::{Listener, MemoryStore, Server, Settings, Statistics, Store};

/// A server on a thread of its own, for tests. It stops at once when this is dropped.
pub struct BackgroundServer {
    address: Address,
    statistics: Box<dyn Fn() -> Statistics + Send + Sync>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl BackgroundServer {
    /// Starts an empty memory store on a free loopback port.
    pub fn start() -> io::Result<Self> {
        Self::start_framed(Framing::default())
    }

    /// The same, in this framing.
    pub fn start_framed(framing: Framing) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into();
        Self::start_with_settings(address, MemoryStore::default(), Settings::new(framing))
    }

    /// Starts `store` on `address`.
    pub fn start_with(address: Address, store: impl Store) -> io::Result<Self> {
        Self::start_with_settings(address, store, Settings::default())
    }

    /// The same, with these limits.
    pub fn start_with_settings(
        address: Address,
        store: impl Store,
        settings: Settings,
    ) -> io::Result<Self> {
        let server = Server::new(store, Settings { shutdown_timeout: Duration::ZERO, ..settings });
        let watched = server.clone();
        let ((stop, stopped), (report, reported)) = (oneshot::channel(), mpsc::channel());
        let thread =
            std::thread::Builder::new().name("lockstep-server".to_owned()).spawn(move || {
                let run = async {
                    let listener = Listener::bind(&address).await?;
                    let _ = report.send(Ok(listener.address().clone()));
                    server.serve(listener, stopped).await;
                    Ok(())
                };
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                if let Err(error) = runtime.and_then(|runtime| runtime.block_on(run)) {
                    let _ = report.send(Err(error));
                }
            })?;
        Ok(BackgroundServer {
            address: reported.recv().map_err(io::Error::other)??,
            statistics: Box::new(move || watched.statistics()),
            running: Some((stop, thread)),
        })
    }

    /// Where clients can connect.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What it has done, and holds.
    pub fn statistics(&self) -> Statistics {
        (self.statistics)()
    }
}

impl fmt::Debug for BackgroundServer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "BackgroundServer({})", self.address)
    }
}

impl Drop for BackgroundServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has already been printed.
            let _ = thread.join();
        }
    }
}
