//! The chunk suite against right and wrong libraries, and the chunk layer under every interleaving.

mod blind;
mod interleavings;
#[path = "../support/mod.rs"]
mod support;
mod zoo;
