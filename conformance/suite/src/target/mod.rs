//! How targets are reached: addresses, launched commands and adapters, and the guard of a live one.

mod adapter;
mod family;
pub mod guard;
mod link;
mod log;
mod probe;
mod process;
mod server;
mod socket;
mod watchdog;

pub(crate) use adapter::{AdapterProcess, NO_ANSWER};
pub use link::{Endpoint, Event, Link};
pub use log::{last_lines, with_log};
pub use probe::{
    Launched, first_event, free_addresses, is_turned_away, room_for_connections, wait_until,
};
pub use process::PHP_LAUNCHER;
pub use server::{Server, ServerSpec, files_among};
pub use socket::{TargetSocket, breach_in};
pub use watchdog::Watchdog;
