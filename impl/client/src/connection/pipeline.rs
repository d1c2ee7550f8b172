//! Matches replies to calls, with no I/O.
//!
//! Replies carry no identifier, so only their order says whose they are. Whatever casts doubt on
//! that order (a timeout, a reply that fits no request) ends the connection.
//!
//! The PHP servers also drop replies, silently, while 1 MiB of earlier ones is unsent. A reply that
//! comes after that much is *in doubt*: it is held, and no more is sent, until there are as many
//! replies as requests.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use lockstep_wire::Address;
use lockstep_wire::frame::{HEADER_BYTES, PING};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::later;
use super::reply::{Expects, refusal_in};
use crate::{Error, Options};

/// The send buffer of the PHP servers.
const SERVER_BUFFER: usize = 1 << 20;
/// The size of a value, until replies tell better.
const ASSUMED_VALUE_SIZE: usize = 16 << 10;
const MAX_IN_FLIGHT: usize = 4096;
/// How much is queued for the socket, and read from it, at a time.
const CHUNK: usize = 64 << 10;

/// After this much silence with replies in doubt, the fence asks whether more will come.
const PATIENCE: Duration = Duration::from_millis(100);
/// An unknown command: the server sends what it still has, refuses this, and closes.
const FENCE: &[u8] = b"a:2:{s:3:\"cmd\";s:11:\"end-of-data\";s:3:\"key\";i:0;}";
const FENCE_REPLY: &[u8] = b"s:19:\"bad cmd end-of-data\";";

/// A connection that was unused for longer is checked before it is used.
const FRESH: Duration = Duration::from_micros(200);

pub(super) struct Call {
    pub frame: Bytes,
    pub expects: Expects,
    pub deadline: Instant,
    pub reply: oneshot::Sender<Result<Bytes, Error>>,
    /// A connection has already ended while this call was the oldest on it.
    pub is_repeat: bool,
    /// Held as long as a large `frame` is.
    pub _room: Option<OwnedSemaphorePermit>,
}

impl Call {
    fn answer(self, result: Result<Bytes, Error>) {
        // The caller may have stopped waiting.
        let _ = self.reply.send(result);
    }
}

/// What outlives a socket.
pub(super) struct Calls {
    pub address: Address,
    options: Options,
    /// Not sent yet, oldest first.
    pub waiting: VecDeque<Call>,
    /// A moving average over the replies to `get`.
    value_size: usize,
}

impl Calls {
    pub fn new(address: Address, options: Options) -> Self {
        Self { address, options, waiting: VecDeque::new(), value_size: ASSUMED_VALUE_SIZE }
    }

    /// Drops the oldest calls if they are cancelled or late, and gives the next one's deadline.
    pub fn prune(&mut self, now: Instant) -> Option<Instant> {
        let is_over = |call: &mut Call| call.deadline <= now || call.reply.is_closed();
        while let Some(call) = self.waiting.pop_front_if(is_over) {
            call.answer(Err(self.timeout(false)));
        }
        self.waiting.front().map(|call| call.deadline)
    }

    pub fn refuse_all(&mut self, cause: io::Error) {
        let error = Error::Connect { address: self.address.clone(), cause: Arc::new(cause) };
        self.waiting.drain(..).for_each(|call| call.answer(Err(error.clone())));
    }

    fn timeout(&self, may_have_applied: bool) -> Error {
        Error::Timeout {
            address: self.address.clone(),
            after: self.options.timeout,
            may_have_applied,
        }
    }
}

/// Why a connection ends.
pub(super) enum End {
    /// Nothing is in flight.
    Retired,
    /// It failed, perhaps because of the oldest call.
    Lost(io::Error),
    /// The calls still in flight did nothing to cause it.
    Abandoned(&'static str),
}

struct Sent {
    call: Call,
    /// The server cannot have run it before this many bytes were written.
    ends_at: u64,
    /// `Pipeline::received` when it was sent.
    received_before: u64,
}

pub(super) struct Pipeline<'c> {
    calls: &'c mut Calls,
    in_flight: VecDeque<Sent>,
    reads_in_flight: usize,
    /// Replies in doubt.
    held: Vec<Bytes>,
    is_fenced: bool,
    input: BytesMut,
    /// The rest of a large frame, which is written from where it is, before `output`.
    large: Bytes,
    output: BytesMut,
    /// Bytes of whole replies.
    received: u64,
    written: u64,
    /// `None` until the first reply.
    last_input: Option<Instant>,
    last_output: Instant,
}

impl<'c> Pipeline<'c> {
    pub fn new(calls: &'c mut Calls) -> Self {
        Self {
            calls,
            in_flight: VecDeque::new(),
            reads_in_flight: 0,
            held: Vec::new(),
            is_fenced: false,
            input: BytesMut::new(),
            large: Bytes::new(),
            output: BytesMut::new(),
            received: 0,
            written: 0,
            last_input: None,
            last_output: Instant::now(),
        }
    }

    pub fn enqueue(&mut self, calls: impl Iterator<Item = Call>) {
        self.calls.waiting.extend(calls);
    }

    /// Whether calls are about to be sent after a pause.
    pub fn is_resuming(&self) -> bool {
        self.in_flight.is_empty()
            && !self.calls.waiting.is_empty()
            && self.last_input.is_some_and(|input| input.elapsed() > FRESH)
    }

    /// Moves as many waiting calls to the output as is safe.
    pub fn admit(&mut self) {
        if self.calls.waiting.is_empty() || self.is_fenced || self.is_in_doubt() {
            return;
        }
        let now = Instant::now();
        while self.large.len() + self.output.len() < CHUNK
            && self.in_flight.len() < MAX_IN_FLIGHT
            && self.calls.prune(now).is_some()
        {
            let is_crowded = self.reads_in_flight * self.calls.value_size > SERVER_BUFFER;
            let may_go = |call: &mut Call| call.expects.writes() || !is_crowded;
            let Some(call) = self.calls.waiting.pop_front_if(may_go) else { break };
            self.reads_in_flight += usize::from(!call.expects.writes());
            if call.frame.len() > CHUNK && self.large.is_empty() && self.output.is_empty() {
                self.large = call.frame.clone();
            } else {
                self.output.extend_from_slice(&call.frame);
            }
            let ends_at = self.written + (self.large.len() + self.output.len()) as u64;
            self.in_flight.push_back(Sent { call, ends_at, received_before: self.received });
            self.last_output = now;
        }
    }

    /// Where to read to, and what to write.
    pub fn buffers(&mut self) -> (&mut BytesMut, &[u8]) {
        if self.input.capacity() - self.input.len() < CHUNK / 4 {
            self.input.reserve(CHUNK);
        }
        (&mut self.input, if self.large.is_empty() { &self.output } else { &self.large })
    }

    pub fn wrote(&mut self, count: usize) {
        match self.large.len() {
            0 => self.output.advance(count),
            // Lets go of the frame's memory.
            left if left == count => self.large = Bytes::new(),
            _ => self.large.advance(count),
        }
        self.written += count as u64;
    }

    /// Answers the calls whose replies have come, and says how many.
    pub fn receive(&mut self) -> Result<usize, End> {
        self.last_input = Some(Instant::now());
        let before = self.in_flight.len();
        while let Some(payload) = self.next_payload()? {
            if self.is_fenced && payload == FENCE_REPLY {
                return Err(End::Abandoned("the server dropped replies"));
            }
            let (is_in_doubt, length) = (self.is_in_doubt(), HEADER_BYTES + payload.len());
            self.received += length as u64;
            if !is_in_doubt {
                self.answer_oldest(payload)?;
                continue;
            }
            self.held.push(payload);
            if self.held.len() == self.in_flight.len() {
                std::mem::take(&mut self.held)
                    .into_iter()
                    .try_for_each(|p| self.answer_oldest(p))?;
            }
        }
        if self.is_fenced && self.in_flight.is_empty() {
            return Err(End::Retired);
        }
        Ok(before - self.in_flight.len())
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn next_due(&self) -> Instant {
        let deadline = self.in_flight.front().map(|sent| sent.call.deadline);
        deadline.into_iter().chain(self.fence_due()).fold(self.ping_due(), Instant::min)
    }

    pub fn tick(&mut self) -> Result<(), End> {
        let now = Instant::now();
        if self.in_flight.front().is_some_and(|sent| sent.call.deadline <= now) {
            return Err(End::Abandoned("an earlier call timed out"));
        }
        if self.fence_due().is_some_and(|due| due <= now) {
            self.send(FENCE);
            self.is_fenced = true;
        }
        if self.ping_due() <= now {
            if self.output.is_empty() {
                self.send(PING);
            }
            self.last_output = now;
        }
        Ok(())
    }

    /// Fails the calls that the server may have acted on, and queues the others again.
    pub fn finish(self, end: End) {
        let (cause, blames_oldest) = match end {
            End::Retired => return,
            End::Lost(cause) => (Arc::new(cause), true),
            End::Abandoned(reason) => (Arc::new(io::Error::other(reason)), false),
        };
        let now = Instant::now();
        for (position, Sent { mut call, ends_at, .. }) in
            self.in_flight.into_iter().enumerate().rev()
        {
            let may_have_applied = call.expects.writes() && ends_at <= self.written;
            let is_blamed = blames_oldest && position == 0;
            if call.deadline <= now {
                call.answer(Err(self.calls.timeout(may_have_applied)));
            } else if may_have_applied || is_blamed && call.is_repeat {
                let (address, cause) = (self.calls.address.clone(), cause.clone());
                call.answer(Err(Error::ConnectionLost { address, cause, may_have_applied }));
            } else {
                call.is_repeat |= is_blamed;
                self.calls.waiting.push_front(call);
            }
        }
    }

    fn send(&mut self, payload: &[u8]) {
        self.output.extend_from_slice(&self.calls.options.framing.header(payload.len()));
        self.output.extend_from_slice(payload);
    }

    fn is_in_doubt(&self) -> bool {
        let backlog = |sent: &Sent| self.received - sent.received_before;
        self.in_flight.front().is_some_and(|sent| backlog(sent) >= SERVER_BUFFER as u64)
    }

    fn fence_due(&self) -> Option<Instant> {
        let last_input = self.last_input.filter(|_| !self.is_fenced && self.is_in_doubt())?;
        Some(last_input + PATIENCE)
    }

    fn ping_due(&self) -> Instant {
        const SHORTEST: Duration = Duration::from_millis(1);
        let interval = self.calls.options.ping_interval.unwrap_or(Duration::MAX);
        later(self.last_output, interval.max(SHORTEST))
    }

    fn next_payload(&mut self) -> Result<Option<Bytes>, End> {
        if self.in_flight.is_empty() && !self.input.is_empty() {
            return Err(End::Retired);
        }
        let Some(size) = self.calls.options.framing.claimed_length(&self.input) else {
            return Ok(None);
        };
        let limit = self.calls.options.max_reply_size;
        if size > limit {
            return Err(self.fail_oldest(|address, may_have_applied| Error::ReplyTooLarge {
                address,
                size,
                limit,
                may_have_applied,
            }));
        }
        if size <= HEADER_BYTES {
            return Err(self.fail_unexpected(format!("a frame of length {size}")));
        }
        if self.input.len() < size {
            self.input.reserve(size - self.input.len());
            return Ok(None);
        }
        self.input.advance(HEADER_BYTES);
        Ok(Some(self.input.split_to(size - HEADER_BYTES).freeze()))
    }

    fn answer_oldest(&mut self, payload: Bytes) -> Result<(), End> {
        const QUOTED: usize = 60;
        let Some(sent) = self.in_flight.pop_front_if(|sent| sent.call.expects.admits(&payload))
        else {
            return Err(match refusal_in(&payload) {
                Some(refusal) => self.fail_oldest(|_, _| refusal),
                None => self.fail_unexpected(format!(
                    "`{}`",
                    payload[..payload.len().min(QUOTED)].escape_ascii()
                )),
            });
        };
        if !sent.call.expects.writes() {
            self.reads_in_flight -= 1;
            self.calls.value_size = (7 * self.calls.value_size + payload.len()) / 8;
        }
        sent.call.answer(Ok(payload));
        Ok(())
    }

    fn fail_unexpected(&mut self, reply: String) -> End {
        self.fail_oldest(|address, may_have_applied| Error::UnexpectedReply {
            address,
            reply,
            may_have_applied,
        })
    }

    fn fail_oldest(&mut self, error: impl FnOnce(Address, bool) -> Error) -> End {
        // A reply in doubt may be another call's. Sent again, the oldest call will get its own.
        if !self.is_in_doubt()
            && let Some(Sent { call, .. }) = self.in_flight.pop_front()
        {
            let error = error(self.calls.address.clone(), call.expects.writes());
            call.answer(Err(error));
        }
        End::Abandoned("another call on it failed")
    }
}
