use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

use lockstep_wire::Address;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::either::Either::{self, Left, Right};

cfg_select! {
    unix => {
        use tokio::net::UnixStream;

        async fn connect_unix(path: &Path) -> io::Result<UnixStream> {
            UnixStream::connect(path).await
        }
    }
    _ => {
        /// Never made.
        type UnixStream = TcpStream;

        async fn connect_unix(_: &Path) -> io::Result<UnixStream> {
            Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no unix sockets"))
        }
    }
}

pub(super) struct Socket(Either<TcpStream, UnixStream>);

impl Socket {
    pub async fn connect(address: &Address) -> io::Result<Self> {
        Ok(Self(match address {
            Address::Tcp(host_and_port) => {
                let stream = TcpStream::connect(host_and_port).await?;
                stream.set_nodelay(true)?;
                Left(stream)
            }
            Address::Unix(path) => Right(connect_unix(path).await?),
        }))
    }

    pub fn split(&mut self) -> (impl AsyncRead + Unpin, impl AsyncWrite + Unpin) {
        match &mut self.0 {
            Left(stream) => {
                let (reader, writer) = stream.split();
                (Left(reader), Left(writer))
            }
            Right(stream) => {
                let (reader, writer) = stream.split();
                (Right(reader), Right(writer))
            }
        }
    }

    /// Whether the kernel holds neither data nor a close, whatever the runtime has noticed.
    pub fn is_quiet(&self) -> bool {
        let socket = match &self.0 {
            Left(stream) => SockRef::from(stream),
            Right(stream) => SockRef::from(stream),
        };
        socket
            .peek(&mut [MaybeUninit::uninit()])
            .is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock)
    }
}
