use std::collections::VecDeque;
use std::fmt::NumBuffer;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use lockstep_wire::frame::HEADER_BYTES;
use lockstep_wire::{Command, Framing, reply};
use tokio::io::AsyncWrite;

/// The most that one system call moves, so that a large value does not hold up other connections.
const WRITE_BYTES: usize = 512 << 10;
const WRITE_SLICES: usize = 32;
/// Room for the replies to a short pipeline.
const FIRST_BYTES: usize = 1 << 10;

/// The replies that wait to be written to one connection.
#[derive(Debug, Default)]
pub struct Replies {
    framing: Framing,
    /// What goes out before `tail`, and whether each piece belongs to the store.
    queue: VecDeque<(Bytes, bool)>,
    queued_bytes: usize,
    shared_bytes: usize,
    tail: BytesMut,
    /// The length at which the present batch of requests should stop.
    full_at: usize,
    /// Since the server last counted them.
    pub(crate) failed_cas: u32,
}

impl Replies {
    pub(crate) fn new(framing: Framing) -> Self {
        Replies { framing, ..Replies::default() }
    }

    /// Adds a reply by copying its payload.
    #[inline]
    pub fn push(&mut self, payload: &[u8]) {
        self.push_parts([payload]);
    }

    /// Adds a reply that is a PHP string.
    #[inline]
    pub(crate) fn push_string(&mut self, content: &[u8]) {
        let mut digits = NumBuffer::new();
        let length = content.len().format_into(&mut digits);
        self.push_parts([b"s:", length.as_bytes(), b":\"", content, b"\";"]);
    }

    #[inline(always)]
    fn push_parts<const N: usize>(&mut self, parts: [&[u8]; N]) {
        let length = parts.iter().map(|part| part.len()).sum();
        let header = self.framing.header(length);
        if self.tail.capacity() == 0 {
            self.tail = BytesMut::with_capacity(FIRST_BYTES.max(header.len() + length));
        }
        self.tail.extend_from_slice(&header);
        for part in parts {
            self.tail.extend_from_slice(part);
        }
    }

    /// Adds a reply without copying its payload.
    pub fn push_shared(&mut self, payload: Bytes) {
        self.tail.extend_from_slice(&self.framing.header(payload.len()));
        self.queued_bytes += self.tail.len() + payload.len();
        self.shared_bytes += payload.len();
        self.queue.extend([(self.tail.split().freeze(), false), (payload, true)]);
    }

    /// Adds a reply. A short one is cheaper to copy than to write from where it is.
    pub(crate) fn push_bytes(&mut self, payload: Bytes) {
        if payload.len() < 4096 { self.push(&payload) } else { self.push_shared(payload) }
    }

    /// Notes the answer to a command, for the metrics.
    #[inline]
    pub(crate) fn note_answer(&mut self, command: &Command<'_>, payload: &[u8]) {
        if matches!(command, Command::Cas { .. }) && payload == reply::FALSE {
            self.failed_cas += 1;
        }
    }

    /// The payload of the only reply.
    pub(crate) fn into_payload(mut self) -> Bytes {
        let shared = self.queue.pop_back().map(|(payload, _)| payload);
        shared.unwrap_or_else(|| self.tail.split_off(HEADER_BYTES).freeze())
    }

    /// Whether these should be written before more requests run.
    pub fn is_full(&self) -> bool {
        self.len() >= self.full_at
    }

    /// Starts a batch that is full after so many more bytes.
    pub(crate) fn allow(&mut self, bytes: usize) {
        self.full_at = self.len() + bytes;
    }

    pub(crate) fn len(&self) -> usize {
        self.queued_bytes + self.tail.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that are held here and nowhere else.
    pub(crate) fn copied_bytes(&self) -> usize {
        self.len() - self.shared_bytes
    }

    /// Writes some of the replies, of which there must be some.
    pub(crate) fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        let written = ready!(if self.queue.is_empty() {
            Pin::new(stream).poll_write(context, &self.tail[..self.tail.len().min(WRITE_BYTES)])
        } else {
            let (mut slices, mut count, mut room) =
                ([IoSlice::new(&[]); WRITE_SLICES], 0, WRITE_BYTES);
            let pieces = self.queue.iter().map(|(piece, _)| &piece[..]).chain([&self.tail[..]]);
            for (slice, piece) in slices.iter_mut().zip(pieces) {
                *slice = IoSlice::new(&piece[..piece.len().min(room)]);
                (count, room) = (count + 1, room - slice.len());
            }
            Pin::new(stream).poll_write_vectored(context, &slices[..count])
        })?;
        if written == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        self.advance(written);
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, mut written: usize) {
        while written > 0
            && let Some((piece, is_shared)) = self.queue.front_mut()
        {
            let taken = written.min(piece.len());
            piece.advance(taken);
            written -= taken;
            self.queued_bytes -= taken;
            self.shared_bytes -= if *is_shared { taken } else { 0 };
            if piece.is_empty() {
                self.queue.pop_front();
            }
        }
        if written == self.len() {
            // An idle connection holds no buffer.
            *self = Replies::new(self.framing);
        } else {
            self.tail.advance(written);
        }
    }
}
