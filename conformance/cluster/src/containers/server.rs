//! A server of the wire protocol in a container.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result};
use lockstep_php::Address;

use super::cluster::Cluster;
use super::container::{Container, Request, wait_for};
use super::docker::start;
use super::spec::{DEFAULT_PORT, ImageSpec, Role};
use lockstep_suite::target::{
    Event, Launched, PHP_LAUNCHER, ServerSpec, first_event, free_addresses,
};

const FORGIVEN_SILENCES: u32 = 10;

/// A container that has answered a request.
#[derive(Debug)]
pub struct ContainerServer {
    container: Box<dyn Container>,
    address: Address,
    /// A cluster that only this server uses.
    cluster: Option<Cluster>,
}

impl From<ImageSpec> for ServerSpec {
    fn from(spec: ImageSpec) -> Self {
        let paths =
            if let Role::Php(_, path) = &spec.role { vec![path.clone()] } else { Vec::new() };
        ServerSpec::launched(&format!("image:{spec}"), paths, move |_| {
            ContainerServer::start(&spec)
        })
    }
}

impl ContainerServer {
    /// Starts the server, after its cluster if it has one.
    pub fn start(spec: &ImageSpec) -> Result<Self> {
        let (image, port) = (&*spec.image, free_addresses(1)?[0].port());
        let container = match &spec.role {
            Role::Serves(inside) => {
                start(Request { image, ports: vec![(port, *inside)], ..Request::default() })?
            }
            Role::Php(product, autoloader) => start_php(image, product, autoloader, port)?,
            Role::OnCluster(cluster) => {
                let cluster = Cluster::start(cluster, 1)?;
                let mut server = Self::on_cluster(image, &cluster, 0)?;
                server.cluster = Some(cluster);
                return Ok(server);
            }
        };
        Self::when_ready(container, port)
    }

    /// Starts `lockstep-server` on `cluster`, as the server with this index.
    pub fn on_cluster(image: &str, cluster: &Cluster, index: usize) -> Result<Self> {
        let (container, port) = cluster.start_server(image, index)?;
        Self::when_ready(container, port)
    }

    fn when_ready(mut container: Box<dyn Container>, port: u16) -> Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into();
        // Docker accepts and hangs up until the server listens. One that keeps the connection and
        // never replies, perhaps because it frames differently, is for the suite to judge.
        let mut silences = 0;
        wait_for(std::slice::from_mut(&mut container), |_| match first_event(&address) {
            Event::Unreachable(_) | Event::Closed => false,
            Event::Reply(_) => true,
            _ => {
                silences += 1;
                silences > FORGIVEN_SILENCES
            }
        })?;
        Ok(Self { container, address, cluster: None })
    }

    /// Its container.
    pub fn container(&self) -> &dyn Container {
        &*self.container
    }
}

fn start_php(
    image: &str,
    product: &str,
    autoloader: &Path,
    port: u16,
) -> Result<Box<dyn Container>> {
    const SCRIPT: &str = "/tmp/serve.php";
    let autoloader = autoloader
        .canonicalize()
        .with_context(|| format!("cannot find the autoloader {}", autoloader.display()))?;
    // Composer's autoloader also loads from the project around `vendor`.
    let project = autoloader
        .ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("vendor"))
        .context("the autoloader is no file")?;
    let inside = Path::new("/app").join(autoloader.strip_prefix(project)?);
    start(Request {
        image,
        entrypoint: Some("php"),
        arguments: vec![SCRIPT.into(), "start".into()],
        environment: vec![
            ("LOCKSTEP_PRODUCT", product.to_owned()),
            ("LOCKSTEP_AUTOLOADER", inside.display().to_string()),
            ("LOCKSTEP_HOST", "0.0.0.0".to_owned()),
            ("LOCKSTEP_PORT", DEFAULT_PORT.to_string()),
        ],
        files: vec![(SCRIPT, PHP_LAUNCHER)],
        mount: Some((project.to_owned(), "/app")),
        ports: vec![(port, DEFAULT_PORT)],
        ..Request::default()
    })
}

impl Launched for ContainerServer {
    fn address(&self) -> &Address {
        &self.address
    }

    fn take_log(&mut self) -> Vec<String> {
        self.container.take_log()
    }
}
