//! One connection's bytes, as a server of 1.x reads them.

use crate::frame::{BadLength, Framing, HEADER_BYTES};
use crate::request::{Request, interpret};
use crate::storage::{Response, Storage};

/// Takes the next request off the front of a byte stream, once enough of it is there.
pub fn next_request(stream: &mut &[u8]) -> Option<Request> {
    match Framing::V1.take_request(stream) {
        Ok(payload) => payload.map(interpret),
        // A frame that is shorter than its own header has an empty payload.
        Err(BadLength(..HEADER_BYTES)) => Some(interpret(b"")),
        Err(_) => Some(Request::Failed),
    }
}

/// A connection that starts open, with nothing sent.
#[derive(Debug, Clone, Default)]
pub struct Stream {
    unread: Vec<u8>,
    /// The server has closed it, and reads no more.
    pub is_closed: bool,
}

impl Stream {
    /// Runs the requests that `bytes` complete, and gives each with its response.
    pub fn feed(&mut self, bytes: &[u8], storage: &mut Storage) -> Vec<(Request, Response)> {
        self.unread.extend_from_slice(bytes);
        let (mut rest, mut served) = (&self.unread[..], Vec::new());
        while !self.is_closed
            && let Some(request) = next_request(&mut rest)
        {
            let response = storage.serve(&request);
            self.is_closed = response.closes;
            served.push((request, response));
        }
        self.unread.drain(..self.unread.len() - rest.len());
        served
    }
}
