//! One client: read what has arrived, run its whole frames, write their replies, and again.

use std::io;
use std::time::Duration;

use lockstep_wire::{Decoder, Framing, Refusal, Request, frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Replies, Store};

const FIRST_BUFFER_BYTES: usize = 2 << 10;
/// A pipeline of small frames grows the buffer no further.
const PIPELINE_BUFFER_BYTES: usize = 64 << 10;
/// A larger buffer is given back as soon as it is empty.
const KEPT_BUFFER_BYTES: usize = 1 << 20;
/// How long a refused client may go on sending before its socket is closed.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: &str,
    store: &impl Store,
    framing: Framing,
) -> io::Result<()> {
    let mut input = Vec::with_capacity(FIRST_BUFFER_BYTES);
    let mut decoder = Decoder::default();
    let mut replies = Replies::new(framing);
    while stream.read_buf(&mut input).await? > 0 {
        let mut unread = &input[..];
        let mut requests = Vec::new();
        let refusal = decode_frames(framing, &mut unread, &mut decoder, &mut requests).err();
        let mut pending = &requests[..];
        while !pending.is_empty() {
            match store.execute(pending, &mut replies).await {
                Ok(count) => pending = &pending[count..],
                Err(failure) => return close(stream, peer, replies, failure.to_string()).await,
            }
            replies.flush(&mut stream).await?;
        }
        if let Some(refusal) = refusal {
            if let Some(reply) = refusal.reply() {
                replies.push(&reply);
            }
            return close(stream, peer, replies, refusal.to_string()).await;
        }
        let consumed = input.len() - unread.len();
        drop(requests);
        make_room(&mut input, consumed, framing);
    }
    Ok(())
}

fn decode_frames<'a>(
    framing: Framing,
    unread: &mut &'a [u8],
    decoder: &mut Decoder,
    requests: &mut Vec<Request<'a>>,
) -> Result<(), Refusal> {
    while let Some(payload) = framing.take_request(unread)? {
        if payload != frame::PING {
            requests.push(decoder.decode(payload)?);
        }
    }
    Ok(())
}

/// The buffer grows only when bytes have filled it, so a claimed length alone costs nothing.
fn make_room(input: &mut Vec<u8>, consumed: usize, framing: Framing) {
    let capacity = input.capacity();
    let was_full = input.len() == capacity;
    input.drain(..consumed);
    if input.is_empty() && capacity > KEPT_BUFFER_BYTES {
        input.shrink_to(FIRST_BUFFER_BYTES);
    } else if was_full {
        let wanted = framing.claimed_length(input).unwrap_or(0).max(PIPELINE_BUFFER_BYTES);
        input.reserve_exact(wanted.min(4 * capacity).saturating_sub(input.len()));
    }
}

async fn close(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: &str,
    mut replies: Replies,
    cause: String,
) -> io::Result<()> {
    tracing::warn!(peer, cause, "closing a connection");
    replies.flush(&mut stream).await?;
    stream.shutdown().await?;
    // Closing with input unread resets the connection, which can destroy replies still on their way.
    tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))
        .await?
        .map(drop)
}
