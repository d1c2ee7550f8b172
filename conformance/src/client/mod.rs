//! The client suite: Lockstep plays the servers, and drives a client through an adapter.

pub mod builtin;
pub mod check;
mod generated;
mod judge;
mod play;
mod protocol;
mod stage;
mod transcript;
mod vector;
