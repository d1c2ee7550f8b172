use std::io;
use std::mem::MaybeUninit;

use lockstep_wire::Address;
use socket2::SockRef;
use tokio::net::{TcpStream, UnixStream, tcp, unix};
use tokio_util::either::Either::{self, Left, Right};

type Reader<'s> = Either<tcp::ReadHalf<'s>, unix::ReadHalf<'s>>;
type Writer<'s> = Either<tcp::WriteHalf<'s>, unix::WriteHalf<'s>>;

pub(super) enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
}

impl Socket {
    pub async fn connect(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp(host_and_port) => {
                let stream = TcpStream::connect(host_and_port).await?;
                stream.set_nodelay(true)?;
                Ok(Self::Tcp(stream))
            }
            Address::Unix(path) => UnixStream::connect(path).await.map(Self::Unix),
        }
    }

    pub fn split(&mut self) -> (Reader<'_>, Writer<'_>) {
        match self {
            Self::Tcp(stream) => {
                let (reader, writer) = stream.split();
                (Left(reader), Left(writer))
            }
            Self::Unix(stream) => {
                let (reader, writer) = stream.split();
                (Right(reader), Right(writer))
            }
        }
    }

    /// Whether the kernel holds neither data nor a close, whatever the runtime has noticed.
    pub fn is_quiet(&self) -> bool {
        let socket = match self {
            Self::Tcp(stream) => SockRef::from(stream),
            Self::Unix(stream) => SockRef::from(stream),
        };
        socket
            .peek(&mut [MaybeUninit::uninit()])
            .is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock)
    }
}
