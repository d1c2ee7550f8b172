//! Accepting connections, counting them, and stopping.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use lockstep_php::Scalar;
use lockstep_wire::reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::budget::Budget;
use crate::busy_poll::BusyPoll;
use crate::listener::Accepted;
use crate::refusal::{Cause, Refusals};
use crate::stream::Stream;
use crate::tally::Tally;
use crate::{Listener, Metrics, Probe, Settings, Store, Usage, connection};

/// Accepting fails at once, and again and again, while the process has no file descriptor to spare.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Beyond the limit, the latest few connections are kept this long, in case one is a probe.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const POSSIBLE_PROBES: usize = 16;

/// A store and its settings. Clones share both, so that one can serve while another is watched.
#[derive(Debug)]
pub struct Server<S>(Arc<Shared<S>>);

#[derive(Debug)]
pub(crate) struct Shared<S> {
    pub store: S,
    pub settings: Settings,
    pub budget: Budget,
    pub refusals: Refusals,
    pub stop: CancellationToken,
    pub busy_poll: BusyPoll,
    pub tally: Tally,
    is_timed: AtomicBool,
    probes: [(Probe, Vec<u8>); 2],
    connections: AtomicU64,
    accepted: AtomicU64,
}

/// What a server has done, and holds.
#[derive(Debug, Clone, PartialEq)]
pub struct Statistics {
    /// How many of each command were carried out.
    pub commands: Vec<(&'static str, u64)>,
    /// How many connections were ended by the server, for each reason.
    pub refusals: Vec<(&'static str, u64)>,
    /// The connections that are open.
    pub connections: u64,
    /// The connections that were ever served.
    pub accepted: u64,
    /// What counts against [`Settings::max_in_flight`].
    pub bytes_in_flight: u64,
    /// What the store holds, if it knows.
    pub store: Option<Usage>,
}

impl<S> Clone for Server<S> {
    fn clone(&self) -> Self {
        Server(Arc::clone(&self.0))
    }
}

/// Serves `store` with the default [`Settings`]. See [`Server::serve`].
pub async fn serve(listener: Listener, store: impl Store, shutdown: impl Future) {
    Server::new(store, Settings::default()).serve(listener, shutdown).await;
}

impl<S: Store> Server<S> {
    /// A server that is not yet listening.
    pub fn new(store: S, settings: Settings) -> Self {
        Server(Arc::new(Shared {
            store,
            settings,
            budget: Budget::new(settings.max_in_flight),
            refusals: Refusals::default(),
            stop: CancellationToken::new(),
            busy_poll: BusyPoll::default(),
            tally: Tally::default(),
            is_timed: AtomicBool::new(false),
            probes: Probe::frames(settings.framing),
            connections: AtomicU64::new(0),
            accepted: AtomicU64::new(0),
        }))
    }

    /// Serves until `shutdown` completes. Then it closes the listener, answers every request that
    /// has begun to arrive, and closes each connection.
    pub async fn serve(self, listener: Listener, shutdown: impl Future) {
        let (mut connections, mut surplus) = (JoinSet::new(), VecDeque::new());
        let accept_forever = async {
            loop {
                match listener.accept().await {
                    Ok(Accepted::Tcp(stream, peer)) => {
                        self.admit(stream, peer, &mut connections, &mut surplus)
                    }
                    Ok(Accepted::Unix(stream, peer)) => {
                        self.admit(stream, peer, &mut connections, &mut surplus)
                    }
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        self.0.refusals.record(&"unknown", &Cause::Accept(error));
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                }
                while connections.try_join_next().is_some() {}
            }
        };
        // On a task of its own, which is polled far more often than the listener need be.
        let shared = Arc::clone(&self.0);
        let _busy_poll = JoinSet::from_iter([async move { shared.busy_poll.run().await }]);
        tokio::select! {
            () = accept_forever => {}
            _ = shutdown => {}
        }
        drop(listener);
        self.0.stop.cancel();
        let finish = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(self.0.settings.shutdown_timeout, finish).await.is_err() {
            tracing::warn!(connections = connections.len(), "stopping with requests unanswered");
            connections.shutdown().await;
        }
    }

    fn admit(
        &self,
        stream: impl Stream,
        peer: impl Display + Send + Sync + 'static,
        connections: &mut JoinSet<()>,
        surplus: &mut VecDeque<AbortHandle>,
    ) {
        if let Some(cause) = self.0.crowding(0) {
            self.0.refusals.record(&peer, &cause);
            surplus.retain(|task| !task.is_finished());
            if surplus.len() == POSSIBLE_PROBES {
                surplus.pop_front().inspect(AbortHandle::abort);
            }
            let shared = Arc::clone(&self.0);
            // An error only means that the client has gone, or is no probe.
            return surplus.push_back(
                connections.spawn(async move { _ = shared.answer_probe(stream).await }),
            );
        }
        self.0.accepted.fetch_add(1, Relaxed);
        self.0.connections.fetch_add(1, Relaxed);
        let seat = Seat(Arc::clone(&self.0));
        connections.spawn(async move { connection::serve(stream, peer, &seat.0).await });
    }

    /// The store that it serves.
    pub fn store(&self) -> &S {
        &self.0.store
    }

    /// Why it cannot carry out every command just now, if it cannot.
    pub async fn troubles(&self) -> Vec<String> {
        self.0.troubles(false).await
    }

    /// Keeps the histograms of [`metrics`](Self::metrics) from now on, which costs a little time.
    pub fn keep_histograms(&self) {
        self.0.is_timed.store(true, Relaxed);
    }

    /// The figures in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (now, mut metrics) = (self.statistics(), Metrics::default());
        self.0.tally.report(&mut metrics);
        metrics.by("refusals_total", "Connections ended by the server.", "reason", now.refusals);
        metrics.plain("accepted_connections_total", "Connections ever served.", now.accepted);
        metrics.plain("connections", "Open connections.", now.connections);
        metrics.plain("in_flight_bytes", "Unfinished requests and replies.", now.bytes_in_flight);
        if let Some(Usage { keys, bytes, limit }) = now.store {
            metrics.plain("keys", "Keys that have a value.", keys);
            metrics.plain("stored_bytes", "Memory that keys and values take.", bytes);
            metrics.plain("stored_bytes_limit", "Where writes start to be refused.", limit);
        }
        self.0.store.report(&mut metrics);
        metrics.0
    }

    /// The figures as they are now.
    pub fn statistics(&self) -> Statistics {
        Statistics {
            commands: self.0.tally.commands(),
            refusals: self.0.refusals.totals(),
            connections: self.0.connections.load(Relaxed),
            accepted: self.0.accepted.load(Relaxed),
            bytes_in_flight: self.0.budget.used() as u64,
            store: self.0.store.usage(),
        }
    }
}

/// Counts as an open connection until it is dropped, by a panic too.
struct Seat<S>(Arc<Shared<S>>);

impl<S> Drop for Seat<S> {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

impl<S: Store> Shared<S> {
    pub fn now_if_timed(&self) -> Option<Instant> {
        self.is_timed.load(Relaxed).then(Instant::now)
    }

    /// The probe that `input` is all of, if any.
    #[inline]
    pub fn probe_in(&self, input: &[u8]) -> Option<Probe> {
        self.probes.iter().find(|(_, frame)| frame == input).map(|(probe, _)| *probe)
    }

    /// `is_seated` says whether the probe's own connection counts against the limit.
    pub async fn answer(&self, probe: Probe, is_seated: bool) -> Vec<u8> {
        let troubles =
            if probe == Probe::Ready { self.troubles(is_seated).await } else { Vec::new() };
        match troubles.is_empty() {
            true => reply::NULL.into(),
            false => Scalar::string(troubles.join("; ").as_bytes()).serialize(),
        }
    }

    async fn answer_probe(&self, mut stream: impl Stream) -> std::io::Result<()> {
        let (mut first, mut frame) = ([0; 128], Vec::new());
        let length = tokio::time::timeout(PROBE_PATIENCE, stream.read(&mut first)).await??;
        let Some(probe) = self.probe_in(&first[..length]) else { return Ok(()) };
        self.settings.framing.write(&self.answer(probe, false).await, &mut frame);
        stream.write_all(&frame).await
    }

    /// Whether the limit is reached by the connections there are, less `spared` of them.
    fn crowding(&self, spared: u64) -> Option<Cause> {
        let limit = self.settings.max_connections;
        (self.connections.load(Relaxed) - spared >= limit as u64)
            .then_some(Cause::TooManyConnections(limit))
    }

    async fn troubles(&self, is_seated: bool) -> Vec<String> {
        let mut troubles = self.store.troubles().await;
        troubles.extend(self.crowding(is_seated.into()).map(|cause| cause.to_string()));
        let in_flight = self.settings.max_in_flight;
        troubles.extend(
            self.budget
                .is_spent()
                .then(|| format!("the limit of {in_flight} bytes in flight is reached")),
        );
        troubles.extend(self.stop.is_cancelled().then(|| "it is stopping".to_owned()));
        troubles
    }
}
