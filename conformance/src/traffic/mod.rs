//! An application's own traffic: `lockstep record`, its shadow, and `lockstep replay`.
//!
//! The proxy lets the requests for one key take turns, so it knows the order in which the server
//! ran them. A transcriber adds what each key must have held before. The entries that result go to
//! a file, or are played against another server.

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

pub use record::{RecordOptions, Recorded, record};
pub use replay::{ReplayOptions, replay};

/// The requirement that a recording cites, which is what marks a vector file as one.
const REQUIREMENT: &str = "traffic.same";
