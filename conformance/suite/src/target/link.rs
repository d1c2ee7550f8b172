//! One connection to a target that may do anything, in bounded time and memory.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::Context;
use lockstep_model::frame::{Framing, frame};
use lockstep_model::v2::Reframer;
use lockstep_php::Address;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use socket2::SockAddr;

use super::guard::{Breach, Guard};
use super::socket::{TargetSocket, breach_in};

/// The longest reply, and the most unread bytes. Canonical text can be longer than what was sent.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
const READ_BYTES: u64 = 1 << 20;
/// How much of an unfinished or misshapen frame is kept for the report.
const SAMPLE_BYTES: usize = 96;
/// A local target answers within this time, and waking a sleeping core would take as long again.
const WAKEFUL_TIME: Duration = Duration::from_micros(50);

/// What the target did next on a connection.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// It sent a frame with this payload.
    Reply(Vec<u8>),
    /// It closed, between frames.
    Closed,
    /// It sent nothing in time.
    Silence,
    /// It sent these bytes, which start a frame, and then nothing in time.
    Stalled(Vec<u8>),
    /// It sent these bytes, which start a frame, and closed.
    Truncated(Vec<u8>),
    /// It sent these bytes, which start no frame.
    Garbage(Vec<u8>),
    /// It did not take the bytes that were sent to it in time.
    NotReading,
    /// It could not be connected to, for this reason.
    Unreachable(String),
    /// Lockstep kept this from it, as the guard of a live one does.
    Withheld(Breach),
}

impl Event {
    pub fn into_reply(self) -> Result<Vec<u8>, Event> {
        if let Event::Reply(payload) = self { Ok(payload) } else { Err(self) }
    }

    /// Whether this was found out by waiting for the whole timeout.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Event::Silence | Event::Stalled(_) | Event::NotReading)
    }
}

/// A server, how to speak to it, and its guard if it is live.
#[derive(Debug, Clone, Copy)]
pub struct Endpoint<'a> {
    pub address: &'a Address,
    pub framing: Framing,
    pub guard: Option<&'a Guard>,
}

impl<'a> Endpoint<'a> {
    /// A disposable server of 1.x.
    pub fn unguarded(address: &'a Address) -> Self {
        Endpoint { address, framing: Framing::V1, guard: None }
    }

    pub fn connect(self, timeout: Duration) -> Result<Link, Event> {
        Link::open(self, timeout).map_err(|error| {
            let own =
                [Errno::MFILE, Errno::NFILE, Errno::ADDRNOTAVAIL, Errno::NOBUFS, Errno::NOMEM];
            let is_own = Errno::from_io_error(&error).is_some_and(|errno| own.contains(&errno));
            let breach = breach_in(&error).or(is_own.then_some(Breach::OwnFiles));
            breach.map_or_else(|| Event::Unreachable(error.to_string()), Event::Withheld)
        })
    }

    /// Fails if nothing listens there. Gives the address that answered, of all that its name has.
    pub fn reach(self, timeout: Duration) -> anyhow::Result<SockAddr> {
        let reached = Link::open(self, timeout).and_then(|link| link.socket.peer_address());
        reached.with_context(|| format!("cannot connect to {}", self.address))
    }

    /// Sends one request on a connection of its own.
    pub fn ask(self, payload: &[u8], timeout: Duration) -> Event {
        self.connect(timeout).map_or_else(|event| event, |mut link| link.ask(payload, timeout))
    }
}

/// A connection. It is given frames of 1.x, and translates them if the server speaks 2.x.
#[derive(Debug)]
pub struct Link {
    socket: TargetSocket,
    inbox: Vec<u8>,
    /// How much of the inbox has been handed out.
    taken: usize,
    is_closed: bool,
    /// How long it polls before it sleeps.
    wakeful_time: Duration,
    framing: Framing,
    reframer: Reframer,
}

impl Link {
    fn open(
        Endpoint { address, framing, guard }: Endpoint<'_>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let open = |address: SockAddr| {
            Ok(Link {
                socket: TargetSocket::connect(&address, Some(timeout), framing, guard)?,
                inbox: Vec::new(),
                taken: 0,
                is_closed: false,
                wakeful_time: Duration::ZERO,
                framing,
                reframer: Reframer::default(),
            })
        };
        match address {
            Address::Unix(path) => open(SockAddr::unix(path)?),
            Address::Tcp(name) => {
                let try_next = |so_far: io::Result<Link>, address: SocketAddr| {
                    so_far.or_else(|_| open(address.into()))
                };
                name.to_socket_addrs()?.fold(Err(ErrorKind::AddrNotAvailable.into()), try_next)
            }
        }
    }

    /// Polls briefly before each wait. Only for a lone client: racing threads would keep each other from the cores.
    pub fn stay_wakeful(self) -> Self {
        Link { wakeful_time: WAKEFUL_TIME, ..self }
    }

    /// Sends `bytes`. It reads only while the target will take no more, which keeps a pipeline from
    /// deadlocking. A connection that the target closed is no error here: the next event shows it.
    pub fn send(&mut self, bytes: &[u8], timeout: Duration) -> Result<(), Event> {
        let translated = (self.framing == Framing::V2).then(|| self.reframer.translate(bytes));
        let mut bytes = translated.as_deref().unwrap_or(bytes);
        let deadline = Instant::now() + timeout;
        while !bytes.is_empty() {
            match self.socket.send(&[IoSlice::new(bytes)]) {
                Ok(written) => bytes = &bytes[written..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    let can_read =
                        !self.is_closed && self.inbox.len() - self.taken < MAX_BUFFERED_BYTES;
                    let readable = if can_read { PollFlags::IN } else { PollFlags::empty() };
                    self.wait(readable | PollFlags::OUT, deadline).ok_or(Event::NotReading)?;
                    if can_read {
                        self.read();
                    }
                }
                Err(error) => {
                    return breach_in(&error).map_or(Ok(()), |it| Err(Event::Withheld(it)));
                }
            }
        }
        Ok(())
    }

    /// Sends a request, and gives what the target does next.
    pub fn ask(&mut self, payload: &[u8], timeout: Duration) -> Event {
        self.send(&frame(payload), timeout)
            .map_or_else(|event| event, |()| self.next_event(timeout))
    }

    /// Like [`Link::ask`], and tells the target that nothing more will come.
    pub fn ask_last(&mut self, payload: &[u8], timeout: Duration) -> Event {
        let sent = self.send(&frame(payload), timeout);
        self.half_close();
        sent.map_or_else(|event| event, |()| self.next_event(timeout))
    }

    /// Tells the target that nothing more will come.
    pub fn half_close(&self) {
        // This fails only on a connection that has gone, which the next event shows.
        let _ = self.socket.finish_sending();
    }

    /// Whether the target has closed the connection by now.
    pub fn is_closed(&mut self) -> bool {
        self.read();
        self.is_closed
    }

    /// Sends requests in one write, and gives their replies.
    pub fn ask_all(
        &mut self,
        payloads: impl Iterator<Item = Vec<u8>>,
        timeout: Duration,
    ) -> Result<Vec<Vec<u8>>, Event> {
        let frames: Vec<Vec<u8>> = payloads.map(|payload| frame(&payload)).collect();
        self.send(&frames.concat(), timeout)?;
        frames.iter().map(|_| self.next_event(timeout).into_reply()).collect()
    }

    /// What the target does next.
    pub fn next_event(&mut self, timeout: Duration) -> Event {
        let mut deadline = None;
        loop {
            let mut unread = &self.inbox[self.taken..];
            let sample = |bytes: &[u8]| bytes[..bytes.len().min(SAMPLE_BYTES)].to_vec();
            match self.framing.take(&mut unread, MAX_BUFFERED_BYTES) {
                Ok(Some(payload)) => {
                    self.taken = self.inbox.len() - unread.len();
                    self.socket.note_replies(1);
                    return Event::Reply(payload.to_vec());
                }
                Err(_) => return Event::Garbage(sample(unread)),
                Ok(None) => {}
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + timeout);
            if self.is_closed || !self.wait(PollFlags::IN, deadline) {
                return match (self.is_closed, unread.is_empty()) {
                    (true, true) => Event::Closed,
                    (true, false) => Event::Truncated(sample(unread)),
                    (false, true) => Event::Silence,
                    (false, false) => Event::Stalled(sample(unread)),
                };
            }
            self.read();
        }
    }

    /// Whether there may be something to do before `deadline`.
    fn wait(&self, wanted: PollFlags, deadline: Instant) -> bool {
        let is_ready = |left: Duration| {
            let left = Timespec::try_from(left).ok();
            poll(&mut [PollFd::new(&self.socket, wanted)], left.as_ref()) != Ok(0)
        };
        let started = Instant::now();
        let Some(left) = deadline.checked_duration_since(started) else { return false };
        while started.elapsed() < self.wakeful_time {
            if is_ready(Duration::ZERO) {
                return true;
            }
        }
        self.socket.acknowledge();
        is_ready(left)
    }

    fn read(&mut self) {
        self.inbox.drain(..std::mem::take(&mut self.taken));
        self.is_closed = match (&mut self.socket).take(READ_BYTES).read_to_end(&mut self.inbox) {
            Ok(count) => (count as u64) < READ_BYTES,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
    }
}
