//! A server as if it were 20 ms away.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(20);

pub struct Proxy {
    pub address: SocketAddr,
}

impl Proxy {
    pub fn before(server: impl ToSocketAddrs) -> Self {
        let server = server.to_socket_addrs().unwrap().next().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || listener.incoming().flatten().for_each(|it| _ = relay(it, server)));
        Proxy { address }
    }
}

fn relay(client: TcpStream, server: SocketAddr) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let (mut requests, mut onward) = (client.try_clone()?, server.try_clone()?);
    let (line, delayed) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1000);
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = requests.read(&mut buffer)
            && line.send((Instant::now() + DELAY, buffer[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, bytes) in delayed {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            // The rest is still read, so that the client is not left waiting to send.
            let _ = onward.write_all(&bytes);
        }
        onward.shutdown(Shutdown::Write)
    });
    thread::spawn(move || {
        let _ = io::copy(&mut &server, &mut &client);
        let _ = server.shutdown(Shutdown::Both);
        client.shutdown(Shutdown::Write)
    });
    Ok(())
}
