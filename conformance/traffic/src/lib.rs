//! An application's own traffic: `lockstep record`, its shadow, and `lockstep replay`.
//!
//! The proxy lets the requests for one key take turns, so it knows the order in which the server
//! ran them. A transcriber adds what each key must have held before. The entries that result go to
//! a file, or are played against another server.
//!
//! It serves the `lockstep` command, and may change in any release.
#![allow(missing_docs, reason = "only Lockstep itself uses it")]

mod compare;
mod console;
mod entry;
mod feed;
mod findings;
mod pipe;
mod proxy;
mod reader;
mod record;
mod relay;
mod replay;
mod role;
mod shadow;
mod transcribe;
mod turns;
mod writer;

pub use record::{Recorded, RelayOptions, record};
pub use replay::Recording;
