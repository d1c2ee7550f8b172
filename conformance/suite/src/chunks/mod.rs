//! The suite for libraries of fdb-php's format for large values.

mod concurrent;
mod interop;
mod killed_writer;
mod library;
mod moves;
mod play;
mod print;
mod protocol;
mod scripting;
mod situations;
mod step;
mod suite;
mod vector;

pub use library::{Adapter, Library, LibraryClient};
pub use protocol::{Answer, Call, Via};
pub use suite::{ChunkSuite, check};
