//! Taking the place of a running server, without losing a key.
//!
//! At first every request is forwarded to the old server. After the cut, commands run on the new
//! store, and each key is fetched the first time that a command needs its value.

mod old;
mod phases;
mod progress;
mod record;
mod settle;

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use lockstep_wire::{Command, Refusal, Request, reply};
use tokio::sync::{RwLock, watch};
use tokio::time::{Instant, timeout_at};

use self::old::{Old, Trouble};
pub use self::phases::conclude_takeover;
use self::progress::Progress;
use self::record::{KEY, Phase, Record};
use self::settle::Settler;
use crate::link::get_request;
use crate::{Failure, Metrics, Replies, Store, Successor, Usage};

/// The stock client gives up after five seconds but keeps its socket, and would take a late reply
/// for that of its next command. So a command must fail before then.
const PATIENCE: Duration = Duration::from_secs(3);

fn deadline() -> Instant {
    Instant::now() + PATIENCE
}

/// A store that takes over from another server.
pub struct Takeover<S> {
    store: S,
    old: Old,
    /// As this process first wrote it.
    record: Record,
    phase: watch::Sender<Phase>,
    /// Commands hold this open, and the phase changes only while it is closed.
    gate: RwLock<()>,
    settler: Settler,
    named_keys: Option<PathBuf>,
    progress: Progress,
}

impl<S: Successor> Takeover<S> {
    fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    /// Servers that share a store do not share their locks, so only the latest to start may go on.
    async fn require_ownership(&self) -> Result<(), Failure> {
        let is_owner =
            Record::read(&self.store).await?.is_some_and(|it| it.owner == self.record.owner);
        Ok(is_owner.ok_or("another server on this store has carried on with the takeover")?)
    }

    async fn forward(
        &self,
        payload: &[u8],
        request: Option<&Request<'_>>,
        replies: &mut Replies,
        deadline: Instant,
    ) -> Result<(), Failure> {
        if let Some(Request { key, command: Command::Increment(None) }) = request {
            // If the key exists, this step would crash the old server.
            let value = self.old.forward(&get_request(key), |_| true, deadline).await?;
            (value == reply::NULL).ok_or(Refusal::StepType)?;
            replies.push(reply::FALSE);
            return Ok(());
        }
        let command = request.map(|request| &request.command);
        // A `get` may well find those words.
        let is_refusal =
            |answer: &[u8]| command != Some(&Command::Get) && reply::is_refusal(answer);
        // A fork's command may be answered more than once.
        let is_clean = |answer: &[u8]| command.is_some() && !is_refusal(answer);
        let answer = self.old.forward(payload, is_clean, deadline).await?;
        command.inspect(|command| replies.note_answer(command, &answer));
        let outcome = (!is_refusal(&answer)).ok_or("the old server refused a request");
        replies.push_bytes(answer);
        Ok(outcome?)
    }

    /// See [`Settler::prepare`].
    async fn settle(&self, request: &Request<'_>, deadline: Instant) -> Result<bool, Failure> {
        let fetch = async {
            let value = match self.old.fetch(&request.key, deadline).await {
                Err(trouble) if trouble.is_final() && self.phase() == Phase::Ending => {
                    reply::NULL.into()
                }
                value => value?,
            };
            self.progress.count_fetch(value != reply::NULL);
            Ok(value)
        };
        self.settler.prepare(&self.store, request, fetch).await
    }
}

impl<S: Successor> Store for Takeover<S> {
    fn is_relaying(&self) -> bool {
        self.phase() != Phase::Done
    }

    async fn relay(
        &self,
        payload: &[u8],
        request: Option<&Request<'_>>,
        replies: &mut Replies,
    ) -> Result<bool, Failure> {
        let (deadline, is_foreign_command) = (deadline(), self.progress.look_for_foreign(payload));
        let _open = timeout_at(deadline, self.gate.read()).await.map_err(|_| Trouble::Silent)?;
        match (self.phase(), request) {
            (Phase::Forwarding, _) if request.is_some() || is_foreign_command => {
                self.require_ownership().await?;
                self.forward(payload, request, replies, deadline).await?;
            }
            (Phase::Fetching | Phase::Ending, Some(request)) => {
                self.require_ownership().await?;
                match self.settle(request, deadline).await? {
                    true => replies.push(reply::TRUE),
                    false => _ = self.store.execute(std::slice::from_ref(request), replies).await?,
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        self.store.execute(requests, replies).await
    }

    async fn execute_long(
        &self,
        request: &Request<'_>,
        frame: &Bytes,
        replies: &mut Replies,
    ) -> Result<(), Failure> {
        self.store.execute_long(request, frame, replies).await
    }

    fn usage(&self) -> Option<Usage> {
        self.store.usage()
    }

    async fn troubles(&self) -> Vec<String> {
        let ask_old = async {
            let (_open, mark) = (self.gate.read().await, KEY.as_bytes());
            match self.phase() {
                Phase::Forwarding => {
                    self.old.forward(&get_request(mark), |_| true, deadline()).await.err()
                }
                Phase::Fetching => self.old.fetch(mark, deadline()).await.err(),
                Phase::Ending | Phase::Done => None,
            }
        };
        let (mut troubles, old) = tokio::join!(self.store.troubles(), ask_old);
        troubles.extend(old.map(|trouble| trouble.to_string()));
        troubles
    }

    fn report(&self, metrics: &mut Metrics) {
        self.store.report(metrics);
        self.progress.report(self.phase(), metrics);
    }
}
