//! Servers and FoundationDB clusters in containers. Each is removed when it is dropped.

mod cluster;
mod container;
#[cfg_attr(not(feature = "containers"), path = "no_docker.rs")]
mod docker;
mod server;
mod spec;

pub use cluster::Cluster;
pub use container::Container;
pub use server::ContainerServer;
pub use spec::{ClusterSpec, DEFAULT_FDB_IMAGE, DEFAULT_PORT, ImageSpec, Role};
