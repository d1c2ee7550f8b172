use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lockstep_wire::{Address, Framing};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::{Store, connection};

/// Room for every worker of an application to connect at once. The kernel may lower it.
const BACKLOG: u32 = 4096;
/// Accepting fails at once, and again and again, while the process has no file descriptor to spare.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A bound TCP or unix socket. A unix socket's file is removed when this is dropped.
#[derive(Debug)]
pub struct Listener {
    socket: Socket,
    address: Address,
    framing: Framing,
}

#[derive(Debug)]
enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    /// Binds `address`. Port 0 picks a free port. A unix socket that nothing listens on is replaced.
    pub async fn bind(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp(host_and_port) => {
                let resolved = tokio::net::lookup_host(host_and_port)
                    .await?
                    .next()
                    .ok_or(ErrorKind::AddrNotAvailable)?;
                let socket =
                    if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_reuseaddr(true)?;
                socket.bind(resolved)?;
                let listener = socket.listen(BACKLOG)?;
                Ok(Listener {
                    address: listener.local_addr()?.into(),
                    socket: Socket::Tcp(listener),
                    framing: Framing::V1,
                })
            }
            Address::Unix(path) => {
                if is_stale_socket(path).await {
                    std::fs::remove_file(path)?;
                }
                Ok(Listener {
                    socket: Socket::Unix(UnixListener::bind(path)?, path.clone()),
                    address: address.clone(),
                    framing: Framing::V1,
                })
            }
        }
    }

    /// Serves its clients in this framing.
    pub fn with_framing(mut self, framing: Framing) -> Self {
        self.framing = framing;
        self
    }

    /// Where clients can connect.
    pub fn address(&self) -> &Address {
        &self.address
    }

    async fn accept(
        &self,
        store: &Arc<impl Store>,
        connections: &mut JoinSet<io::Result<()>>,
    ) -> io::Result<()> {
        let (store, framing) = (Arc::clone(store), self.framing);
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    connection::serve(stream, &peer.to_string(), &*store, framing).await
                })
            }
            Socket::Unix(listener, _) => {
                let (stream, _) = listener.accept().await?;
                connections
                    .spawn(async move { connection::serve(stream, "unix", &*store, framing).await })
            }
        };
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Socket::Unix(_, path) = &self.socket {
            // If the file stays, the next bind replaces it.
            let _ = std::fs::remove_file(path);
        }
    }
}

async fn is_stale_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path)
            .await
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// Serves `store` until `shutdown` completes, then closes the listener and every connection.
pub async fn serve(listener: Listener, store: impl Store, shutdown: impl Future) {
    let store = Arc::new(store);
    let mut connections = JoinSet::new();
    let accept_forever = async {
        loop {
            if let Err(error) = listener.accept(&store, &mut connections).await {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
            // A connection's own I/O error only means that its client has gone.
            while connections.try_join_next().is_some() {}
        }
    };
    tokio::select! {
        () = accept_forever => {}
        _ = shutdown => {}
    }
    connections.shutdown().await;
}
