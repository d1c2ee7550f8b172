//! The account of a live target's connections and heap, kept from the bytes that are sent to it.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use lockstep_model::frame::{self, Framing};

use super::breach::Breach;
use super::heap::{Size, key_heap_bytes};
use super::ordinary::{Access, MAX_KEY_BYTES, SHORT_REPLY_BYTES, access};

/// The most connections at once.
pub const MAX_CONNECTIONS: usize = 32;
/// For keys, values, requests and replies. The rest of the promised 4 MiB is left for what the
/// framework keeps by itself: its connections, and a cache of the last 512 short requests.
pub const HEAP_BYTES: usize = 2_500_000;
/// Few, because the key that fills PHP's table of all keys makes it double, at a cost that depends on
/// how many the application has.
pub const MAX_KEYS: usize = 2500;
/// Only what stores nothing may use this too, so that a full account can still be cleaned up.
const CLEANUP_BYTES: usize = MAX_KEY_BYTES + 20_000;

/// What a run has open on a live target, and has made it hold. When in doubt, it counts too much.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    /// The largest value that each key was offered: a write may fail, or lose a race.
    keys: HashMap<Vec<u8>, Size>,
    stored_bytes: usize,
    /// The copies that PHP makes while it serves the largest request. It serves one at a time.
    copied_bytes: usize,
    connections: BTreeMap<usize, Connection>,
    requests: u64,
    unwitnessed: Option<[Sent; 2]>,
}

/// A request that has left.
#[derive(Debug, Clone)]
pub struct Sent {
    /// Its place among all that the run has sent this target, from 1.
    pub number: u64,
    /// Its payload.
    pub payload: Vec<u8>,
}

#[derive(Debug, Clone, Default)]
struct Connection {
    framing: Framing,
    /// The bytes since the last whole frame.
    unfinished: Vec<u8>,
    /// How long each reply may be that has not been read.
    unread: VecDeque<usize>,
    unread_bytes: usize,
    /// The server takes requests as they come, so it buffers only one.
    longest_frame: usize,
}

impl Connection {
    fn buffered_bytes(&self) -> usize {
        self.longest_frame + self.unread_bytes
    }
}

impl Ledger {
    /// Opens a connection, and gives its number.
    pub fn open(&mut self, framing: Framing) -> Result<usize, Breach> {
        let free = (0..MAX_CONNECTIONS).find(|number| !self.connections.contains_key(number));
        let number = free.ok_or(Breach::Connections)?;
        self.connections.insert(number, Connection { framing, ..Connection::default() });
        Ok(number)
    }

    /// Closes one.
    pub fn close(&mut self, connection: usize) {
        self.connections.remove(&connection);
    }

    /// Whether every frame that was begun has been finished.
    pub fn is_between_frames(&self, connection: usize) -> bool {
        self.connections[&connection].unfinished.is_empty()
    }

    /// Whether a request has been sent whose reply has not been read.
    pub fn awaits_replies(&self, connection: usize) -> bool {
        !self.connections[&connection].unread.is_empty()
    }

    /// Takes the next bytes of a connection into account. After an error they must not be sent, and
    /// the connection admits no more.
    pub fn admit(&mut self, number: usize, bytes: &[u8]) -> Result<(), Breach> {
        let mut connection = self.connections.remove(&number).expect("it is open");
        let mut stream = std::mem::take(&mut connection.unfinished);
        stream.extend_from_slice(bytes);
        let mut rest = &stream[..];
        let outcome = self.admit_frames(&mut connection, &mut rest);
        stream.drain(..stream.len() - rest.len());
        self.connections.insert(number, Connection { unfinished: stream, ..connection });
        outcome
    }

    fn admit_frames(&mut self, own: &mut Connection, stream: &mut &[u8]) -> Result<(), Breach> {
        let others: usize = self.connections.values().map(Connection::buffered_bytes).sum();
        while let Some(length) = own.framing.claimed_length(stream) {
            (length <= HEAP_BYTES).ok_or(Breach::Heap)?;
            own.longest_frame = own.longest_frame.max(length);
            let mut rest = *stream;
            match own.framing.take(&mut rest, usize::MAX).map_err(|_| Breach::Request)? {
                Some(frame::PING) => self.requests += 1,
                Some(payload) => self.admit_request(own, others, payload)?,
                None => {
                    let held = self.stored_bytes + self.copied_bytes + others;
                    let fits = held + own.buffered_bytes() <= HEAP_BYTES + CLEANUP_BYTES;
                    return fits.ok_or(Breach::Heap);
                }
            }
            *stream = rest;
        }
        Ok(())
    }

    fn admit_request(
        &mut self,
        own: &mut Connection,
        buffered_elsewhere: usize,
        payload: &[u8],
    ) -> Result<(), Breach> {
        let (key, access) = access(payload)?;
        let is_full = self.keys.len() >= MAX_KEYS;
        let held = self.keys.get_mut(key);
        let old = held.as_deref().copied().unwrap_or_default();
        let (mut stored, mut reply) = (self.stored_bytes, SHORT_REPLY_BYTES);
        let mut limit = HEAP_BYTES + CLEANUP_BYTES;
        let new = match access {
            Access::Get => {
                reply = reply.max(frame::HEADER_BYTES + old.text);
                old
            }
            // Its heap counts until the key is seen to be gone.
            Access::Delete => Size { text: 0, ..old },
            Access::Write(_) if is_full && held.is_none() => return Err(Breach::Heap),
            Access::Write(Size { text, heap }) => {
                stored += heap.saturating_sub(old.heap);
                stored += if held.is_none() { key_heap_bytes(key.len()) } else { 0 };
                limit = HEAP_BYTES;
                Size { text: text.max(old.text), heap: heap.max(old.heap) }
            }
        };
        let copied = self.copied_bytes.max(copies(key, new));
        if stored + copied + buffered_elsewhere + own.buffered_bytes() + reply > limit {
            return Err(Breach::Heap);
        }
        match held {
            Some(held) => *held = new,
            None if matches!(access, Access::Write(_)) => drop(self.keys.insert(key.to_vec(), new)),
            None => {}
        }
        (self.stored_bytes, self.copied_bytes) = (stored, copied);
        own.unread.push_back(reply);
        own.unread_bytes += reply;
        self.note_sent(payload);
        Ok(())
    }

    fn note_sent(&mut self, payload: &[u8]) {
        self.requests += 1;
        let sent = || Sent { number: self.requests, payload: payload.to_vec() };
        match &mut self.unwitnessed {
            Some([_, last]) => {
                last.number = self.requests;
                payload.clone_into(&mut last.payload);
            }
            None => self.unwitnessed = Some([sent(), sent()]),
        }
    }

    /// So many more replies have been read on a connection.
    pub fn note_replies(&mut self, connection: usize, count: usize) {
        let own = self.connections.get_mut(&connection).expect("it is open");
        own.unread_bytes -= own.unread.drain(..count.min(own.unread.len())).sum::<usize>();
        if own.unread.is_empty() && own.unfinished.is_empty() {
            own.longest_frame = 0;
        }
    }

    /// The keys that were written, and have not been seen to be gone.
    pub fn keys(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.keys.keys()
    }

    /// These keys have been seen to be gone.
    pub fn forget<'k>(&mut self, keys: impl IntoIterator<Item = &'k [u8]>) {
        for key in keys {
            if let Some(size) = self.keys.remove(key) {
                self.stored_bytes -= key_heap_bytes(key.len()) + size.heap;
            }
        }
        let copied = self.keys.iter().map(|(key, size)| copies(key, *size));
        self.copied_bytes = copied.max().unwrap_or(0);
    }

    /// The first and the last request since [`Ledger::note_witnessed`].
    pub fn unwitnessed(&self) -> Option<[Sent; 2]> {
        self.unwitnessed.clone()
    }

    /// The target has been seen to have its data still.
    pub fn note_witnessed(&mut self) {
        self.unwitnessed = None;
    }
}

/// The payload apart from its frame, and the new value beside the old.
fn copies(key: &[u8], size: Size) -> usize {
    key.len() + size.text + size.heap
}
