//! Containers through testcontainers, behind a blocking interface.

use std::net::IpAddr;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};
use testcontainers::bollard::Docker;
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::client::docker_client_instance;
use testcontainers::core::{
    AccessMode, CmdWaitFor, ExecCommand, ImageSelection, IntoContainerPort, Mount,
};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::runtime::Runtime;

use super::container::{Container, Request};
use lockstep_suite::namespace::Namespace;
use lockstep_suite::target::{Watchdog, last_lines};

/// Unlike a process's number, its value is unique among all who share one Docker.
const RUN_LABEL: &str = "lockstep.run";

static WATCHDOG: LazyLock<std::io::Result<Watchdog>> = LazyLock::new(|| {
    let filter = format!("label={RUN_LABEL}={}", Namespace::run_prefix());
    Watchdog::start(&format!("docker rm -fv $(docker ps -aq --filter {filter})"))
});

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a thread can be started")
});

#[derive(Debug)]
struct Started {
    /// Only `None` while it is dropped.
    container: Option<ContainerAsync<GenericImage>>,
    docker: Docker,
    /// How much of its standard output and error has been taken.
    taken: [usize; 2],
}

fn image(reference: &str) -> GenericImage {
    let (named, digest) = reference
        .split_once('@')
        .map_or((reference, None), |(named, digest)| (named, Some(digest)));
    let (name, tag) =
        named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, "latest"));
    digest.map_or_else(
        || GenericImage::new(name, tag),
        |digest| GenericImage::new_with_selection(name, ImageSelection::Digest(digest.into())),
    )
}

fn is_local(docker_host: &str) -> bool {
    let (scheme, rest) = docker_host.split_once("://").unwrap_or(("tcp", docker_host));
    let authority = rest.split('/').next().unwrap_or(rest);
    let host =
        authority.rsplit_once(':').map_or(authority, |(host, _)| host).trim_matches(['[', ']']);
    let is_loopback =
        ["", "localhost"].contains(&host) || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    scheme == "unix" || scheme != "ssh" && is_loopback
}

async fn connect() -> Result<Docker> {
    let docker = docker_client_instance().await?;
    docker.ping().await?;
    Ok(docker)
}

pub(super) fn start(request: Request<'_>) -> Result<Box<dyn Container>> {
    if let Some(host) = std::env::var("DOCKER_HOST").ok().filter(|host| !is_local(host)) {
        bail!(
            "DOCKER_HOST is {host}, but container targets need Docker on this machine: their ports are published on its loopback, and its folders are mounted"
        );
    }
    // These errors repeat their causes in their own messages.
    let docker = RUNTIME
        .block_on(connect())
        .map_err(|cause| anyhow!("cannot reach Docker: start it, or set DOCKER_HOST ({cause})"))?;
    WATCHDOG.as_ref().map_err(|cause| anyhow!("cannot start a shell: {cause}"))?;
    let mut image = image(request.image);
    if let Some(entrypoint) = request.entrypoint {
        image = image.with_entrypoint(entrypoint);
    }
    let mut run = image
        .with_cmd(request.arguments)
        .with_label("lockstep", std::process::id().to_string())
        .with_label(RUN_LABEL, Namespace::run_prefix());
    for (name, value) in request.environment {
        run = run.with_env_var(name, value);
    }
    for (path, contents) in request.files {
        run = run.with_copy_to(path, contents.as_bytes().to_vec());
    }
    if let Some((folder, path)) = request.mount {
        let folder = folder.to_str().context("the folder's name is not UTF-8")?;
        run =
            run.with_mount(Mount::bind_mount(folder, path).with_access_mode(AccessMode::ReadOnly));
    }
    if let Some(path) = request.volume {
        run = run.with_mount(Mount::volume_mount("", path));
    }
    for &(host, inside) in &request.ports {
        run = run.with_mapped_port(host, inside.tcp());
    }
    let network = request.network_of.map(|id| format!("container:{id}"));
    run = run.with_host_config_modifier(move |host| {
        // Left alone, testcontainers publishes on every interface.
        host.publish_all_ports = Some(false);
        let bindings =
            host.port_bindings.iter_mut().flat_map(|ports| ports.values_mut().flatten().flatten());
        bindings
            .for_each(|binding: &mut PortBinding| binding.host_ip = Some("127.0.0.1".to_owned()));
        host.network_mode = network.clone().or(host.network_mode.take());
    });
    let container = RUNTIME.block_on(run.start()).map_err(|cause| anyhow!("{cause}"))?;
    Ok(Box::new(Started { container: Some(container), docker, taken: [0; 2] }))
}

impl Started {
    fn container(&self) -> &ContainerAsync<GenericImage> {
        self.container.as_ref().expect("it is there until the drop")
    }
}

impl Container for Started {
    fn id(&self) -> &str {
        self.container().id()
    }

    fn is_running(&self) -> Result<bool> {
        Ok(RUNTIME.block_on(self.container().is_running())?)
    }

    fn run(&self, command: &[&str]) -> Result<bool> {
        let command =
            ExecCommand::new(command.iter().copied()).with_cmd_ready_condition(CmdWaitFor::exit());
        RUNTIME.block_on(async {
            Ok(self.container().exec(command).await?.exit_code().await? == Some(0))
        })
    }

    fn kill(&self) -> Result<()> {
        if let Err(refusal) = RUNTIME.block_on(self.docker.kill_container(self.id(), None))
            && self.is_running()?
        {
            return Err(refusal.into());
        }
        Ok(RUNTIME.block_on(self.container().stop_with_timeout(Some(0)))?)
    }

    fn revive(&self) -> Result<()> {
        Ok(RUNTIME.block_on(self.container().start())?)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        Ok(if paused {
            RUNTIME.block_on(self.container().pause())
        } else {
            RUNTIME.block_on(self.container().unpause())
        }?)
    }

    fn take_log(&mut self) -> Vec<String> {
        let streams = RUNTIME.block_on(async {
            [self.container().stdout_to_vec().await, self.container().stderr_to_vec().await]
        });
        let mut fresh = Vec::new();
        for (stream, taken) in streams.into_iter().flatten().zip(&mut self.taken) {
            fresh.extend(stream.get(*taken..).unwrap_or_default());
            *taken = stream.len();
        }
        last_lines(&fresh)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let Some(container) = self.container.take() else { return };
        let id = container.id().to_owned();
        if let Err(error) = RUNTIME.block_on(container.rm()) {
            eprintln!("lockstep: cannot remove container {id}: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use testcontainers::ContainerRequest;

    #[test]
    fn only_a_docker_on_this_machine_will_do() {
        let local = [
            "",
            "unix:///run/docker.sock",
            "tcp://127.0.0.1:2375",
            "tcp://[::1]:2375",
            "localhost:2375",
        ];
        let remote = ["tcp://docker:2375", "ssh://me@builder", "https://192.0.2.1:2376/"];
        assert!(local.into_iter().all(super::is_local) && !remote.into_iter().any(super::is_local));
    }

    #[test]
    fn references_are_split_as_docker_splits_them() {
        for (reference, full) in [
            ("a", "a:latest"),
            ("a/b:1", "a/b:1"),
            ("host:5000/a", "host:5000/a:latest"),
            ("a:1@sha256:0f", "a@sha256:0f"),
        ] {
            assert_eq!(ContainerRequest::from(super::image(reference)).descriptor(), full);
        }
    }
}
