//! Frames, requests and replies of the PHP key-value protocol.

mod address;
mod decode;
pub mod encode;
pub mod frame;
pub mod reply;

pub use address::{Address, AddressError};
pub use decode::{Command, Decoder, Refusal, Request};
pub use frame::Framing;
