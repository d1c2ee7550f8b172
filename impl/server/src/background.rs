use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc;
use std::thread::JoinHandle;

use lockstep_wire::{Address, Framing};
use tokio::sync::oneshot;

use crate::{Listener, MemoryStore, Store, serve};

/// A server on a thread of its own, for tests. It stops when this is dropped.
#[derive(Debug)]
pub struct BackgroundServer {
    address: Address,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl BackgroundServer {
    /// Starts an empty memory store on a free loopback port.
    pub fn start() -> io::Result<Self> {
        Self::start_framed(Framing::V1)
    }

    /// The same, in this framing.
    pub fn start_framed(framing: Framing) -> io::Result<Self> {
        Self::spawn(
            SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into(),
            MemoryStore::default(),
            framing,
        )
    }

    /// Starts `store` on `address`.
    pub fn start_with(address: Address, store: impl Store) -> io::Result<Self> {
        Self::spawn(address, store, Framing::V1)
    }

    fn spawn(address: Address, store: impl Store, framing: Framing) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, reported) = mpsc::channel();
        let thread =
            std::thread::Builder::new().name("lockstep-server".to_owned()).spawn(move || {
                let result = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .and_then(|runtime| {
                        runtime.block_on(async {
                            let listener = Listener::bind(&address).await?.with_framing(framing);
                            let _ = report.send(Ok(listener.address().clone()));
                            serve(listener, store, stopped).await;
                            Ok(())
                        })
                    });
                if let Err(error) = result {
                    let _ = report.send(Err(error));
                }
            })?;
        let address = reported.recv().map_err(io::Error::other)??;
        Ok(BackgroundServer { address, running: Some((stop, thread)) })
    }

    /// Where clients can connect.
    pub fn address(&self) -> &Address {
        &self.address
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
