//! From the proxy to the threads that write and shadow. The proxy never waits for them: what one
//! of them has no room for, it misses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::entry::KeyId;

const BATCH_BYTES: usize = 256 << 10;
/// How far an outlet may fall behind.
const BACKLOG_BYTES: usize = 128 << 20;

/// What the proxy saw, in the order in which each key saw it.
#[derive(Debug)]
pub(super) enum Seen {
    /// An answered request. One that cannot be read has no key.
    Exchange {
        connection: u32,
        key: Option<KeyId>,
        request: Vec<u8>,
        reply: Vec<u8>,
    },
    Ping {
        connection: u32,
    },
    /// A request with no reply, or with no known place in the order.
    Unplaced(Option<KeyId>),
    /// Any key may have changed unseen.
    Gap,
}

impl Seen {
    pub fn is_request(&self) -> bool {
        matches!(self, Seen::Exchange { .. } | Seen::Unplaced(_))
    }
}

/// Counts against its outlet's backlog until it is dropped.
#[derive(Debug)]
pub(super) struct Parcel {
    batch: Arc<Vec<Seen>>,
    follows_gap: bool,
    bytes: usize,
    backlog: Arc<AtomicUsize>,
}

impl Parcel {
    pub fn iter(&self) -> impl Iterator<Item = &Seen> {
        self.follows_gap.then_some(&Seen::Gap).into_iter().chain(&*self.batch)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.backlog.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[derive(Debug)]
struct Outlet {
    sender: Sender<Parcel>,
    backlog: Arc<AtomicUsize>,
    has_missed: bool,
}

/// The proxy's end.
#[derive(Debug, Default)]
pub(super) struct Feed {
    outlets: Vec<Outlet>,
    batch: Vec<Seen>,
    bytes: usize,
    /// How many have passed, pings aside.
    pub requests: u64,
}

impl Feed {
    pub fn outlet(&mut self) -> Receiver<Parcel> {
        let (sender, receiver) = channel();
        self.outlets.push(Outlet { sender, backlog: Arc::default(), has_missed: false });
        receiver
    }

    pub fn push(&mut self, seen: Seen) {
        self.requests += u64::from(seen.is_request());
        self.bytes += size_of::<Seen>();
        if let Seen::Exchange { request, reply, .. } = &seen {
            self.bytes += request.len() + reply.len();
        }
        self.batch.push(seen);
        if self.bytes >= BATCH_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let (batch, bytes) =
            (Arc::new(std::mem::take(&mut self.batch)), std::mem::take(&mut self.bytes));
        for Outlet { sender, backlog, has_missed } in &mut self.outlets {
            let is_full = backlog.load(Ordering::Relaxed) >= BACKLOG_BYTES;
            let follows_gap = std::mem::replace(has_missed, is_full);
            if !is_full {
                backlog.fetch_add(bytes, Ordering::Relaxed);
                let (batch, backlog) = (batch.clone(), backlog.clone());
                // An outlet that has stopped tells why by itself.
                let _ = sender.send(Parcel { batch, follows_gap, bytes, backlog });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlet_that_falls_behind_misses_requests_and_is_told() {
        let mut feed = Feed::default();
        let (slow, quick) = (feed.outlet(), feed.outlet());
        let mut push = || {
            let (request, reply) = (vec![0; BACKLOG_BYTES / 2], Vec::new());
            feed.push(Seen::Exchange { connection: 0, key: None, request, reply });
            assert_eq!(quick.try_recv().unwrap().iter().count(), 1);
        };
        (0..3).for_each(|_| push());
        assert_eq!(slow.try_iter().count(), 2);
        push();
        assert!(matches!(slow.try_recv().unwrap().iter().next(), Some(Seen::Gap)));
    }
}
