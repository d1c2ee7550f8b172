//! Accepting connections, counting them, and stopping.

use std::fmt::Display;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lockstep_wire::{Command, Request};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::budget::Budget;
use crate::busy_poll::BusyPoll;
use crate::listener::Accepted;
use crate::refusal::{Cause, Refusals};
use crate::stream::Stream;
use crate::{Listener, Settings, Store, Usage, connection};

/// Accepting fails at once, and again and again, while the process has no file descriptor to spare.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const COMMANDS: [&str; 6] = ["get", "set", "add", "increment", "cas", "delete"];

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
    commands: [AtomicU64; COMMANDS.len()],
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
            commands: Default::default(),
            connections: AtomicU64::new(0),
            accepted: AtomicU64::new(0),
        }))
    }

    /// Serves until `shutdown` completes. Then it closes the listener, answers every request that
    /// has begun to arrive, and closes each connection.
    pub async fn serve(self, listener: Listener, shutdown: impl Future) {
        let mut connections = JoinSet::new();
        let accept_forever = async {
            loop {
                match listener.accept().await {
                    Ok(Accepted::Tcp(stream, peer)) => self.admit(stream, peer, &mut connections),
                    Ok(Accepted::Unix(stream, peer)) => self.admit(stream, peer, &mut connections),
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
    ) {
        let limit = self.0.settings.max_connections;
        if self.0.connections.load(Relaxed) >= limit as u64 {
            return self.0.refusals.record(&peer, &Cause::TooManyConnections(limit));
        }
        self.0.accepted.fetch_add(1, Relaxed);
        self.0.connections.fetch_add(1, Relaxed);
        let seat = Seat(Arc::clone(&self.0));
        connections.spawn(async move { connection::serve(stream, peer, &seat.0).await });
    }

    /// The figures as they are now.
    pub fn statistics(&self) -> Statistics {
        let counts = self.0.commands.iter().map(|count| count.load(Relaxed));
        Statistics {
            commands: COMMANDS.into_iter().zip(counts).collect(),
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

impl<S> Shared<S> {
    pub fn count(&self, requests: &[Request<'_>]) {
        let mut counts = [0; COMMANDS.len()];
        for request in requests {
            counts[match request.command {
                Command::Get => 0,
                Command::Set(_) => 1,
                Command::Add(_) => 2,
                Command::Increment(_) => 3,
                Command::Cas { .. } => 4,
                Command::Delete => 5,
            }] += 1;
        }
        for (total, count) in self.commands.iter().zip(counts).filter(|(_, count)| *count > 0) {
            total.fetch_add(count, Relaxed);
        }
    }
}
