//! Asking a server whether it is alive, or ready, on the address that its clients use.

use std::io;
use std::time::Duration;

use lockstep_php::{Lexer, Scalar, Token};
use lockstep_wire::{Address, Framing, reply};

use crate::link::{Link, get_request};

const TIMEOUT: Duration = Duration::from_secs(5);

/// A `get` that the server answers itself, even when it has no room for another connection.
/// The reply is null, or a string that says what is wrong.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Probe {
    /// Whether it answers at all. A restart helps only if it does not.
    Alive,
    /// Whether it can carry out every command.
    Ready,
}

impl Probe {
    pub(crate) fn key(self) -> &'static [u8] {
        match self {
            Probe::Alive => b"lockstep-server:health?",
            Probe::Ready => b"lockstep-server:ready?",
        }
    }

    /// Each probe, with the bytes that it arrives as.
    pub(crate) fn frames(framing: Framing) -> [(Probe, Vec<u8>); 2] {
        [Probe::Alive, Probe::Ready].map(|probe| {
            let mut frame = Vec::new();
            framing.write(&get_request(probe.key()), &mut frame);
            (probe, frame)
        })
    }

    /// Fails, with the cause, unless the server at `address` says that all is well.
    pub async fn ask(self, address: &Address, framing: Framing) -> io::Result<()> {
        let ask = async { Link::open(address, framing).await?.ask(&get_request(self.key())).await };
        let late = |_| io::Error::other("it does not answer in time");
        let answer = tokio::time::timeout(TIMEOUT, ask).await.map_err(late)??;
        match Lexer::new(&answer).token() {
            _ if answer == reply::NULL => Ok(()),
            Ok(Token::Scalar(Scalar::String(trouble))) => Err(io::Error::other(
                String::from_utf8_lossy(&trouble).replace(char::is_control, " "),
            )),
            _ => Err(io::Error::other("it gives a wrong reply")),
        }
    }
}
