//! The suite for servers: the six commands in length-prefixed frames.

mod aftermath;
mod bystander;
mod cleanup;
mod comparison;
pub mod concurrent;
pub mod explain;
mod footprint;
pub mod generated;
pub mod greeting;
mod lanes;
mod limits;
pub(crate) mod mistakes;
pub mod oracle;
pub mod play;
pub mod print;
pub mod rehearsal;
pub mod rerecord;
pub mod script;
mod setup;
pub(crate) mod situations;
mod suite;
pub mod supervisor;
mod v2;
pub mod vector;
mod witness;

pub use suite::{ServerSuite, check, diff};
pub use v2::REFUSED_BY_2X;
