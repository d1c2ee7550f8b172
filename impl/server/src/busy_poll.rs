//! Staying awake for the next request, while requests come in quick succession.
//!
//! A PHP client waits for each reply before it sends again, so a server is idle in between. Waking
//! its core takes longer than the request does, and the sender pays for that.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::yield_now;

/// How long the server polls after a request. A local client's next one comes within this time.
const PATIENCE: Duration = Duration::from_micros(50);
/// Giving way takes longer than this only if something else has used the core.
const IDLE_YIELD: Duration = Duration::from_micros(4);
/// Polling has paid if it caught so many requests in a row.
const PAYING_REQUESTS: u32 = 8;
/// After polling in vain, the server does without for a time that doubles from the first to the second.
const RESTS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(128));

#[derive(Debug, Default)]
pub(crate) struct BusyPoll {
    activity: Notify,
    /// Notifying is a write, which threads would contend for even with nobody listening.
    is_kept: AtomicBool,
}

impl BusyPoll {
    pub fn note_activity(&self) {
        if self.is_kept.load(Relaxed) {
            self.activity.notify_one();
        }
    }

    /// Keeps the runtime polling after each request, while that pays.
    pub async fn run(&self) {
        // Another worker would be asleep on the sockets, and this one could not poll them.
        if Handle::current().metrics().num_workers() > 1 {
            return;
        }
        self.is_kept.store(true, Relaxed);
        let mut rest = RESTS.0;
        loop {
            self.activity.notified().await;
            if self.poll_while_active().await >= PAYING_REQUESTS {
                rest = RESTS.0;
            } else {
                tokio::time::sleep(rest).await;
                rest = RESTS.1.min(2 * rest);
            }
        }
    }

    /// Polls until requests stop coming or something else wants the core, and says how many came.
    async fn poll_while_active(&self) -> u32 {
        let (mut latest, mut caught) = (Instant::now(), 0u32);
        loop {
            // With a task that yields, the runtime looks for input instead of waiting for it.
            yield_now().await;
            let now = Instant::now();
            if self.activity.notified().now_or_never().is_some() {
                (latest, caught) = (now, caught.saturating_add(1));
                continue;
            }
            std::thread::yield_now();
            if now.elapsed() > IDLE_YIELD || now - latest > PATIENCE {
                return caught;
            }
        }
    }
}
