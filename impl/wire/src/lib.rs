//! Frames, requests and replies of the PHP key-value protocol.
//!
//! ```
//! use lockstep_wire::{Command, Decoder, encode, frame};
//!
//! let mut stream = Vec::new();
//! frame::write_with(&mut stream, |out| encode::set(b"i:5;", b"d:1.50;", out));
//!
//! let payload = frame::take(&mut &stream[..], frame::MAX_REQUEST_BYTES)?.expect("it is whole");
//! let request = Decoder::default().decode(payload)?;
//! assert_eq!(&*request.key, b"5");
//! assert_eq!(request.command, Command::Set(b"d:1.5;".into()));
//! # Ok::<(), lockstep_wire::Refusal>(())
//! ```

mod decode;
pub mod encode;
mod foreign;
pub mod frame;
pub mod reply;

pub use decode::{Command, Decoder, Refusal, Request};
pub use foreign::Foreign;
pub use frame::Framing;
pub use lockstep_php::{Address, AddressError};
