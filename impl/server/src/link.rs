//! A connection to another server, with one request under way at a time.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use futures_util::FutureExt;
use lockstep_php::Scalar;
use lockstep_wire::frame::HEADER_BYTES;
use lockstep_wire::{Address, Framing, encode};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::stream::{Stream, connect};

/// PHP can write a value longer than it was sent.
const LONGEST_REPLY: usize = 128 << 20;

pub(crate) struct Link {
    stream: BufReader<Box<dyn Stream>>,
    framing: Framing,
}

/// The payload of a `get`.
pub(crate) fn get_request(key: &[u8]) -> Vec<u8> {
    let mut payload = Vec::new();
    encode::get(&Scalar::string(key).serialize(), &mut payload);
    payload
}

impl Link {
    pub async fn open(address: &Address, framing: Framing) -> io::Result<Self> {
        Ok(Link { stream: BufReader::new(connect(address).await?), framing })
    }

    /// Whether the server has neither closed it nor sent anything unasked.
    pub fn is_quiet(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_none()
    }

    /// After an error, or if this is cancelled, the link must be dropped: its next reply is unknown.
    pub async fn ask(&mut self, payload: &[u8]) -> io::Result<Bytes> {
        let (mut frame, mut header) = (Vec::new(), [0; HEADER_BYTES]);
        self.framing.write(payload, &mut frame);
        self.stream.write_all(&frame).await?;
        let closed = |cause| io::Error::other(format!("it closed the connection ({cause})"));
        self.stream.read_exact(&mut header).await.map_err(closed)?;
        let length = (self.framing.claimed_length(&header))
            .filter(|length| (HEADER_BYTES + 1..=LONGEST_REPLY).contains(length))
            .ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "its reply is not a frame"))?;
        let mut reply = vec![0; length - HEADER_BYTES];
        self.stream.read_exact(&mut reply).await.map_err(closed)?;
        Ok(reply.into())
    }
}
