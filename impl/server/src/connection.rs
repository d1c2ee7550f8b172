//! One client: read what has arrived, run its whole frames, write their replies, and again.

use std::cell::RefCell;
use std::fmt::Display;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use lockstep_wire::frame::{HEADER_BYTES, PING};
use lockstep_wire::{Decoder, Refusal, Request};
use tokio::io::AsyncWriteExt;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout, timeout_at};

use crate::budget::{Charge, FREE_BYTES, Overdraft};
use crate::input::{Input, SHORT_BYTES};
use crate::offload::offload;
use crate::refusal::Cause;
use crate::server::Shared;
use crate::stream::Stream;
use crate::{Replies, Store};

/// Requests run until their replies come to this much, and then others have a turn.
const BATCH_BYTES: usize = 128 << 10;
/// Requests go on running while up to this much waits for the client to read it. The originals
/// buffer 1 MiB, so a client may write that far ahead without reading, and must not deadlock.
const BACKLOG_BYTES: usize = 2 << 20;
/// How long an unfinished frame may stall while others wait for the memory that it holds.
const STALL_UNDER_PRESSURE: Duration = Duration::from_secs(1);
/// How long a refused client may go on sending before its socket is closed.
const LINGER: Duration = Duration::from_secs(2);
/// The length of a stock `get` with a short key.
const SHORT_REQUEST_BYTES: usize = 56;

thread_local! {
    static DECODER: RefCell<Decoder> = RefCell::default();
}

enum Ending {
    /// The client has sent its last byte, or the server is stopping.
    Done,
    Refused(Cause),
    /// The client has gone.
    Lost,
}

impl From<io::Error> for Ending {
    fn from(_: io::Error) -> Self {
        Ending::Lost
    }
}

impl From<Cause> for Ending {
    fn from(cause: Cause) -> Self {
        Ending::Refused(cause)
    }
}

struct Connection<'s, S, T> {
    shared: &'s Shared<S>,
    stream: T,
    replies: Replies,
    charge: Charge<'s>,
    /// With the time by which its frame must be whole.
    overdraft: Option<(Overdraft<'s>, Instant)>,
    /// Once the server is stopping, how much of what had arrived by then is still to be read.
    owed: Option<usize>,
}

pub(crate) async fn serve(stream: impl Stream, peer: impl Display, shared: &Shared<impl Store>) {
    let mut connection = Connection {
        shared,
        stream,
        replies: Replies::new(shared.settings.framing),
        charge: shared.budget.charge(),
        overdraft: None,
        owed: None,
    };
    let Err(ending) = connection.run().await;
    connection.overdraft = None;
    let is_refused = match ending {
        Ending::Lost => return,
        Ending::Done => false,
        Ending::Refused(cause) => {
            shared.refusals.record(&peer, &cause);
            if let Cause::Request(refusal) = cause
                && let Some(reply) = refusal.reply()
            {
                connection.replies.push(&reply);
            }
            true
        }
    };
    // An error only means that the client has gone.
    let _ = connection.close(is_refused).await;
}

impl<S: Store, T: Stream> Connection<'_, S, T> {
    async fn run(&mut self) -> Result<std::convert::Infallible, Ending> {
        let mut input = Input::new(self.shared.settings.framing);
        let mut stop = pin!(self.shared.stop.cancelled());
        loop {
            self.wait_for_input(&input, stop.as_mut()).await?;
            let limit = self.read_limit(&input).await?;
            let count = match input.read(&mut self.stream, limit).transpose()? {
                Some(0) => return Err(Ending::Done),
                count => count.unwrap_or(0),
            };
            self.owed = self.owed.map(|owed| owed.saturating_sub(count));
            if let Some(probe) = self.shared.probe_in(input.bytes()) {
                self.replies.push(&Box::pin(self.shared.answer(probe, true)).await);
                input.consume(input.bytes().len());
            } else if let Some(frame) = input.take_long_frame() {
                self.run_alone(frame).await?;
            } else if self.shared.store.is_relaying() {
                input.consume(Box::pin(self.relay_frames(input.bytes())).await?);
            } else {
                let consumed = self.run_frames(input.bytes()).await?;
                input.consume(consumed);
            }
            if !self.replies.is_empty() {
                self.flush(input.bytes().len(), BACKLOG_BYTES).await?;
            }
            self.charge.set(input.bytes().len() + self.replies.copied_bytes());
            self.shared.busy_poll.note_activity();
            if count >= limit.min(SHORT_BYTES / 2) {
                yield_now().await;
            }
        }
    }

    /// Writes what replies are left meanwhile. A frame stalls only once the client has read them all.
    async fn wait_for_input(
        &mut self,
        input: &Input,
        mut stop: Pin<&mut impl Future>,
    ) -> Result<(), Ending> {
        let held = input.bytes().len();
        loop {
            if self.owed == Some(0) && held == 0 {
                return Err(Ending::Done);
            }
            let is_stalling = held > 0 && self.replies.is_empty();
            let event = poll_fn(|context| {
                if self.owed.is_none() && stop.as_mut().poll(context).is_ready() {
                    self.owed = Some(self.stream.unread_bytes()?);
                    Poll::Ready(Ok(false))
                } else if !self.replies.is_empty()
                    && self.replies.poll_write(context, &mut self.stream)?.is_ready()
                {
                    self.charge.set(held + self.replies.copied_bytes());
                    Poll::Ready(Ok(false))
                } else {
                    self.stream.poll_input(context).map_ok(|()| true)
                }
            });
            let has_input = if is_stalling {
                // Boxed, so that idle connections do not carry timers.
                Box::pin(unless_stalled(event, held, self.shared)).await??
            } else {
                event.await?
            };
            if has_input {
                return Ok(());
            }
        }
    }

    /// How much may be read now. While the budget is spent, long frames wait to be read one at a time.
    async fn read_limit(&mut self, input: &Input) -> Result<usize, Ending> {
        let (budget, held) = (&self.shared.budget, input.bytes().len());
        let allowed = self.owed.map_or(usize::MAX, |owed| owed.max(input.missing()));
        if budget.is_spent() && held < FREE_BYTES {
            return Ok(allowed.min(FREE_BYTES - held));
        }
        let patience = self.shared.settings.stall_timeout;
        if budget.is_spent() && self.overdraft.is_none() {
            // A client that does not read must not sit on the overdraft.
            self.flush(held, 0).await?;
            let turn = Box::pin(timeout(patience, budget.overdraft())).await;
            let overdraft = turn.map_err(|_| Cause::Busy(patience))?;
            self.overdraft = Some((overdraft, Instant::now() + patience));
        }
        self.overdraft.take_if(|_| !budget.is_spent());
        match self.overdraft {
            None => Ok(allowed),
            Some((_, deadline)) if Instant::now() < deadline => Ok(input.missing()),
            Some(_) => Err(Cause::Stalled(patience, held).into()),
        }
    }

    /// Runs the whole frames that `input` starts with, and says how long they were.
    async fn run_frames(&mut self, input: &[u8]) -> Result<usize, Ending> {
        let (mut unread, mut requests, mut began) = (input, Vec::new(), self.shared.now_if_timed());
        let settings = &self.shared.settings;
        let decoded = DECODER.with_borrow_mut(|decoder| -> Result<(), Refusal> {
            while let Some(payload) =
                settings.framing.take_request_within(&mut unread, settings.max_frame)?
            {
                if payload != PING {
                    if requests.is_empty() {
                        requests.reserve_exact(1 + unread.len() / SHORT_REQUEST_BYTES);
                    }
                    requests.push(decoder.decode(payload)?);
                }
            }
            Ok(())
        });
        let held = input.len() + size_of_val(&requests[..]);
        let mut pending = &requests[..];
        while !pending.is_empty() {
            self.start_batch(held);
            let ran = self.shared.store.execute(pending, &mut self.replies).await;
            self.overdraft = None;
            let done;
            (done, pending) = pending.split_at(ran.map_err(Cause::Store)?);
            self.count(done, began);
            if !pending.is_empty() {
                self.flush(held, BACKLOG_BYTES).await?;
                yield_now().await;
                began = self.shared.now_if_timed();
            }
        }
        decoded.map_err(Cause::Request)?;
        Ok(input.len() - unread.len())
    }

    /// As `run_frames`, one frame at a time.
    async fn relay_frames(&mut self, input: &[u8]) -> Result<usize, Ending> {
        let (mut done, settings) = (0, &self.shared.settings);
        let mut unread = input;
        while let Some(payload) =
            (settings.framing.take_request_within(&mut unread, settings.max_frame))
                .map_err(|length| Cause::Request(length.into()))?
        {
            let start = std::mem::replace(&mut done, input.len() - unread.len());
            if payload != PING {
                self.run_alone(Bytes::copy_from_slice(&input[start..done])).await?;
                self.flush(input.len(), BACKLOG_BYTES).await?;
            }
        }
        Ok(done)
    }

    async fn run_alone(&mut self, frame: Bytes) -> Result<(), Ending> {
        self.start_batch(frame.len());
        let (store, payload, began) =
            (&self.shared.store, &frame[HEADER_BYTES..], self.shared.now_if_timed());
        let decode = || DECODER.with_borrow_mut(|decoder| decoder.decode(payload));
        let decoded = offload(frame.len(), decode).await;
        let is_relayed = store.is_relaying() && {
            let relay = store.relay(payload, decoded.as_ref().ok(), &mut self.replies);
            Box::pin(relay).await.map_err(Cause::Store)?
        };
        if !is_relayed {
            let request = decoded.as_ref().map_err(|refusal| Cause::Request(refusal.clone()))?;
            store.execute_long(request, &frame, &mut self.replies).await.map_err(Cause::Store)?;
        }
        self.overdraft = None;
        self.count(decoded.ok().as_slice(), began);
        Ok(())
    }

    fn count(&mut self, requests: &[Request<'_>], began: Option<std::time::Instant>) {
        let failed_cas = std::mem::take(&mut self.replies.failed_cas);
        self.shared.tally.count(requests, failed_cas.into(), began);
    }

    fn start_batch(&mut self, held: usize) {
        self.charge.set(held + self.replies.copied_bytes());
        self.replies.allow(if self.shared.budget.is_spent() { FREE_BYTES } else { BATCH_BYTES });
    }

    /// Writes replies, and waits for the client while more than `backlog` bytes of them are left.
    async fn flush(&mut self, held: usize, backlog: usize) -> io::Result<()> {
        while !self.replies.is_empty() {
            let wrote = poll_fn(|context| {
                if self.replies.poll_write(context, &mut self.stream)?.is_ready() {
                    return Poll::Ready(io::Result::Ok(true));
                }
                self.charge.set(held + self.replies.copied_bytes());
                let may_go_on = self.replies.len() <= backlog && !self.shared.budget.is_spent();
                if may_go_on { Poll::Ready(Ok(false)) } else { Poll::Pending }
            });
            if !wrote.await? {
                break;
            }
            if !self.replies.is_empty() {
                yield_now().await;
            }
        }
        Ok(())
    }

    async fn close(&mut self, is_refused: bool) -> io::Result<()> {
        self.flush(0, 0).await?;
        self.charge.set(0);
        // Closing with input unread resets the connection, which can destroy replies on their way.
        if is_refused || (self.owed.is_some() && self.stream.unread_bytes()? > 0) {
            self.stream.shutdown().await?;
            Box::pin(timeout(LINGER, discard_input(&mut self.stream))).await??;
        }
        Ok(())
    }
}

/// Waits for `event` as long as a frame of which `held` bytes have arrived may stall.
async fn unless_stalled<T>(
    event: impl Future<Output = T>,
    held: usize,
    shared: &Shared<impl Store>,
) -> Result<T, Cause> {
    let (mut event, patience) = (pin!(event), shared.settings.stall_timeout);
    let step = if held < FREE_BYTES { patience } else { STALL_UNDER_PRESSURE };
    let (since, mut waited) = (Instant::now(), Duration::ZERO);
    loop {
        waited = patience.min(waited + step);
        match timeout_at(since + waited, &mut event).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) if waited == patience || shared.budget.is_under_pressure() => {
                return Err(Cause::Stalled(waited, held));
            }
            Err(_) => {}
        }
    }
}

async fn discard_input(stream: &mut impl Stream) -> io::Result<()> {
    loop {
        poll_fn(|context| stream.poll_input(context)).await?;
        if Input::new(Default::default()).read(stream, SHORT_BYTES).transpose()? == Some(0) {
            return Ok(());
        }
        yield_now().await;
    }
}
