//! What stands for Docker in a build without it.

use super::container::{Container, Request};

pub(super) fn start(_: Request<'_>) -> anyhow::Result<Box<dyn Container>> {
    anyhow::bail!(
        "this build has no container support: run `cargo install --path conformance --features containers`"
    )
}
