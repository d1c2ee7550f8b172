//! The signals that the server acts on, and those that must not end it.

use anyhow::Result;
use futures_util::stream::{self, BoxStream, StreamExt};
use lockstep_server::is_signal_ignored;
use tokio::signal::unix::{SignalKind, signal};

pub type Arrivals = BoxStream<'static, ()>;

pub struct Signals {
    pub stop: Arrivals,
    /// SIGUSR2.
    pub advance: Arrivals,
}

impl Signals {
    /// Call this first, since each of these would end the process.
    pub fn catch() -> Result<Self> {
        // Reload scripts and log rotation send the first two. The third comes with a failed save.
        for (name, number) in
            [("SIGHUP", libc::SIGHUP), ("SIGUSR1", libc::SIGUSR1), ("SIGXFSZ", libc::SIGXFSZ)]
        {
            tokio::spawn(ignore(name, unless_ignored(number)?));
        }
        let stop = stream::select(unless_ignored(libc::SIGTERM)?, unless_ignored(libc::SIGINT)?);
        Ok(Signals { stop: stop.boxed(), advance: arrivals(libc::SIGUSR2)? })
    }
}

pub async fn ignore(name: &str, mut arrivals: Arrivals) {
    while arrivals.next().await.is_some() {
        tracing::warn!(signal = name, "ignored a signal; SIGTERM stops the server");
    }
}

fn arrivals(number: i32) -> Result<Arrivals> {
    let mut signal = signal(SignalKind::from_raw(number))?;
    Ok(stream::poll_fn(move |context| signal.poll_recv(context)).boxed())
}

/// One that was ignored at the start stays so, and never comes.
fn unless_ignored(number: i32) -> Result<Arrivals> {
    if is_signal_ignored(number) { Ok(stream::pending().boxed()) } else { arrivals(number) }
}
