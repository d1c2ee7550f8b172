//! Starting a takeover, moving it from one phase to the next, and stopping it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use lockstep_wire::{Address, Command, Framing, Request};
use tokio::sync::{RwLock, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::old::Old;
use super::record::{KEY, Phase, Record};
use super::settle::NOTE_PREFIX;
use super::{PATIENCE, Successor, Takeover, deadline};
use crate::Failure;
use crate::keys::read_keys;
use crate::store::call;

const LOG_EVERY: Duration = Duration::from_secs(60);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// Each costs the old server a copy of a value.
const FETCHES_AHEAD_AT_ONCE: usize = 4;

fn token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

async fn finish(store: &impl Successor, record: &Record) -> Result<(), Failure> {
    Record { phase: Phase::Done, owner: None, ..record.clone() }.write(store).await?;
    store.remove_prefixed(NOTE_PREFIX.as_bytes()).await
}

/// For a server that starts without a takeover: ends the one that `store` was in the middle of, if
/// any. That is refused while the old server still has keys to give.
pub async fn conclude_takeover(store: &impl Successor, framing: Framing) -> Result<(), Failure> {
    let Some(record) = Record::read(store).await? else { return Ok(()) };
    let Record { phase, id, old, .. } = &record;
    match phase {
        Phase::Done => Ok(()),
        Phase::Forwarding => call(store, KEY.as_bytes(), Command::Delete).await.map(drop),
        _ => match Old::new(old.clone(), framing, id).fetch(KEY.as_bytes(), deadline()).await {
            Err(trouble) if trouble.is_final() => finish(store, &record).await,
            _ => Err(format!(
                "the takeover of {old} is unfinished, and keys that only that server holds would \
                 read as missing. Pass --take-over {old} to carry on, or stop that server first"
            )
            .into()),
        },
    }
}

impl<S: Successor> Takeover<S> {
    /// Begins to take over `old` into an empty `store`, or carries on where `store` says it was.
    /// The keys in the file `named_keys` are fetched as soon as the cut is made.
    pub async fn open(
        store: S,
        old: &Address,
        framing: Framing,
        named_keys: Option<PathBuf>,
    ) -> Result<Self, Failure> {
        let named = named_keys.as_deref().map(read_keys).transpose()?.map_or(0, |keys| keys.len());
        let earlier =
            Record::read(&store).await?.filter(|it| it.phase != Phase::Done || it.old == *old);
        let has_crashed = earlier.as_ref().is_some_and(|it| it.owner.is_some());
        let (phase, id) = match earlier {
            None if store.is_empty().await? => (Phase::Forwarding, token()),
            None => return Err(
                "this server's store is not empty, and its keys would hide those of the old one"
                    .into(),
            ),
            Some(Record { phase: Phase::Fetching | Phase::Ending, .. })
                if has_crashed && !S::IS_DURABLE =>
            {
                return Err("the server crashed after the cut, so keys written since its last snapshot \
                    would get their old values back. To go on with the snapshot alone, stop the old \
                    server and leave --take-over out"
                    .into());
            }
            Some(Record { phase, id, .. }) => (phase, id),
        };
        let record = Record { phase, id, owner: Some(token()), old: old.clone() };
        let takeover = Takeover {
            old: Old::new(old.clone(), framing, &record.id),
            phase: watch::Sender::new(phase),
            gate: RwLock::new(()),
            settler: Default::default(),
            progress: Default::default(),
            store,
            record,
            named_keys,
        };
        if phase != Phase::Done {
            takeover.progress.named_keys_left.store(named as u64, Relaxed);
            takeover.enter(phase).await?;
        }
        if has_crashed && S::IS_DURABLE {
            // The earlier owner may be alive. It takes no more commands, but may have some under way.
            sleep(PATIENCE).await;
        }
        if phase == Phase::Forwarding {
            takeover.old.mark(deadline()).await?;
        }
        Ok(takeover)
    }

    /// The first call cuts over. After the second, the takeover ends as soon as the old server stops.
    pub async fn advance(&self) -> Result<(), Failure> {
        let _closed = self.gate.write().await;
        let next = match self.phase() {
            Phase::Forwarding => Phase::Fetching,
            Phase::Fetching => Phase::Ending,
            phase => return Err(format!("the takeover is already {phase}").into()),
        };
        self.require_ownership().await?;
        self.enter(next).await?;
        self.progress.log(self.phase());
        Ok(())
    }

    /// A phase takes effect only once a restart would find it.
    async fn enter(&self, phase: Phase) -> Result<(), Failure> {
        Record { phase, ..self.record.clone() }.write(&self.store).await?;
        self.store.persist().await?;
        self.phase.send_replace(phase);
        Ok(())
    }

    /// Fetches the named keys after the cut, ends the takeover when it may, and logs meanwhile.
    pub async fn attend(&self) {
        let log = async {
            loop {
                self.progress.log(self.phase());
                sleep(LOG_EVERY).await;
            }
        };
        let work = async {
            _ = self.phase.subscribe().wait_for(|phase| *phase >= Phase::Fetching).await;
            let (mut last_cause, mut named_keys_left) = (String::new(), None);
            while self.phase() != Phase::Done {
                if let Err(cause) = self.take_next_step(&mut named_keys_left).await
                    && std::mem::replace(&mut last_cause, cause.to_string()) != cause.to_string()
                {
                    tracing::error!(%cause, "the takeover is held up");
                }
                _ = timeout(RETRY_EVERY, self.phase.subscribe().changed()).await;
            }
        };
        tokio::select! {
            biased;
            () = work => self.progress.log(Phase::Done),
            () = log => {}
        }
    }

    async fn take_next_step(&self, left: &mut Option<VecDeque<Vec<u8>>>) -> Result<(), Failure> {
        if self.phase() == Phase::Ending
            && self.old.fetch(KEY.as_bytes(), deadline()).await.is_err_and(|it| it.is_final())
        {
            let _closed = self.gate.write().await;
            self.require_ownership().await?;
            // First, since notes may go even if this fails.
            self.phase.send_replace(Phase::Done);
            return finish(&self.store, &self.record).await;
        }
        self.fetch_ahead(left).await
    }

    /// A key that fails goes to the end of the line, so that it holds up no other for long.
    async fn fetch_ahead(&self, left: &mut Option<VecDeque<Vec<u8>>>) -> Result<(), Failure> {
        let left = match (left, self.named_keys.clone()) {
            (_, None) => return Ok(()),
            (Some(left), _) if left.is_empty() => return Ok(()),
            (Some(left), _) => left,
            // The file is read anew, since a recording may have grown.
            (left, Some(path)) => {
                left.insert(VecDeque::from_iter(spawn_blocking(move || read_keys(&path)).await??))
            }
        };
        while !left.is_empty() {
            self.require_ownership().await?;
            let fetches =
                left.drain(..left.len().min(FETCHES_AHEAD_AT_ONCE)).map(|key| async move {
                    let request = Request { key: key.as_slice().into(), command: Command::Get };
                    self.settle(&request, deadline()).await.err().map(|cause| (key.clone(), cause))
                });
            let (failed, mut causes): (Vec<_>, Vec<_>) =
                join_all(fetches).await.into_iter().flatten().unzip();
            left.extend(failed);
            self.progress.named_keys_left.store(left.len() as u64, Relaxed);
            causes.pop().map_or(Ok(()), Err)?;
        }
        tracing::info!("the named keys are fetched");
        self.progress.log(self.phase());
        Ok(())
    }

    /// Call this once no command can come any more. The next start may then carry on.
    pub async fn stop(&self) -> Result<(), Failure> {
        let (_closed, phase) = (self.gate.write().await, self.phase());
        if phase == Phase::Done || self.require_ownership().await.is_err() {
            return Ok(());
        }
        self.progress.log(phase);
        if phase == Phase::Forwarding
            && let Err(cause) = self.old.unmark(deadline()).await
        {
            tracing::warn!(%cause, "cannot remove the takeover's mark");
        }
        Record { phase, owner: None, ..self.record.clone() }.write(&self.store).await
    }
}
