//! The suite for clients: Lockstep plays the servers, and drives a client through an adapter.

mod generated;
mod play;
pub mod protocol;
mod rules;
mod script;
mod servers;
mod situations;
mod suite;
mod transcript;
mod vector;

pub use suite::{ClientSuite, check};
