//! The steps of a case for a client.

use super::protocol::Call;
use crate::namespace::Namespace;

pub struct Script {
    pub namespace: Namespace,
    pub setup: Setup,
    /// Each with the line of its vector or the number of its move, from 1.
    pub steps: Vec<(usize, Step)>,
}

/// How a case's client is made.
#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub servers: usize,
    /// In whole seconds, as the stock clients take them.
    pub timeout: u32,
    pub ping_interval: u32,
    /// The server that does not listen until [`Step::Up`].
    pub down: Option<usize>,
}

impl Default for Setup {
    fn default() -> Self {
        Setup { servers: 1, timeout: 5, ping_interval: 25, down: None }
    }
}

#[derive(Debug, Clone)]
pub enum Step {
    /// Another client makes this call.
    Elsewhere(Call),
    /// What the server does with the next call's request.
    Trick(Trick),
    /// The client makes these calls, at the same time if it can.
    Calls { calls: Vec<Call>, may_fail: bool },
    /// The servers send the replies that they have held back.
    Release,
    /// The servers close every connection.
    HangUp,
    /// The server that was down starts to listen.
    Up,
    /// The client has opened at most this many connections.
    Connections(usize),
    /// Left idle, the client pings.
    Pinged,
}

/// What a server does with one request, in place of simply answering. Offsets count the header.
#[derive(Debug, Clone, PartialEq)]
pub enum Trick {
    /// Pause after every byte of the reply.
    Trickle,
    /// Pause at this offset.
    Cut(usize),
    /// Carry it out, send the reply up to this offset but never all of it, and close.
    Close(usize),
    /// Carry it out, and reset the connection.
    Reset,
    /// Carry it out, and hold the reply back from this offset until the connection's next request.
    Late(usize),
    /// Close at its first bytes, without carrying it out.
    Deaf,
    /// Reply with this string and close, without carrying it out.
    Refuse(Vec<u8>),
    /// Carry it out, and reply with this payload.
    Reply(Vec<u8>),
    /// Carry it out, send these bytes with no header, and close.
    Write(Vec<u8>),
}

impl Trick {
    /// Whether a correct client may fail the call.
    pub fn is_harmful(&self) -> bool {
        !matches!(self, Trick::Trickle | Trick::Cut(_))
    }
}
