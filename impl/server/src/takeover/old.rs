//! The server that is being taken over.
//!
//! A PHP server that crashes is back at once, and empty, so its "missing" proves nothing by itself.
//! But a crash closes every connection. So the takeover leaves a mark in the old store, and each
//! new connection reads that before anything else.

use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use lockstep_php::{Document, Scalar};
use lockstep_wire::{Address, Framing, encode, reply};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::record::KEY;
use crate::link::{Link, get_request};

/// localzet Storage dies at its 1018th connection, so clients share a few.
const CONNECTIONS: usize = 16;
/// A server that is stopping may still accept a connection, and then close it.
const READ_PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(500)];

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("the old server is not running: {0}")]
    Stopped(io::Error),
    #[error("the old server has lost its data since the takeover began")]
    Emptied,
    #[error(
        "an earlier takeover of the old server has left its mark there, so its values may be out of \
         date. If that takeover never cut over and has stopped, run `lockstep call {0} delete {KEY}`"
    )]
    Claimed(Address),
    #[error("the old server does not answer in time")]
    Silent,
    #[error("cannot use the old server: {0}")]
    Broken(#[from] io::Error),
}

impl Trouble {
    /// Whether nothing more can ever be fetched.
    pub fn is_final(&self) -> bool {
        matches!(self, Trouble::Stopped(_) | Trouble::Emptied | Trouble::Claimed(_))
    }
}

pub(super) struct Old {
    address: Address,
    framing: Framing,
    mark: Vec<u8>,
    idle: Mutex<Vec<Link>>,
    seats: Semaphore,
}

/// What to do if the mark is not there.
#[derive(Clone, Copy, PartialEq)]
enum Unmarked {
    Mark,
    MarkAgain,
    Fail,
}

impl Old {
    pub fn new(address: Address, framing: Framing, id: &str) -> Self {
        let mark = Scalar::string(id.as_bytes()).serialize();
        Old { address, framing, mark, idle: Mutex::default(), seats: Semaphore::new(CONNECTIONS) }
    }

    /// Leaves the mark, unless another takeover has.
    pub async fn mark(&self, deadline: Instant) -> Result<(), Trouble> {
        let request = get_request(KEY.as_bytes());
        // A server of 1.x would read a 2.x frame as malformed text, which can crash it.
        let in_1x = async { Link::open(&self.address, Framing::V1).await?.ask(&request).await };
        if self.framing == Framing::V2
            && matches!(timeout(Duration::from_secs(1), in_1x).await, Ok(Ok(_)))
        {
            return Err(io::Error::other("it speaks 1.x, so leave --framing out").into());
        }
        self.ask(&request, Unmarked::Mark, |_| true, deadline).await.map(drop)
    }

    pub async fn unmark(&self, deadline: Instant) -> Result<(), Trouble> {
        let mut request = Vec::new();
        encode::delete(&Scalar::string(KEY.as_bytes()).serialize(), &mut request);
        self.ask(&request, Unmarked::Fail, |_| false, deadline).await.map(drop)
    }

    /// Passes a client's request on, once. `is_clean` says whether the connection may be used
    /// again after that reply.
    pub async fn forward(
        &self,
        payload: &[u8],
        is_clean: impl Fn(&[u8]) -> bool,
        deadline: Instant,
    ) -> Result<Bytes, Trouble> {
        self.ask(payload, Unmarked::MarkAgain, is_clean, deadline).await
    }

    /// The canonical text of what `key` holds. This writes nothing.
    pub async fn fetch(&self, key: &[u8], deadline: Instant) -> Result<Vec<u8>, Trouble> {
        let (request, mut pauses) = (get_request(key), READ_PAUSES.into_iter());
        let text = loop {
            match (self.ask(&request, Unmarked::Fail, |_| true, deadline).await, pauses.next()) {
                (Err(Trouble::Broken(_)), Some(pause)) => sleep(pause).await,
                (outcome, _) => break outcome?,
            }
        };
        let value = Document::parse(&text).map_err(io::Error::other)?;
        Ok(value.root().serialize().map_err(io::Error::other)?)
    }

    async fn ask(
        &self,
        payload: &[u8],
        unmarked: Unmarked,
        is_clean: impl Fn(&[u8]) -> bool,
        deadline: Instant,
    ) -> Result<Bytes, Trouble> {
        let idle = || self.idle.lock().expect("nothing panics while it holds the lock");
        let ask = async {
            let _seat = self.seats.acquire().await;
            let kept = std::iter::from_fn(|| idle().pop())
                .find_map(|mut link| link.is_quiet().then_some(link));
            let mut link = match kept {
                Some(link) => link,
                None => self.connect(unmarked).await?,
            };
            let reply = link.ask(payload).await?;
            idle().extend(is_clean(&reply).then_some(link));
            Ok(reply)
        };
        timeout_at(deadline, ask).await.unwrap_or(Err(Trouble::Silent))
    }

    async fn connect(&self, unmarked: Unmarked) -> Result<Link, Trouble> {
        let mut link =
            Link::open(&self.address, self.framing).await.map_err(|cause| match cause.kind() {
                ErrorKind::ConnectionRefused | ErrorKind::NotFound => Trouble::Stopped(cause),
                _ => cause.into(),
            })?;
        let read = get_request(KEY.as_bytes());
        let mut found = link.ask(&read).await?;
        if found == reply::NULL && unmarked != Unmarked::Fail {
            let mut add = Vec::new();
            encode::add(&Scalar::string(KEY.as_bytes()).serialize(), &self.mark, &mut add);
            if link.ask(&add).await? == reply::TRUE && unmarked == Unmarked::MarkAgain {
                tracing::error!("{}; forwarding goes on", Trouble::Emptied);
            }
            found = link.ask(&read).await?;
        }
        match &*found {
            reply::NULL => Err(Trouble::Emptied),
            mark if mark == self.mark => Ok(link),
            _ => Err(Trouble::Claimed(self.address.clone())),
        }
    }
}
