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
mod listener;
mod memory;
mod offload;
mod refusal;
mod replies;
mod server;
mod settings;
mod signals;
mod store;
mod stream;

pub use background::BackgroundServer;
pub use chunked::ChunkedStore;
pub use listener::{Accepted, Listener};
pub use memory::MemoryStore;
pub use replies::Replies;
pub use server::{Server, Statistics, serve};
pub use settings::Settings;
pub use signals::is_signal_ignored;
pub use store::{Failure, Store, Usage};
