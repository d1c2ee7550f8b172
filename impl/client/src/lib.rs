//! An async client for localzet Storage, Workerman GlobalData and `lockstep-server`.
//!
//! ```
//! use lockstep_client::{Client, Number};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Debug, PartialEq, Serialize, Deserialize)]
//! struct Article {
//!     title: String,
//!     tags: Vec<String>,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = lockstep_server::BackgroundServer::start()?;
//! # let address = server.address();
//! let client = Client::new(address)?;
//!
//! // PHP reads this as ['title' => 'Example', 'tags' => ['new']].
//! let article = Article { title: "Example".into(), tags: vec!["new".into()] };
//! client.set("article:42", &article).await?;
//! assert_eq!(client.get("article:42").await?, Some(article));
//!
//! client.add("views", &0).await?;
//! assert_eq!(client.increment("views", 1).await?, Some(Number::Int(1)));
//! # Ok(()) }
//! ```
//!
//! # Values
//!
//! Every method takes or returns any of three forms: a serde type, a [`Value`] tree, or [`Raw`]
//! serialized text. For serde types:
//!
//! | PHP | Rust |
//! |---|---|
//! | null, bool, int, float | `Option` or `()`, `bool`, any integer that fits, `f64` |
//! | string | `String` if it is UTF-8; `bytes::Bytes` or `serde_bytes` for any |
//! | array with the keys 0, 1, 2... | `Vec`, tuple |
//! | any array | map with string or integer keys, struct |
//! | object | struct or map, by the properties' plain names, whatever their visibility |
//! | string or enum case | unit variant |
//! | reference | a copy, within 64 MiB and [`MAX_DEPTH`] levels |
//!
//! A struct is written as an array, unless its serde name is `O:` and a class:
//!
//! ```
//! #[derive(serde::Serialize)]
//! #[serde(rename = r"O:App\User")]
//! struct User {
//!     #[serde(rename = "\0*\0age")] // protected
//!     age: u8,
//! }
//!
//! let raw = lockstep_client::Raw::encode(&User { age: 41 })?;
//! assert_eq!(raw.as_bytes(), b"O:8:\"App\\User\":1:{s:6:\"\0*\0age\";i:41;}");
//! # Ok::<(), lockstep_client::ValueError>(())
//! ```
//!
//! # Failures
//!
//! A reply never answers another call, whatever timed out or was cancelled. A write that the server
//! may have received is never sent again: its error says so, in words and through
//! [`Error::may_have_applied`]. Dropping the future of a write does not undo it.

mod client;
mod connection;
mod error;
mod key;
mod options;
mod update;
mod value;

pub use client::Client;
pub use error::Error;
pub use key::ToKey;
pub use lockstep_php::{Key, Number};
pub use lockstep_wire::{Address, Framing};
pub use options::Options;
pub use value::{Entries, FromPhp, MAX_DEPTH, Raw, ToPhp, Value, ValueError};
