//! The bytes on their way in one direction of a relayed connection.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

const READ_BYTES: usize = 4 << 10;
/// A larger buffer is given back as soon as it is empty.
const KEPT_BYTES: usize = 1 << 20;

/// A TCP or unix connection.
pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// Bytes leave once the relay has looked at them, and never change.
#[derive(Debug, Default)]
pub(super) struct Pipe {
    bytes: Vec<u8>,
    passed: usize,
    written: usize,
    /// Its source will send no more.
    pub is_ended: bool,
    /// Its destination takes no more, so what is passed is dropped.
    pub is_broken: bool,
}

impl Pipe {
    /// What the relay has yet to pass.
    pub fn held(&self) -> &[u8] {
        &self.bytes[self.passed..]
    }

    pub fn pass(&mut self, count: usize) {
        self.passed += count;
    }

    /// How much has been passed, and not yet taken by the destination.
    pub fn backlog(&self) -> usize {
        self.passed - self.written
    }

    /// Reads once, and says whether anything happened.
    pub fn fill(&mut self, source: &mut dyn Stream, context: &mut Context<'_>) -> bool {
        if self.is_ended {
            return false;
        }
        self.bytes.reserve(READ_BYTES);
        let Poll::Ready(read) = pin!(source.read_buf(&mut self.bytes)).poll(context) else {
            return false;
        };
        self.is_ended = !matches!(read, Ok(1..));
        true
    }

    /// Writes once, and says whether anything happened.
    pub fn drain(&mut self, destination: &mut dyn Stream, context: &mut Context<'_>) -> bool {
        if self.backlog() == 0 {
            return false;
        }
        if !self.is_broken {
            match Pin::new(destination).poll_write(context, &self.bytes[self.written..self.passed])
            {
                Poll::Ready(Ok(count @ 1..)) => self.written += count,
                Poll::Ready(_) => self.is_broken = true,
                Poll::Pending => return false,
            }
        }
        if self.is_broken {
            self.written = self.passed;
        }
        if self.written >= self.bytes.len() / 2 {
            self.bytes.drain(..self.written);
            self.passed -= std::mem::take(&mut self.written);
            if self.bytes.is_empty() && self.bytes.capacity() > KEPT_BYTES {
                self.bytes = Vec::new();
            }
        }
        true
    }
}
