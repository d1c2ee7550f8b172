use std::io::{self, IoSlice};

use bytes::Bytes;
use lockstep_wire::Framing;
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// With this much waiting, a connection's requests stop running until its client has read it.
const FULL_BYTES: usize = 128 << 10;

/// The replies that wait to be written to one connection.
#[derive(Debug, Default)]
pub struct Replies {
    framing: Framing,
    copied: Vec<u8>,
    /// Payloads that are written from where they are stored, each after so many bytes of `copied`.
    shared: Vec<(usize, Bytes)>,
    shared_bytes: usize,
}

impl Replies {
    pub(crate) fn new(framing: Framing) -> Self {
        Replies { framing, ..Replies::default() }
    }

    /// Adds a reply by copying its payload.
    pub fn push(&mut self, payload: &[u8]) {
        self.framing.write(payload, &mut self.copied);
    }

    /// Adds a reply without copying its payload.
    pub fn push_shared(&mut self, payload: Bytes) {
        self.copied.extend_from_slice(&self.framing.header(payload.len()));
        self.shared_bytes += payload.len();
        self.shared.push((self.copied.len(), payload));
    }

    /// Whether these should be written before more requests run.
    pub fn is_full(&self) -> bool {
        self.copied.len() + self.shared_bytes >= FULL_BYTES
    }

    pub(crate) async fn flush(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        if self.shared.is_empty() {
            stream.write_all(&self.copied).await?;
        } else {
            write_all_vectored(stream, &mut self.slices()).await?;
            self.shared.clear();
            self.shared_bytes = 0;
        }
        self.copied.clear();
        Ok(())
    }

    fn slices(&self) -> Vec<IoSlice<'_>> {
        let mut slices = Vec::with_capacity(2 * self.shared.len() + 1);
        let mut start = 0;
        for (end, payload) in &self.shared {
            slices.extend([IoSlice::new(&self.copied[start..*end]), IoSlice::new(payload)]);
            start = *end;
        }
        slices.push(IoSlice::new(&self.copied[start..]));
        slices
    }
}

async fn write_all_vectored(
    stream: &mut (impl AsyncWrite + Unpin),
    mut slices: &mut [IoSlice<'_>],
) -> io::Result<()> {
    while !slices.is_empty() {
        match stream.write_vectored(slices).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut slices, written),
        }
    }
    Ok(())
}
