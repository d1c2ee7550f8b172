//! The servers that a client is judged on: the reference model on loopback, playing tricks.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use lockstep_model::frame::{BadLength, Framing, PING, starts_with_1x_ping};
use lockstep_model::request::{Request, interpret};
use lockstep_model::stock;
use lockstep_model::storage::Storage;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::broadcast;
use tokio::task::JoinSet;

use super::script::Trick;
use super::transcript::Entry;

/// Long enough for a client to read one piece of a reply before the next arrives.
const CUT_PAUSE: Duration = Duration::from_millis(1);
/// A client that makes the servers keep more than this of one case is looping.
const MAX_KEPT_BYTES: usize = 1 << 30;
/// What an entry of the transcript is taken to cost, besides its bytes.
const ENTRY_BYTES: usize = 1 << 10;

/// A request that reached a server.
#[derive(Debug)]
pub(super) struct Arrival {
    pub server: usize,
    pub payload: Vec<u8>,
    pub request: Request,
    pub trick: Option<Trick>,
    /// The model's reply, if the request was carried out.
    pub reply: Option<Vec<u8>>,
    /// All of that reply was sent.
    pub is_answered: bool,
}

/// Bytes from a client that no server would read as a frame.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Misframing {
    OtherFraming,
    /// A ping in 1.x's framing, to a 2.x server.
    Ping,
    Length(BadLength),
    Flood,
}

/// What the servers share with whoever plays the case.
#[derive(Debug, Default)]
pub(super) struct Shared {
    /// One store serves for all, since the rules check where each request went.
    pub storage: Storage,
    /// The requests that the client's current calls stand for.
    pub awaited: Vec<Request>,
    /// For the first of those that arrives.
    pub trick: Option<Trick>,
    pub arrivals: Vec<Arrival>,
    pub misframing: Option<Misframing>,
    pub connections: usize,
    /// The servers that are waiting for a ping.
    pub unpinged: BTreeSet<usize>,
    pub transcript: Vec<Entry>,
    kept_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Order {
    Release,
    HangUp,
}

/// Its servers run on the current thread, until it is dropped.
pub(super) struct Servers {
    pub shared: Rc<RefCell<Shared>>,
    pub addresses: Vec<SocketAddr>,
    framing: Framing,
    /// Bound, so that nothing else can take the port, but not listening.
    down: Option<(usize, TcpSocket)>,
    orders: broadcast::Sender<Order>,
    listeners: JoinSet<()>,
}

impl Servers {
    pub fn new(servers: usize, down: Option<usize>, framing: Framing) -> io::Result<Self> {
        let bind = |_| {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            Ok((socket.local_addr()?, socket))
        };
        let mut sockets = (0..servers).map(bind).collect::<io::Result<Vec<_>>>()?;
        // In neither rising nor falling order, so that a client which sorts them is caught.
        sockets.sort_by_key(|(address, _)| *address);
        sockets.rotate_left(1);
        let mut all = Servers {
            shared: Rc::default(),
            addresses: sockets.iter().map(|(address, _)| *address).collect(),
            framing,
            down: None,
            orders: broadcast::Sender::new(16),
            listeners: JoinSet::new(),
        };
        for (server, (_, socket)) in sockets.into_iter().enumerate() {
            if down == Some(server) {
                all.down = Some((server, socket));
            } else {
                all.listen(server, socket)?;
            }
        }
        Ok(all)
    }

    pub fn bring_up(&mut self) -> io::Result<()> {
        self.down.take().map_or(Ok(()), |(server, socket)| self.listen(server, socket))
    }

    pub fn order(&self, order: Order) {
        // This fails only when no connection is open.
        let _ = self.orders.send(order);
    }

    fn listen(&mut self, server: usize, socket: TcpSocket) -> io::Result<()> {
        let listener = socket.listen(1024)?;
        let (shared, orders, framing) = (self.shared.clone(), self.orders.clone(), self.framing);
        self.listeners.spawn_local(async move {
            let mut peers = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                shared.borrow_mut().connections += 1;
                let (number, shared) = (shared.borrow().connections, shared.clone());
                let peer =
                    Peer { shared, server, number, framing, stream, out: Vec::new(), held: None };
                peers.spawn_local(peer.serve(orders.subscribe()));
            }
        });
        Ok(())
    }
}

/// The server's end of one connection.
struct Peer {
    shared: Rc<RefCell<Shared>>,
    server: usize,
    number: usize,
    framing: Framing,
    stream: TcpStream,
    /// The replies to requests that came together go out together.
    out: Vec<u8>,
    /// The arrival whose reply is late, and the rest of that reply.
    held: Option<(usize, Vec<u8>)>,
}

impl Peer {
    /// `None`, here and below, ends the connection.
    async fn serve(mut self, mut orders: broadcast::Receiver<Order>) -> Option<()> {
        self.stream.set_nodelay(true).ok()?;
        let mut inbox = Vec::new();
        loop {
            inbox.reserve(1 << 16);
            tokio::select! {
                read = self.stream.read_buf(&mut inbox) => {
                    if !matches!(read, Ok(1..)) {
                        self.note("client closes", b"");
                        return None;
                    }
                    self.take_requests(&mut inbox).await?;
                }
                order = orders.recv() => match order.ok()? {
                    Order::Release => self.release(),
                    Order::HangUp => return self.close().await,
                },
            }
            self.flush().await?;
        }
    }

    async fn take_requests(&mut self, inbox: &mut Vec<u8>) -> Option<()> {
        if self.shared.borrow_mut().trick.take_if(|trick| *trick == Trick::Deaf).is_some() {
            return self.close().await;
        }
        let mut unread = &inbox[..];
        loop {
            match self.next_payload(&mut unread) {
                Ok(None) => break,
                Ok(Some(PING)) => {
                    self.shared.borrow_mut().unpinged.remove(&self.server);
                    self.note("client pings", b"");
                }
                Ok(Some(payload)) => self.answer(payload).await?,
                Err(misframing) => {
                    self.note("client writes", &unread[..unread.len().min(96)]);
                    self.shared.borrow_mut().misframing.get_or_insert(misframing);
                    return self.close().await;
                }
            }
        }
        inbox.drain(..inbox.len() - unread.len());
        Some(())
    }

    fn next_payload<'a>(&self, unread: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Misframing> {
        let is_command_in = |framing: Framing| {
            let payload = framing.take(&mut &**unread, usize::MAX).ok().flatten();
            payload.is_some_and(|payload| matches!(interpret(payload), Request::Command { .. }))
        };
        let shared = self.shared.borrow();
        if shared.arrivals.is_empty()
            && is_command_in(self.framing.other())
            && !is_command_in(self.framing)
        {
            Err(Misframing::OtherFraming)
        } else if self.framing == Framing::V2 && starts_with_1x_ping(unread) {
            Err(Misframing::Ping)
        } else if shared.kept_bytes > MAX_KEPT_BYTES {
            Err(Misframing::Flood)
        } else {
            let taken = self.framing.take(unread, self.framing.max_request_bytes());
            taken.map_err(Misframing::Length)
        }
    }

    async fn answer(&mut self, payload: &[u8]) -> Option<()> {
        let (index, trick, reply, closes) = self.arrive(payload);
        self.release();
        let frame = reply.as_deref().map(|it| self.framing.frame(it)).unwrap_or_default();
        let reply = reply.unwrap_or_default();
        let split = |offset: usize| frame.split_at(offset.min(frame.len().saturating_sub(1)));
        match trick {
            None | Some(Trick::Deaf) => {
                self.note("server replies", &reply);
                self.complete(index, &frame);
            }
            Some(Trick::Trickle) => {
                self.note("server replies, a byte at a time,", &reply);
                let (most, last) = split(usize::MAX);
                for byte in most.chunks(1) {
                    self.send_and_pause(byte).await?;
                }
                self.complete(index, last);
            }
            Some(Trick::Cut(offset)) => {
                let (first, rest) = split(offset);
                self.note(&format!("server replies, pausing after {} bytes,", first.len()), &reply);
                self.send_and_pause(first).await?;
                self.complete(index, rest);
            }
            Some(Trick::Late(offset)) => {
                let (first, rest) = split(offset);
                self.note(&format!("server holds back {} bytes of the reply", rest.len()), &reply);
                self.out.extend(first);
                self.held = Some((index, rest.to_vec()));
            }
            Some(Trick::Close(offset)) => {
                let (first, _) = split(offset);
                let counts = format!("{} of the {} bytes", first.len(), frame.len());
                self.note(&format!("server sends {counts} of the reply"), &reply);
                self.out.extend(first);
                return self.close().await;
            }
            Some(Trick::Reset) => {
                self.note("server carries it out, and resets the connection", b"");
                socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)).ok()?;
                return None;
            }
            Some(Trick::Refuse(message)) => {
                let refusal = stock::string(message);
                self.note("server refuses with", &refusal);
                self.out.extend(self.framing.frame(&refusal));
                return self.close().await;
            }
            Some(Trick::Reply(payload)) => {
                self.note("server replies", &payload);
                self.out.extend(self.framing.frame(&payload));
            }
            Some(Trick::Write(bytes)) => {
                self.note("server writes", &bytes);
                self.out.extend(bytes);
                return self.close().await;
            }
        }
        if closes { self.close().await } else { Some(()) }
    }

    /// Records a request and carries it out: its place among the arrivals, its trick, the model's
    /// reply, and whether the model then closes.
    fn arrive(&self, payload: &[u8]) -> (usize, Option<Trick>, Option<Vec<u8>>, bool) {
        let (shared, request) = (&mut *self.shared.borrow_mut(), interpret(payload));
        let trick = shared.trick.take_if(|_| shared.awaited.contains(&request));
        let is_refused = matches!(trick, Some(Trick::Refuse(_)));
        let response = (!is_refused).then(|| shared.storage.serve(&request));
        let (reply, closes) = response.map_or((None, true), |it| (it.reply, it.closes));
        let (server, connection, payload) = (self.server, self.number, payload.to_vec());
        shared.kept_bytes += ENTRY_BYTES + payload.len();
        shared.transcript.push(Entry::Request { connection, payload: payload.clone() });
        shared.arrivals.push(Arrival {
            server,
            payload,
            request,
            trick: trick.clone(),
            reply: reply.clone(),
            is_answered: false,
        });
        (shared.arrivals.len() - 1, trick, reply, closes)
    }

    /// Queues the last bytes of a reply. It counts as sent before the client can have read it.
    fn complete(&mut self, arrival: usize, bytes: &[u8]) {
        self.shared.borrow_mut().arrivals[arrival].is_answered = true;
        self.out.extend(bytes);
    }

    fn release(&mut self) {
        if let Some((arrival, rest)) = self.held.take() {
            self.note("server sends what it held back", b"");
            self.complete(arrival, &rest);
        }
    }

    async fn send_and_pause(&mut self, bytes: &[u8]) -> Option<()> {
        self.out.extend(bytes);
        self.flush().await?;
        tokio::time::sleep(CUT_PAUSE).await;
        Some(())
    }

    async fn flush(&mut self) -> Option<()> {
        self.stream.write_all(&std::mem::take(&mut self.out)).await.ok()
    }

    async fn close(&mut self) -> Option<()> {
        self.note("server closes", b"");
        self.flush().await.and(None)
    }

    fn note(&self, deed: &str, bytes: &[u8]) {
        let (connection, deed, bytes) = (self.number, deed.to_owned(), bytes.to_vec());
        let mut shared = self.shared.borrow_mut();
        shared.kept_bytes += ENTRY_BYTES + bytes.len();
        shared.transcript.push(Entry::Server { connection, deed, bytes });
    }
}
