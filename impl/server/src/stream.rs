use std::io;
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use lockstep_wire::Address;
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

pub(crate) async fn connect(address: &Address) -> io::Result<Box<dyn Stream>> {
    Ok(match address {
        Address::Tcp(host_and_port) => {
            let stream = TcpStream::connect(host_and_port).await?;
            stream.set_nodelay(true)?;
            Box::new(stream)
        }
        Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
    })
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
