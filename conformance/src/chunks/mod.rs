//! The chunk suite: fdb-php's format for large values, in any library.

pub mod adapter;
pub mod check;
pub mod command;
mod concurrent;
mod generated;
mod interop;
mod interrupted;
pub mod layer;
pub mod library;
mod play;
pub mod protocol;
mod step;
pub mod vector;
