//! From what the proxy saw to entries that replay on any store, whatever either held before.
//!
//! The server is never asked what it holds. Until a request or a reply shows a key's value, each
//! request for that key is preceded by a `given`: a value that explains its reply.

use std::collections::HashSet;

use lockstep_model::commands::{Command, NULL, TRUE, step};
use lockstep_model::request::{Request, interpret};
use lockstep_model::{frame, stock};
use lockstep_php::{Document, Number, Scalar};

use crate::entry::{Entry, KeyId, is_refusal};
use crate::feed::Seen;
use lockstep_suite::server::vector::given;

/// Between this many keys and twice as many are remembered. Forgetting one only costs a `given`.
const REMEMBERED_KEYS: usize = 1_800_000;
/// Stands in for a value of which it is only known that it exists, or that it is not some other.
pub(super) const UNSEEN: &[u8] = br#"s:12:"(never seen)";"#;

#[derive(Debug, Default)]
pub(super) struct Transcriber {
    /// The keys whose values follow from the entries so far.
    known: HashSet<KeyId>,
    known_earlier: HashSet<KeyId>,
    /// Requests that have become entries.
    pub kept: u64,
    /// Requests that could not be made to replay.
    pub left_out: u64,
}

/// What a key must have held for a request to get its reply.
struct Premise {
    given: Option<Vec<u8>>,
    /// The key's value is known after the request.
    is_conclusive: bool,
}

impl Transcriber {
    /// The entries for `seen`: none, its own, or a `given` and its own.
    pub fn transcribe<'a>(&mut self, seen: &'a Seen) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let entry = |connection: &u32, request, reply: Option<&'a [u8]>, is_given| Entry {
            connection: *connection,
            request,
            reply: reply.map(Into::into),
            is_given,
            line: 0,
        };
        let mut entries = [None, None];
        match seen {
            Seen::Exchange { connection, key, request, reply } => {
                let Some(given) = self.prepare(*key, request, reply) else {
                    self.left_out += 1;
                    return entries.into_iter().flatten();
                };
                self.kept += 1;
                entries[0] = given.map(|given| entry(connection, given.into(), Some(TRUE), true));
                entries[1] = Some(entry(connection, request.into(), Some(reply), false));
            }
            Seen::Ping { connection } => {
                entries[0] = Some(entry(connection, frame::PING.into(), None, false));
            }
            Seen::Unplaced(key) => {
                self.left_out += 1;
                self.forget(*key);
            }
            Seen::Gap => self.forget(None),
        }
        entries.into_iter().flatten()
    }

    /// Forgets one key, or all.
    pub fn forget(&mut self, key: Option<KeyId>) {
        for keys in [&mut self.known, &mut self.known_earlier] {
            match key {
                Some(key) => drop(keys.remove(&key)),
                None => *keys = HashSet::new(),
            }
        }
    }

    /// The request of the `given` that an exchange needs, if any. `None` if it cannot replay.
    fn prepare(
        &mut self,
        key: Option<KeyId>,
        request: &[u8],
        reply: &[u8],
    ) -> Option<Option<Vec<u8>>> {
        if key.is_some_and(|key| self.known.contains(&key)) || is_refusal(request, reply) {
            return Some(None);
        }
        let Some(key) = key else {
            self.forget(None);
            return Some(None);
        };
        let Premise { given, is_conclusive } = if self.known_earlier.contains(&key) {
            Premise { given: None, is_conclusive: true }
        } else {
            premise(request, reply)?
        };
        if is_conclusive {
            if self.known.len() >= REMEMBERED_KEYS {
                self.known_earlier = std::mem::take(&mut self.known);
            }
            self.known.insert(key);
        }
        Some(given)
    }
}

fn premise(request: &[u8], reply: &[u8]) -> Option<Premise> {
    let Request::Command { key, command } = interpret(request) else {
        return Some(Premise { given: None, is_conclusive: false });
    };
    let (before, is_right_if_unexplained) = match &command {
        Command::Set { .. } | Command::Delete => {
            return Some(Premise { given: None, is_conclusive: true });
        }
        Command::Get => (Some(reply.to_vec()), false),
        Command::Increment { step } => {
            let sum = Document::parse(reply).ok().and_then(|sum| sum.root().scalar()?.numeric());
            (sum.zip(*step).map(difference), sum.is_some())
        }
        Command::Add { .. } => (None, false),
        // A digest does not give the value away.
        Command::Cas { .. } => (None, reply == TRUE),
    };
    let candidates = [before.as_deref(), Some(NULL), Some(UNSEEN)];
    let explanation = candidates.into_iter().flatten().find_map(|held| {
        let effect = step(held, &command).filter(|effect| effect.reply == reply)?;
        let is_shown = held != UNSEEN && !matches!(command, Command::Cas { .. });
        Some((renumbered(held)?, is_shown || effect.write.is_some()))
    });
    // A reply that nothing explains is kept, for a replay to show.
    let (value, is_conclusive) =
        explanation.or_else(|| (!is_right_if_unexplained).then(|| (NULL.to_vec(), false)))?;
    Some(Premise { given: Some(given(&Scalar::string(&key).serialize(), &value)), is_conclusive })
}

fn difference((sum, step): (Number, Number)) -> Vec<u8> {
    let opposite = match step {
        Number::Int(int) => Number::Int(int.wrapping_neg()),
        Number::Float(float) => Number::Float(-float),
    };
    Scalar::from(sum + opposite).serialize()
}

/// A reply as the value of a `set`.
fn renumbered(value: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    Document::parse(value).ok()?.root().write(stock::VALUE_SLOT, &mut out).ok()?;
    Some(out)
}

#[cfg(test)]
mod tests {
    use lockstep_model::commands::md5_hex;
    use lockstep_model::storage::Storage;

    use super::*;

    /// A store that holds anything, a client that does anything, and a proxy that misses some of it.
    #[test]
    fn entries_replay_whatever_both_stores_held() {
        let values = ["N;", "i:5;", "d:0.1;", "b:0;", r#"s:1:"7";"#, "i:9223372036854775807;"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut request = || {
            let key = format!("i:{};", random.u8(..4)).into_bytes();
            let [old, new] = [(); 2].map(|()| values[random.usize(..values.len())].as_bytes());
            let digest = md5_hex(old).into_bytes();
            let request = match random.u8(..7) {
                0 => stock::get(&key),
                1 => stock::set(&key, new),
                2 => stock::set(&key, b"a:2:{i:0;i:1;i:1;R:5;}"),
                3 => stock::add(&key, new),
                4 => stock::increment(&key, new),
                5 => stock::cas(&key, &digest, new),
                _ => stock::delete(&key),
            };
            (KeyId::of(&key), request, random.u8(..8) == 0)
        };
        let (mut original, mut copy) = (Storage::default(), Storage::default());
        let (mut transcriber, mut missed) = (Transcriber::default(), 0);
        for _ in 0..20_000 {
            let (key, request, is_missed) = request();
            let reply = original.serve(&interpret(&request)).reply.unwrap();
            missed += u64::from(is_missed);
            let seen = match is_missed {
                true => Seen::Unplaced(Some(key)),
                false => Seen::Exchange { connection: 0, key: Some(key), request, reply },
            };
            for entry in transcriber.transcribe(&seen) {
                assert_eq!(
                    copy.serve(&interpret(&entry.request)).reply.as_deref(),
                    entry.reply.as_deref()
                );
            }
        }
        assert_eq!(transcriber.kept + transcriber.left_out, 20_000);
        assert!(transcriber.left_out - missed < 100, "{}", transcriber.left_out - missed);
    }
}
