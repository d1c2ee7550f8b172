//! Deleting a run's keys, and seeing that they are gone.

use std::time::Duration;

use lockstep_model::stock;

use super::supervisor::Supervisor;
use super::witness;
use crate::console::warn;
use crate::namespace::Namespace;
use crate::target::{Event, Link};
use crate::text::abbreviate;

const KEYS_AT_ONCE: usize = 500;

impl Supervisor {
    /// Deletes keys, and at least one, so that this also shows whether the target still answers.
    /// On a running target it then looks whether they are gone.
    pub fn remove<'k>(&mut self, keys: impl IntoIterator<Item = &'k Vec<u8>>) -> Result<(), Event> {
        let timeout = self.timeout;
        let keys: Vec<&[u8]> = keys.into_iter().map(Vec::as_slice).collect();
        let (spare, is_running) =
            (Namespace::fresh().key(b""), self.server.spec.running().is_some());
        let checked = if is_running { &keys[..] } else { &[] };
        let gone = self.endpoint().connect(timeout).and_then(|mut link| {
            // What the target answers is for the cases to judge.
            ask_for_each(&mut link, &[&keys[..], &[&spare[..]]].concat(), stock::delete, timeout)?;
            let found = checked.iter().zip(ask_for_each(&mut link, checked, stock::get, timeout)?);
            let gone =
                Vec::from_iter(found.filter(|(_, it)| *it == self.missing).map(|(key, _)| *key));
            // If this gets no reply, the next reading covers these requests too.
            let _ = self.read_witness_on(&mut Some(link));
            Ok(gone)
        });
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

/// The replies to `request` for each of `keys`.
fn ask_for_each(
    link: &mut Link,
    keys: &[&[u8]],
    request: fn(&[u8]) -> Vec<u8>,
    timeout: Duration,
) -> Result<Vec<Vec<u8>>, Event> {
    let mut replies = Vec::new();
    // A fault in pipelining is for its own cases to find, so a few keys go one at a time.
    for batch in keys.chunks(if keys.len() <= 8 { 1 } else { KEYS_AT_ONCE }) {
        replies
            .extend(link.ask_all(batch.iter().map(|key| request(&stock::string(key))), timeout)?);
    }
    Ok(replies)
}
