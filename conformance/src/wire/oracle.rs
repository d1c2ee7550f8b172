//! The reference model behind connections, so that a script can be played against it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use lockstep_model::request::{Request, next_request};
use lockstep_model::storage::{Response, Storage};

use super::play::{Connection, Server};
use super::script::Event;

/// One connection's bytes, as the model reads them.
#[derive(Debug, Clone, Default)]
pub struct ModelStream {
    unread: Vec<u8>,
    is_closed: bool,
}

impl ModelStream {
    /// Runs the requests that `bytes` complete, and shows each to `observe`.
    pub fn feed(
        &mut self,
        bytes: &[u8],
        storage: &mut Storage,
        mut observe: impl FnMut(Request, Response),
    ) {
        self.unread.extend_from_slice(bytes);
        let mut rest = &self.unread[..];
        while !self.is_closed {
            let Some(request) = next_request(&mut rest) else { break };
            let response = storage.serve(&request);
            self.is_closed = response.closes;
            observe(request, response);
        }
        self.unread.drain(..self.unread.len() - rest.len());
    }
}

/// The model as a server that starts empty.
#[derive(Debug, Default)]
pub struct Oracle(RefCell<Storage>);

/// A connection to an [`Oracle`].
#[derive(Debug)]
pub struct OracleConnection<'o> {
    oracle: &'o Oracle,
    stream: ModelStream,
    replies: VecDeque<Vec<u8>>,
}

impl<'o> Server for &'o Oracle {
    type Connection = OracleConnection<'o>;

    fn connect(&self, _: Duration) -> Result<Self::Connection, Event> {
        Ok(OracleConnection {
            oracle: self,
            stream: ModelStream::default(),
            replies: VecDeque::new(),
        })
    }

    fn wait(&self, _: Duration) {}
}

impl Connection for OracleConnection<'_> {
    fn send(&mut self, bytes: &[u8], _: Duration) -> Result<(), Event> {
        self.stream.feed(bytes, &mut self.oracle.0.borrow_mut(), |_, response| {
            self.replies.extend(response.reply)
        });
        Ok(())
    }

    fn next_event(&mut self, _: Duration) -> Event {
        self.replies.pop_front().map_or(
            if self.stream.is_closed { Event::Closed } else { Event::Silence },
            Event::Reply,
        )
    }
}
