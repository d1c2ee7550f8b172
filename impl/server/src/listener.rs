use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use lockstep_wire::Address;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixSocket, UnixStream};

/// Room for every worker of an application to connect at once. The kernel may lower it.
const BACKLOG: u32 = 4096;
const OWNER_ONLY: u32 = 0o600;

/// A bound TCP or unix socket. A unix socket's file is removed when this is dropped.
#[derive(Debug)]
pub struct Listener {
    socket: Socket,
    address: Address,
}

#[derive(Debug)]
enum Socket {
    Tcp(TcpListener),
    /// With its file, and that file's inode.
    Unix(UnixListener, PathBuf, u64),
}

/// A connection, and its peer.
#[derive(Debug)]
#[allow(missing_docs, reason = "described above")]
pub enum Accepted {
    Tcp(TcpStream, SocketAddr),
    Unix(UnixStream, String),
}

impl Listener {
    /// Binds `address`. Port 0 picks a free port. A unix socket that nothing listens on is replaced,
    /// and only this user may connect to it.
    pub async fn bind(address: &Address) -> io::Result<Self> {
        Self::bind_with_mode(address, OWNER_ONLY).await
    }

    /// Like [`Listener::bind`], with these permission bits for a unix socket.
    pub async fn bind_with_mode(address: &Address, mode: u32) -> io::Result<Self> {
        match address {
            Address::Tcp(host_and_port) => {
                let resolved = tokio::net::lookup_host(host_and_port)
                    .await?
                    .next()
                    .ok_or(ErrorKind::AddrNotAvailable)?;
                let socket =
                    if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_reuseaddr(true)?;
                // Connections inherit these. Keep-alive finds idle peers whose machine has gone.
                socket.set_nodelay(true)?;
                socket.set_keepalive(true)?;
                socket.bind(resolved)?;
                let listener = socket.listen(BACKLOG)?;
                Ok(Listener {
                    address: listener.local_addr()?.into(),
                    socket: Socket::Tcp(listener),
                })
            }
            Address::Unix(path) => {
                if is_stale_socket(path).await {
                    std::fs::remove_file(path)?;
                }
                let socket = UnixSocket::new_stream()?;
                socket.bind(path)?;
                // Nobody can connect before `listen`, so the mode is never too wide.
                std::fs::set_permissions(path, Permissions::from_mode(mode))?;
                let inode = path.metadata()?.ino();
                Ok(Listener {
                    socket: Socket::Unix(socket.listen(BACKLOG)?, path.clone(), inode),
                    address: address.clone(),
                })
            }
        }
    }

    /// Where clients can connect.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Whether other machines may be able to connect.
    pub fn is_beyond_loopback(&self) -> bool {
        matches!(&self.socket, Socket::Tcp(listener)
            if listener.local_addr().is_ok_and(|address| !address.ip().is_loopback()))
    }

    /// Waits for the next client.
    pub async fn accept(&self) -> io::Result<Accepted> {
        match &self.socket {
            Socket::Tcp(listener) => {
                listener.accept().await.map(|(stream, peer)| Accepted::Tcp(stream, peer))
            }
            Socket::Unix(listener, ..) => {
                let (stream, _) = listener.accept().await?;
                let process = stream.peer_cred()?.pid().unwrap_or(0);
                Ok(Accepted::Unix(stream, format!("pid:{process}")))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Another server may have been started on the same path, after this one's file was removed.
        if let Socket::Unix(_, path, inode) = &self.socket
            && path.metadata().is_ok_and(|file| file.ino() == *inode)
        {
            // If the file stays, the next bind replaces it.
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Reads permission bits, as `chmod` takes them.
pub fn parse_socket_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text.trim(), 8).ok().filter(|mode| *mode <= 0o777);
    mode.ok_or("write three octal digits, such as 660")
}

async fn is_stale_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path)
            .await
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}
