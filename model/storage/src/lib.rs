//! The reference model of the PHP key-value protocol and of chunked values.
//!
//! It is small, slow and free of I/O, and shares no logic with the implementations that it judges.

pub mod chunks;
pub mod commands;
pub mod request;
pub mod storage;
