//! One server's connection: a task that owns the socket, and the handle that callers share.

mod pipeline;
mod reply;
mod socket;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use lockstep_wire::Address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{Error, Options};
use pipeline::{Call, Calls, End, Pipeline};
pub(crate) use reply::{Expects, number_in};
use socket::Socket;

/// The most calls taken from the channel between two looks at the socket.
const BATCH: usize = 1024;
/// Large writes take turns to be serialized. Otherwise each of many tasks would hold its own copy.
const LARGE_WRITE_BYTES: usize = 256 << 10;
const ROOM_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Connection {
    address: Address,
    options: Options,
    calls: Mutex<Option<mpsc::UnboundedSender<Call>>>,
    /// A value's size is not known before it is serialized, so it is taken to be that of the last.
    last_value_bytes: AtomicUsize,
    room: Arc<Semaphore>,
}

impl Connection {
    pub fn new(address: Address, options: Options) -> Self {
        let (calls, last_value_bytes) = Default::default();
        Self { address, options, calls, last_value_bytes, room: Semaphore::new(ROOM_BYTES).into() }
    }

    /// Sends the frame that `make` gives, and returns a reply payload of the kind that it `expects`.
    pub async fn call(
        &self,
        make: impl FnOnce() -> Result<Vec<u8>, Error>,
        has_value: bool,
        expects: Expects,
    ) -> Result<Bytes, Error> {
        let (deadline, mut room) = (later(Instant::now(), self.options.timeout), None);
        if let (true, bytes @ LARGE_WRITE_BYTES..) =
            (has_value, self.last_value_bytes.load(Relaxed))
        {
            let turn = self.room.clone().acquire_many_owned(bytes.min(ROOM_BYTES / 2) as u32);
            let late = |_| Error::Timeout {
                address: self.address.clone(),
                after: self.options.timeout,
                may_have_applied: false,
            };
            room = Box::pin(timeout_at(deadline, turn)).await.map_err(late)?.ok();
        }
        let (frame, (reply, answer)) = (Bytes::from(make()?), oneshot::channel());
        if has_value {
            self.last_value_bytes.store(frame.len(), Relaxed);
        }
        self.submit(Call { frame, expects, deadline, reply, is_repeat: false, _room: room });
        answer.await.unwrap_or_else(|_| {
            Err(Error::ConnectionLost {
                address: self.address.clone(),
                cause: Arc::new(io::Error::other("the runtime that ran it has shut down")),
                may_have_applied: expects.writes(),
            })
        })
    }

    /// Starts the task on first use, and again if its runtime has gone.
    fn submit(&self, call: Call) {
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = match &mut *calls {
            Some(sender) if !sender.is_closed() => sender,
            stopped => {
                let (sender, inbox) = mpsc::unbounded_channel();
                tokio::spawn(run(Calls::new(self.address.clone(), self.options), inbox));
                stopped.insert(sender)
            }
        };
        // A call that is dropped here fails in `call`.
        let _ = sender.send(call);
    }
}

/// Ends when the last clone of the client is dropped.
async fn run(mut calls: Calls, mut inbox: mpsc::UnboundedReceiver<Call>) {
    loop {
        let Some(deadline) = calls.prune(Instant::now()) else {
            let Some(call) = inbox.recv().await else { return };
            calls.waiting.push_back(call);
            continue;
        };
        match timeout_at(deadline, Socket::connect(&calls.address)).await {
            Ok(Ok(socket)) => {
                let mut pipeline = Pipeline::new(&mut calls);
                let end = exchange(socket, &mut pipeline, &mut inbox).await;
                pipeline.finish(end);
            }
            Ok(Err(cause)) => calls.refuse_all(cause),
            Err(_elapsed) => {}
        }
    }
}

async fn exchange(
    mut socket: Socket,
    pipeline: &mut Pipeline<'_>,
    inbox: &mut mpsc::UnboundedReceiver<Call>,
) -> End {
    let mut arrivals = Vec::new();
    let mut timer = pin!(sleep_until(Instant::now()));
    loop {
        // The runtime may not have looked at the socket since the server closed it, and a write
        // sent now would have to be reported as possibly applied.
        if pipeline.is_resuming() && !socket.is_quiet() {
            return End::Retired;
        }
        pipeline.admit();
        // A timer that fires early is harmless, and cheaper than moving it for every call.
        let due = pipeline.next_due();
        if due < timer.deadline() || timer.is_elapsed() {
            timer.as_mut().reset(due);
        }
        let (mut reader, mut writer) = socket.split();
        let (input, output) = pipeline.buffers();
        let step = tokio::select! {
            biased;
            read = reader.read_buf(input) => match read {
                Ok(0) => Err(End::Lost(io::Error::new(io::ErrorKind::UnexpectedEof, "closed by the server"))),
                Ok(_) => pipeline.receive(),
                Err(cause) => Err(End::Lost(cause)),
            },
            () = &mut timer => pipeline.tick().map(|()| 0),
            written = writer.write(output), if !output.is_empty() => {
                written.map(|count| pipeline.wrote(count)).map(|()| 0).map_err(End::Lost)
            }
            count = inbox.recv_many(&mut arrivals, BATCH) => {
                pipeline.enqueue(arrivals.drain(..));
                if count == 0 { Err(End::Retired) } else { Ok(0) }
            }
        };
        match step {
            Ok(0 | 1) => {}
            Ok(_answered) => let_callers_run().await,
            Err(end) => return end,
        }
    }
}

/// Goes to the back of the run queue, so that the callers just answered make their next calls and
/// one write carries them all. `tokio::task::yield_now` would also spend a system call on polling.
async fn let_callers_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Never overflows, so `Duration::MAX` means "no limit".
fn later(instant: Instant, by: Duration) -> Instant {
    const TEN_YEARS: Duration = Duration::from_hours(10 * 365 * 24);
    instant + by.min(TEN_YEARS)
}
