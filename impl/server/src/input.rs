//! The bytes that a connection has received and not yet run. Memory follows what has arrived,
//! never what a header claims, and an idle connection holds none.

use std::io;

use bytes::{BufMut, Bytes};
use futures_util::FutureExt;
use lockstep_wire::Framing;
use lockstep_wire::frame::HEADER_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Short frames are read this much at a time. A longer frame gets a buffer of its own.
pub(crate) const SHORT_BYTES: usize = 64 << 10;
/// The most that one system call moves, so that a large value does not hold up other connections.
const READ_BYTES: usize = 512 << 10;
/// Pages that nothing has been read into cost no memory, so a buffer can grow in few, large steps.
const GROWTH: usize = 8;

#[derive(Debug)]
pub(crate) struct Input {
    framing: Framing,
    bytes: Vec<u8>,
}

impl Input {
    pub fn new(framing: Framing) -> Self {
        Input { framing, bytes: Vec::new() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn claimed(&self) -> Option<usize> {
        self.framing.claimed_length(&self.bytes)
    }

    /// The bytes that must arrive before the unfinished frame, or at least its header, is whole.
    pub fn missing(&self) -> usize {
        let whole = if self.bytes.is_empty() { 0 } else { self.claimed().unwrap_or(HEADER_BYTES) };
        whole.saturating_sub(self.bytes.len())
    }

    /// Reads up to `limit` bytes, which is not 0, if any are there. Gives 0 at the end of the stream.
    pub fn read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        limit: usize,
    ) -> Option<io::Result<usize>> {
        let (length, capacity) = (self.bytes.len(), self.bytes.capacity());
        if length == capacity || capacity < SHORT_BYTES {
            let wanted = self.claimed().unwrap_or(0).min(GROWTH * length).max(SHORT_BYTES);
            self.bytes.reserve_exact(wanted - length);
        }
        let room = (self.bytes.capacity() - length).min(limit).min(READ_BYTES);
        stream.read_buf(&mut (&mut self.bytes).limit(room)).now_or_never()
    }

    /// Takes the buffer, if it is exactly one long frame.
    pub fn take_long_frame(&mut self) -> Option<Bytes> {
        let length = self.bytes.len();
        (length > SHORT_BYTES && self.claimed() == Some(length))
            .then(|| std::mem::take(&mut self.bytes).into())
    }

    /// Drops the first `count` bytes, and gives back the room that the rest does not need.
    pub fn consume(&mut self, count: usize) {
        let rest = &self.bytes[count..];
        if count > 0 || rest.len() < self.bytes.capacity() / GROWTH {
            self.bytes = rest.to_vec();
        }
    }
}
