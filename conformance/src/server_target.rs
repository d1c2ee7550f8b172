//! From the command line to a server.

use anyhow::{Result, anyhow};
use lockstep_cluster::containers::ImageSpec;
use lockstep_php::Address;
use lockstep_server::BackgroundServer;
use lockstep_suite::target::{Launched, ServerSpec};

struct Builtin(BackgroundServer);

impl Launched for Builtin {
    fn address(&self) -> &Address {
        self.0.address()
    }
}

/// Lockstep's own server, in this process.
pub fn builtin_server() -> ServerSpec {
    ServerSpec::launched("builtin", Vec::new(), |framing| {
        // The model and the server each have their own framing, so that neither can excuse the other.
        let framing = framing.to_string().parse().map_err(anyhow::Error::msg)?;
        Ok(Builtin(BackgroundServer::start_framed(framing)?))
    })
}

/// Any server that the suite can name by itself, `builtin`, or one in a container.
pub fn parse_server(text: &str) -> Result<ServerSpec> {
    match text.strip_prefix("image:").filter(|image| image.parse::<u16>().is_err()) {
        Some(image) => Ok(image.parse::<ImageSpec>().map_err(|cause| anyhow!(cause))?.into()),
        None if text == "builtin" => Ok(builtin_server()),
        None => text.parse(),
    }
}
