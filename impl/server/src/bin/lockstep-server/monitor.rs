//! Metrics, liveness and readiness over HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use lockstep_server::{Server, Store};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
const HTTP_CONNECTIONS: usize = 16;

/// This never returns. It runs on the threads that serve clients, so an answer shows them to be alive.
pub async fn serve_http(listener: TcpListener, server: Server<impl Store>) {
    let seats = Arc::new(Semaphore::new(HTTP_CONNECTIONS));
    loop {
        let seat = Arc::clone(&seats).acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            let respond = async |request: hyper::Request<_>| {
                let (status, body) = match request.uri().path() {
                    "/metrics" => (StatusCode::OK, server.metrics()),
                    "/health" => (StatusCode::OK, "ok\n".to_owned()),
                    "/ready" => match &server.troubles().await[..] {
                        [] => (StatusCode::OK, "ok\n".to_owned()),
                        troubles => (StatusCode::SERVICE_UNAVAILABLE, troubles.join("\n") + "\n"),
                    },
                    _ => (StatusCode::NOT_FOUND, "try /metrics, /health or /ready\n".to_owned()),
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
