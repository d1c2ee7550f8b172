use std::io;
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

/// A TCP or unix connection.
pub(crate) trait Stream:
    AsyncRead + AsyncWrite + AsFd + Unpin + Send + Sync + 'static
{
    /// Waits for input without a buffer to read it into.
    fn poll_input(&self, context: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// The bytes that have reached the kernel, and have not been read.
    fn unread_bytes(&self) -> io::Result<usize> {
        Ok(rustix::io::ioctl_fionread(self)? as usize)
    }
}

impl Stream for TcpStream {
    fn poll_input(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_read_ready(context)
    }
}

impl Stream for UnixStream {
    fn poll_input(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_read_ready(context)
    }
}
