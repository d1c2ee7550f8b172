//! A drop-in server for localzet Storage and Workerman GlobalData.
//!
//! In a test, with or without a runtime of your own:
//!
//! ```
//! let server = lockstep_server::BackgroundServer::start()?;
//! std::net::TcpStream::connect(server.address().to_string())?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! On your own runtime:
//!
//! ```
//! use lockstep_server::{Listener, MemoryStore, serve};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = Listener::bind(&"127.0.0.1:0".parse()?).await?;
//! let shutdown = async {};
//! serve(listener, MemoryStore::default(), shutdown).await;
//! # Ok(()) }
//! ```

mod background;
mod budget;
mod busy_poll;
mod chunked;
mod command;
mod connection;
mod input;
mod keys;
mod link;
mod listener;
mod memory;
mod metrics;
mod offload;
mod probe;
mod refusal;
mod replies;
mod server;
mod settings;
mod signals;
mod store;
mod stream;
mod takeover;
mod tally;

pub use background::BackgroundServer;
pub use chunked::ChunkedStore;
pub use keys::show_key;
pub use listener::{Accepted, Listener, parse_socket_mode};
pub use memory::{MemoryStore, read_snapshot};
pub use metrics::Metrics;
pub use probe::Probe;
pub use replies::Replies;
pub use server::{Server, Statistics, serve};
pub use settings::Settings;
pub use signals::is_signal_ignored;
pub use store::{Failure, Store, Successor, Usage};
pub use takeover::{Takeover, conclude_takeover};
