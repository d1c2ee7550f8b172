//! The one place where Lockstep's own requests leave for a server.

use std::io::{self, IoSlice, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use lockstep_model::frame::Framing;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use socket2::{SockAddr, Socket, Type};

use super::guard::{Breach, Guard, Permit};

/// How long after its last request a connection to a live target waits to be closed.
const LINGER: Duration = Duration::from_secs(2);

/// A non-blocking connection. To a live target it sends nothing that the [`Guard`] has not admitted.
#[derive(Debug)]
pub struct TargetSocket {
    socket: Socket,
    permit: Option<Permit>,
    /// How many bytes were admitted, and are yet to be taken by the socket.
    admitted: usize,
    last_admitted: Instant,
}

impl TargetSocket {
    /// Without a timeout it does not wait for the handshake.
    pub fn connect(
        address: &SockAddr,
        timeout: Option<Duration>,
        framing: Framing,
        guard: Option<&Guard>,
    ) -> io::Result<Self> {
        let permit = guard.map(|guard| guard.permit(framing)).transpose();
        let permit = permit.map_err(io::Error::other)?;
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        if !address.is_unix() {
            socket.set_tcp_nodelay(true)?;
        }
        let outcome = match timeout {
            // A full backlog would fail a non-blocking connect at once.
            Some(_) if address.is_unix() => {
                socket.set_write_timeout(timeout).and_then(|()| socket.connect(address))
            }
            Some(timeout) => socket.connect_timeout(address, timeout),
            None => socket.set_nonblocking(true).and_then(|()| socket.connect(address)),
        };
        match outcome {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INPROGRESS) => {}
            outcome => outcome.and_then(|()| socket.set_nonblocking(true))?,
        }
        Ok(TargetSocket { socket, permit, admitted: 0, last_admitted: Instant::now() })
    }

    /// Sends the start of `parts`, and says how much. The next call must begin with the rest.
    pub fn send(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if let Some(permit) = &self.permit {
            let mut end = 0;
            for part in parts {
                end += part.len();
                if end > self.admitted {
                    let fresh = &part[part.len() - (end - self.admitted)..];
                    permit.admit(fresh).map_err(io::Error::other)?;
                    (self.admitted, self.last_admitted) = (end, Instant::now());
                }
            }
        }
        let count = match parts {
            [first, rest @ ..] if rest.iter().all(|part| part.is_empty()) => {
                self.socket.send(first)
            }
            _ => self.socket.send_vectored(parts),
        }?;
        self.admitted = self.admitted.saturating_sub(count);
        Ok(count)
    }

    /// So many more replies have been read, which the target therefore no longer holds.
    pub fn note_replies(&self, count: usize) {
        self.permit.iter().for_each(|permit| permit.note_replies(count));
    }

    /// Tells the target that no more will be sent.
    pub fn finish_sending(&self) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Write)
    }

    /// Acknowledges what has arrived. A server without TCP_NODELAY holds its next reply back until then,
    /// and the kernel would wait 40 ms.
    pub fn acknowledge(&self) {
        // This fails only on a unix socket, which has no such delay.
        #[cfg(target_os = "linux")]
        let _ = self.socket.set_tcp_quickack(true);
    }

    pub fn peer_address(&self) -> io::Result<SockAddr> {
        self.socket.peer_addr()
    }
}

/// Lets a live target finish the requests under way. Closing with their replies unread would reset
/// the connection in the middle of a frame, and the deletes that clean up could overtake them.
impl Drop for TargetSocket {
    fn drop(&mut self) {
        if !self.permit.as_ref().is_some_and(Permit::awaits_replies)
            || self.finish_sending().is_err()
        {
            return;
        }
        while let Some(left) = LINGER.checked_sub(self.last_admitted.elapsed()) {
            let left = Timespec::try_from(left).ok();
            let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], left.as_ref());
            match self.socket.read(&mut [0; 1 << 16]) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return,
            }
        }
    }
}

impl Read for TargetSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer)
    }
}

impl AsFd for TargetSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// What the guard held back, if that is what `error` is.
pub fn breach_in(error: &io::Error) -> Option<Breach> {
    error.get_ref()?.downcast_ref().copied()
}
