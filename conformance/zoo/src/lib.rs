//! Servers with one deliberate fault each, to test the suite that should catch them.
//!
//! Each is the same correct server with one hook attached. They keep every key that they have
//! seen, and are for tests only.
//!
//! ```
//! let zoo = lockstep_zoo::Zoo::start(lockstep_zoo::find("key-ends-at-nul").unwrap())?;
//! std::net::TcpStream::connect(zoo.address())?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod connection;
mod faults;
mod store;

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use connection::Connection;
pub use faults::{CORRECT, FAULTS, Fault, Kind};
use store::Shared;

/// The fault of this name, or [`CORRECT`].
pub fn find(name: &str) -> Option<&'static Fault> {
    FAULTS.iter().copied().chain([&CORRECT]).find(|fault| fault.name == name)
}

/// A running server. It stops accepting when dropped, and each connection ends with its client.
pub struct Zoo {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Zoo {
    /// Starts a server on a free loopback port.
    pub fn start(fault: &'static Fault) -> io::Result<Self> {
        Self::start_on(&[fault], "127.0.0.1:0")
    }

    /// Starts a server on `address` that has all of `faults`. Two that keep notes may disturb each other.
    pub fn start_on(faults: &[&'static Fault], address: impl ToSocketAddrs) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let (address, shared) = (listener.local_addr()?, Arc::new(Shared::default()));
        let hooks: Arc<[_]> = faults.iter().map(|fault| fault.hook).collect();
        let for_connections = shared.clone();
        let acceptor = thread::spawn(move || {
            let is_running = |_: &_| !for_connections.is_stopped.load(Ordering::SeqCst);
            for stream in listener.incoming().take_while(is_running).flatten() {
                let connection = Connection::new(hooks.clone(), stream, for_connections.clone());
                thread::spawn(move || connection.serve());
            }
        });
        Ok(Self { address, shared, acceptor: Some(acceptor) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Zoo {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        if TcpStream::connect(self.address).is_ok() {
            self.acceptor.take().map(JoinHandle::join);
        }
    }
}
