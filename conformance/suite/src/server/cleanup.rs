//! Deleting a run's keys, and seeing that they are gone.

use std::time::{Duration, Instant};

use lockstep_model::stock;

use super::aftermath::Aftermath;
use super::supervisor::Supervisor;
use super::witness;
use crate::console::warn;
use crate::namespace::Namespace;
use crate::target::Event;
use crate::text::abbreviate;

const KEYS_AT_ONCE: usize = 250;
/// Of the keys of a disposable server, so many are read to see that they have gone.
const KEYS_CHECKED: usize = 20;
/// A process that is going down may close a connection, and answer others for a moment longer.
const DYING_TIME: Duration = Duration::from_millis(20);
/// A server may close a connection that has been idle for 25 s.
const SENTINEL_TIME: Duration = Duration::from_secs(20);

impl Supervisor {
    /// Deletes a case's keys, finds out whether the server has survived it, and brings it back if not.
    /// `is_cut_off` says that the server has closed a connection that it should have kept.
    pub(super) fn clean_up<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
        is_cut_off: bool,
    ) -> Aftermath {
        let mut sentinel =
            self.sentinel.take().filter(|(_, since)| since.elapsed() < SENTINEL_TIME);
        std::thread::sleep(DYING_TIME * is_cut_off.into());
        let event = self.remove(keys).err();
        let is_gone = matches!(event, Some(Event::Closed | Event::Unreachable(_)));
        let has_dropped_all = sentinel.as_mut().is_some_and(|(link, _)| link.is_closed());
        // A shell needs a moment to end after its command.
        let exit_status = self.server.launched.as_mut().and_then(|launched| {
            (0..if is_gone { 25 } else { 1 }).find_map(|pauses| {
                std::thread::sleep(DYING_TIME * pauses.min(1));
                launched.exit_status()
            })
        });
        let crash = match (exit_status, &event) {
            (Some(status), _) => Some(format!("its process ended ({status})")),
            (_, Some(Event::Unreachable(cause))) => Some(format!("it no longer listens: {cause}")),
            _ => has_dropped_all
                .then(|| "it also dropped another client, as when its worker restarts".to_owned()),
        };
        let is_unharmed = is_cut_off && sentinel.is_some() && event.is_none() && crash.is_none();
        let aftermath = Aftermath { event, crash, is_unharmed, log: self.server.take_log() };
        if aftermath.is_bad() && !matches!(aftermath.event, Some(Event::Withheld(_))) {
            self.restarts += 1;
            self.revive();
        }
        aftermath
    }

    /// Deletes keys, and at least one, so that this also shows whether the target still answers.
    /// On a running target it then looks whether they are gone.
    pub fn remove<'k>(&mut self, keys: impl IntoIterator<Item = &'k Vec<u8>>) -> Result<(), Event> {
        let timeout = self.timeout;
        let keys: Vec<&[u8]> = keys.into_iter().map(Vec::as_slice).collect();
        let (spare, is_running) =
            (Namespace::fresh().key(b""), self.server.spec.running().is_some());
        let most = if self.is_live() { usize::MAX } else { KEYS_CHECKED * usize::from(is_running) };
        let checked = &keys[..keys.len().min(most)];
        // A fault in pipelining is for its own cases to find, so a few keys go one at a time.
        let at_once = if keys.len() <= 8 && self.lanes == 1 { 1 } else { KEYS_AT_ONCE };
        let mut sentinel = None;
        let gone = self.endpoint().connect(timeout).and_then(|mut link| {
            // What the target answers is for the cases to judge.
            let deletes = keys
                .iter()
                .copied()
                .chain([&spare[..]])
                .map(|it| stock::delete(&stock::string(it)));
            let requests = Vec::from_iter(
                deletes.chain(checked.iter().map(|it| stock::get(&stock::string(it)))),
            );
            let mut replies = Vec::new();
            for batch in requests.chunks(at_once) {
                replies.extend(link.ask_all(batch.iter().cloned(), timeout)?);
            }
            let found = checked.iter().zip(replies.split_off(keys.len() + 1));
            let gone =
                Vec::from_iter(found.filter(|(_, it)| *it == self.missing).map(|(key, _)| *key));
            // If this gets no reply, the next reading covers these requests too.
            let _ = self.read_witness_on(sentinel.insert(Some(link)));
            Ok(gone)
        });
        self.sentinel =
            sentinel.flatten().filter(|_| !self.is_live()).map(|it| (it, Instant::now()));
        let seen_gone = gone.as_deref().unwrap_or_default();
        if seen_gone.len() < checked.len() || !self.undeleted.is_empty() {
            self.undeleted.extend(checked.iter().map(|key| key.to_vec()));
            seen_gone.iter().for_each(|key| _ = self.undeleted.remove(*key));
        }
        if let Some(guard) = &self.server.guard {
            guard.ledger().forget(seen_gone.iter().copied());
        }
        gone.map(drop)
    }

    /// Deletes what an earlier attempt left, and all else that a live target holds but the witness key.
    pub fn remove_leftovers(&mut self) -> Result<(), Event> {
        let mut keys = self.undeleted.clone();
        if let Some(guard) = &self.server.guard {
            keys.extend(guard.ledger().keys().cloned());
        }
        self.witness_key.iter().for_each(|key| _ = keys.remove(key));
        if keys.is_empty() { Ok(()) } else { self.remove(&keys) }
    }

    /// Reads the witness key a last time and deletes it. Says which keys are left on the target, if any.
    pub fn close(&mut self) -> Option<String> {
        if let (Err(Event::Closed | Event::Unreachable(_)), Some(guard)) =
            (self.read_witness(), &self.server.guard)
        {
            let (when, address) =
                (witness::after(guard.ledger().unwitnessed()), self.server.spec.name.as_str());
            guard.note_loss(format!(
                "the server went away {when}, at {address}, and has probably lost its data"
            ));
        }
        self.witness_key = None;
        // Whatever this fails to delete is named below.
        let _ = self.remove_leftovers();
        let left = std::mem::take(&mut self.undeleted);
        if let Some(guard) = &self.server.guard {
            guard.ledger().forget(left.iter().map(Vec::as_slice));
        }
        let example = abbreviate(&left.first()?.escape_ascii().to_string(), 80);
        Some(format!(
            "could not delete {} of the run's keys from {}, such as {example}; the run's prefix is {}",
            left.len(),
            self.server.spec.name.as_str(),
            Namespace::run_prefix()
        ))
    }
}

/// A run that ends in an error still removes its keys.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.close().iter().for_each(|left| warn(left));
    }
}
