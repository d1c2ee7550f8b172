//! The way to a server, through loopback, whose connections can all be cut.

use std::io;

use lockstep_php::Address;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;

#[derive(Debug)]
pub(super) struct Cable {
    pub address: Address,
    cuts: watch::Sender<()>,
    _runtime: Runtime,
}

impl Cable {
    pub fn to(server: &Address) -> io::Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let (address, cuts, server) =
            (listener.local_addr()?.into(), watch::Sender::new(()), server.to_string());
        let knife = cuts.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server.clone(), knife.subscribe()));
            }
        });
        Ok(Self { address, cuts, _runtime: runtime })
    }

    /// Drops every connection, with whatever is on its way in either direction.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn carry(
    mut client: TcpStream,
    server: String,
    mut cuts: watch::Receiver<()>,
) -> io::Result<()> {
    const BUFFER: usize = 64 << 10;
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::select! {
        carried = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER) => carried.map(drop),
        _ = cuts.changed() => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn a_cut_ends_open_connections_and_spares_later_ones() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Cable::to(&listener.local_addr().unwrap().into()).unwrap();
        for _ in 0..2 {
            let mut client = std::net::TcpStream::connect(cable.address.to_string()).unwrap();
            let (mut server, _) = listener.accept().unwrap();
            server.write_all(b"x").unwrap();
            assert_eq!(client.read(&mut [0]).unwrap(), 1);
            cable.cut();
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
        }
    }
}
