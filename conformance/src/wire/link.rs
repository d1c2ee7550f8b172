//! One connection to a target that may do anything, in bounded time and memory.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use lockstep_wire::{Address, Framing};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::SockAddr;

use super::script::Event;
use super::v2::Reframer;
use crate::target::guard::Guard;
use crate::target::{TargetSocket, breach_in};

/// The longest reply, and the most unread bytes. Canonical text can be longer than what was sent.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
const READ_BYTES: u64 = 1 << 20;
/// How much of an unfinished or misshapen frame is kept for the report.
const SAMPLE_BYTES: usize = 96;
/// A local target answers within this time, and waking a sleeping core would take as long again.
const WAKEFUL_TIME: Duration = Duration::from_micros(50);

/// A connection.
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
    /// Connects to a server that is not live.
    pub fn connect(address: &Address, timeout: Duration) -> io::Result<Self> {
        Link::connect_framed(address, timeout, Framing::V1, None)
    }

    /// Speaks `framing` to the target. What is given to [`Link::send`] is still framed as in 1.x.
    pub fn connect_framed(
        address: &Address,
        timeout: Duration,
        framing: Framing,
        guard: Option<&Guard>,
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
    pub fn stay_wakeful(&mut self) {
        self.wakeful_time = WAKEFUL_TIME;
    }

    /// The address that it reached, of all that the name may stand for.
    pub fn peer_address(&self) -> io::Result<SockAddr> {
        self.socket.peer_address()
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
                    if !self.wait(
                        if can_read { PollFlags::IN | PollFlags::OUT } else { PollFlags::OUT },
                        deadline,
                    ) {
                        return Err(Event::NotReading);
                    }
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

    /// Sends `bytes`, and gives what the target does next.
    pub fn ask(&mut self, bytes: &[u8], timeout: Duration) -> Event {
        self.send(bytes, timeout).map_or_else(|event| event, |()| self.next_event(timeout))
    }

    /// Like [`Link::ask`], and tells the target that nothing more will come.
    pub fn ask_last(&mut self, bytes: &[u8], timeout: Duration) -> Event {
        let sent = self.send(bytes, timeout);
        // This fails only on a connection that has gone, which the event shows.
        let _ = self.socket.finish_sending();
        sent.map_or_else(|event| event, |()| self.next_event(timeout))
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
                Ok(None) if self.is_closed => {
                    return if unread.is_empty() {
                        Event::Closed
                    } else {
                        Event::Truncated(sample(unread))
                    };
                }
                Ok(None)
                    if self.wait(
                        PollFlags::IN,
                        *deadline.get_or_insert_with(|| Instant::now() + timeout),
                    ) =>
                {
                    self.read()
                }
                Ok(None) => {
                    return if unread.is_empty() {
                        Event::Silence
                    } else {
                        Event::Stalled(sample(unread))
                    };
                }
            }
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
