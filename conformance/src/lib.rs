//! Lockstep's own server and chunk layer, as targets of [`lockstep_suite`]. The `lockstep` command
//! plugs them in as any user's would be.

mod chunk_target;
mod layer;
mod server_target;

pub use chunk_target::{ChunkTarget, Database, FdbClient};
pub use layer::Layer;
pub use server_target::{builtin_server, parse_server};

/// The key-value protocol.
pub mod wire {
    pub use lockstep_suite::server::concurrent;
}
