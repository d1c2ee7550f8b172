//! The reference model of the PHP key-value protocol and of chunked values.
//!
//! It is small, slow and free of I/O, and shares no logic with the implementations that it judges.
//!
//! ```
//! use lockstep_model::request::interpret;
//! use lockstep_model::storage::Storage;
//!
//! let mut storage = Storage::default();
//! let add = interpret(br#"a:3:{s:3:"cmd";s:3:"add";s:3:"key";i:5;s:5:"value";d:1.50;}"#);
//! assert_eq!(storage.serve(&add).reply.unwrap(), b"b:1;");
//! assert_eq!(storage.serve(&add).reply.unwrap(), b"b:0;");
//! assert_eq!(storage.value(b"5"), b"d:1.5;");
//! ```

pub mod chunks;
pub mod commands;
pub mod frame;
pub mod request;
pub mod stock;
pub mod storage;
pub mod stream;
pub mod v2;
