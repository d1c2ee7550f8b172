//! Deleting a run's keys, and seeing that they are gone.

use std::time::Duration;

use lockstep_php::Scalar;
use lockstep_wire::{encode, frame};

use super::{Session, witness};
use crate::namespace::Namespace;
use crate::suite::{Run, warn};
use crate::text::abbreviate;
use crate::wire::link::Link;
use crate::wire::play::Server;
use crate::wire::script::Event;

const KEYS_AT_ONCE: usize = 500;

impl Session<'_> {
    /// Deletes keys, and at least one, so that this also shows whether the target still answers.
    /// On a running target it then looks whether they are gone.
    pub fn remove<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
        timeout: Duration,
    ) -> Result<(), Event> {
        let keys: Vec<&[u8]> = keys.into_iter().map(Vec::as_slice).collect();
        let (spare, is_running) = (Namespace::fresh().key(b""), !self.target.is_launched());
        let checked = if is_running { &keys[..] } else { &[] };
        let gone = self.endpoint().connect(timeout).and_then(|mut link| {
            delete(&mut link, &[&keys[..], &[&spare[..]]].concat(), timeout)?;
            let gone = absent(&mut link, checked, &self.missing, timeout)?;
            // If this gets no reply, the next reading covers these requests too.
            let _ = self.read_witness_on(&mut Some(link));
            Ok(gone)
        });
        let seen_gone = gone.as_deref().unwrap_or_default();
        if seen_gone.len() < checked.len() || !self.undeleted.is_empty() {
            self.undeleted.extend(checked.iter().map(|key| key.to_vec()));
            seen_gone.iter().for_each(|key| _ = self.undeleted.remove(*key));
        }
        if let Some(guard) = self.target.guard() {
            guard.ledger().forget(seen_gone.iter().copied());
        }
        gone.map(drop)
    }

    /// Deletes what an earlier attempt left, and all else that a live target holds but the witness key.
    pub fn remove_leftovers(&mut self) -> Result<(), Event> {
        let mut keys = self.undeleted.clone();
        if let Some(guard) = self.target.guard() {
            keys.extend(guard.ledger().keys().cloned());
        }
        self.witness_key.iter().for_each(|key| _ = keys.remove(key));
        if keys.is_empty() { Ok(()) } else { self.remove(&keys, self.rules(false).timeout) }
    }

    /// Reads the witness key a last time and deletes it. Says which keys are left on the target, if any.
    pub fn close(&mut self) -> Option<String> {
        if let (Err(Event::Closed | Event::Unreachable(_)), Some(guard)) =
            (self.read_witness(), self.target.guard())
        {
            let (when, address) =
                (witness::after(guard.ledger().unwitnessed()), self.target.address());
            guard.note_loss(format!(
                "the server went away {when}, at {address}, and has probably lost its data"
            ));
        }
        self.witness_key = None;
        // Whatever this fails to delete is named below.
        let _ = self.remove_leftovers();
        let left = std::mem::take(&mut self.undeleted);
        if let Some(guard) = self.target.guard() {
            guard.ledger().forget(left.iter().map(Vec::as_slice));
        }
        let example = abbreviate(&left.first()?.escape_ascii().to_string(), 80);
        Some(format!(
            "could not delete {} of the run's keys from {}, such as {example}; the run's prefix is {}",
            left.len(),
            self.target.address(),
            Namespace::run_prefix()
        ))
    }

    /// Closes the session, and puts what it leaves behind in the report of `run`.
    pub fn close_into(mut self, run: &mut Run) {
        match self.close() {
            Some(left) if self.is_live() => run.complain(left),
            Some(left) => run.note(left),
            None => {}
        }
    }
}

/// A run that ends in an error still removes its keys.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.close().iter().for_each(|left| warn(left));
    }
}

/// Deletes `keys`. What the target answers is for the cases to judge.
fn delete(link: &mut Link, keys: &[&[u8]], timeout: Duration) -> Result<(), Event> {
    ask_for_each(link, keys, encode::delete, timeout, |_, _| {})
}

/// Those of `keys` for which `get` answers `missing`.
fn absent<'k>(
    link: &mut Link,
    keys: &[&'k [u8]],
    missing: &[u8],
    timeout: Duration,
) -> Result<Vec<&'k [u8]>, Event> {
    let mut absent = Vec::new();
    let note = |key, reply: &[u8]| absent.extend((reply == missing).then_some(key));
    ask_for_each(link, keys, encode::get, timeout, note).map(|()| absent)
}

fn ask_for_each<'k>(
    link: &mut Link,
    keys: &[&'k [u8]],
    request: fn(&[u8], &mut Vec<u8>),
    timeout: Duration,
    mut take_reply: impl FnMut(&'k [u8], &[u8]),
) -> Result<(), Event> {
    // A fault in pipelining is for its own cases to find, so a few keys go one at a time.
    for batch in keys.chunks(if keys.len() <= 8 { 1 } else { KEYS_AT_ONCE }) {
        let mut frames = Vec::new();
        for key in batch {
            frame::write_with(&mut frames, |out| request(&Scalar::string(key).serialize(), out));
        }
        link.send(&frames, timeout)?;
        for key in batch {
            match link.next_event(timeout) {
                Event::Reply(reply) => take_reply(key, &reply),
                other => return Err(other),
            }
        }
    }
    Ok(())
}
