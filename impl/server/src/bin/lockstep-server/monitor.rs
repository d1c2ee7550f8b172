//! The health check, and metrics for Prometheus.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use lockstep_server::{Server, Statistics, Store};
use lockstep_wire::{Address, Framing, encode, reply};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(3);
const HEALTH_KEY: &[u8] = br#"s:23:"lockstep-server:health?";"#;
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
const HTTP_CONNECTIONS: usize = 16;

/// Asks for a key as a client would, so that it fails when clients do.
pub async fn check_health(address: &Address, framing: Framing) -> Result<()> {
    let check = async {
        match address {
            Address::Tcp(name) => ask(TcpStream::connect(name).await?, framing).await,
            Address::Unix(path) => ask(UnixStream::connect(path).await?, framing).await,
        }
    };
    let outcome = timeout(HEALTH_TIMEOUT, check).await.context("it does not answer in time");
    outcome.flatten().with_context(|| format!("the server at {address} is not healthy"))
}

async fn ask(mut stream: impl AsyncRead + AsyncWrite + Unpin, framing: Framing) -> Result<()> {
    let (mut request, mut expected) = (Vec::new(), Vec::new());
    framing.write_with(&mut request, |out| encode::get(HEALTH_KEY, out));
    framing.write(reply::NULL, &mut expected);
    stream.write_all(&request).await?;
    let mut answer = vec![0; expected.len()];
    stream.read_exact(&mut answer).await.context("it closed the connection")?;
    ensure!(answer == expected, "it gives a wrong reply");
    Ok(())
}

/// Serves `/metrics` and `/health` for the server at `address`. This never returns.
pub async fn serve_http(
    listener: TcpListener,
    server: Server<impl Store>,
    address: Address,
    framing: Framing,
) {
    let seats = Arc::new(Semaphore::new(HTTP_CONNECTIONS));
    loop {
        let seat = Arc::clone(&seats).acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (server, address) = (server.clone(), address.clone());
        tokio::spawn(async move {
            let respond = async |request: hyper::Request<_>| {
                let (status, body) = match request.uri().path() {
                    "/metrics" => (StatusCode::OK, exposition(&server.statistics())),
                    "/health" => match check_health(&address, framing).await {
                        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
                        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n")),
                    },
                    _ => (StatusCode::NOT_FOUND, "try /metrics or /health\n".to_owned()),
                };
                let response = Response::builder()
                    .status(status)
                    .header(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
                Ok::<_, Infallible>(response.body(body).expect("the parts are valid"))
            };
            let exchange = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service_fn(respond));
            // A scraper that fails has its own log.
            let _ = timeout(HTTP_TIMEOUT, exchange).await;
            drop(seat);
        });
    }
}

/// Prometheus's text format. Every name and label is a constant, so nothing needs escaping.
fn exposition(statistics: &Statistics) -> String {
    let plain = |value: u64| vec![(String::new(), value)];
    let by = |label: &str, values: &[(&str, u64)]| -> Vec<(String, u64)> {
        values.iter().map(|(name, value)| (format!("{{{label}=\"{name}\"}}"), *value)).collect()
    };
    let mut families = vec![
        ("commands_total", "Commands carried out.", by("command", &statistics.commands)),
        ("refusals_total", "Connections ended by the server.", by("reason", &statistics.refusals)),
        ("accepted_connections_total", "Connections ever served.", plain(statistics.accepted)),
        ("connections", "Open connections.", plain(statistics.connections)),
        ("in_flight_bytes", "Unfinished requests and replies.", plain(statistics.bytes_in_flight)),
    ];
    if let Some(store) = statistics.store {
        families.extend([
            ("keys", "Keys that have a value.", plain(store.keys)),
            ("stored_bytes", "Memory that keys and values take.", plain(store.bytes)),
            ("stored_bytes_limit", "Where writes start to be refused.", plain(store.limit)),
        ]);
    }
    let mut text = String::new();
    for (name, help, samples) in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP lockstep_{name} {help}\n# TYPE lockstep_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "lockstep_{name}{labels} {value}");
        }
    }
    text
}
