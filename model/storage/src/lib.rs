//! The reference model of the PHP key-value protocol and of chunked values.

pub mod chunks;
