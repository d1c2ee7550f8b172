//! Deleting a run's keys, and seeing that they are gone.

use std::time::Duration;

use lockstep_php::Scalar;
use lockstep_wire::{encode, frame};

use super::link::Link;
use super::script::Event;

const KEYS_AT_ONCE: usize = 500;

/// Deletes `keys`. What the target answers is for the cases to judge.
pub(super) fn delete(link: &mut Link, keys: &[&[u8]], timeout: Duration) -> Result<(), Event> {
    ask_for_each(link, keys, encode::delete, timeout, |_, _| {})
}

/// Those of `keys` for which `get` answers `missing`.
pub(super) fn absent<'k>(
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
