//! The reference model behind connections, so that a script can be played against it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use lockstep_model::storage::Storage;
use lockstep_model::stream::Stream;

use super::play::{Connection, Connector};
use crate::target::Event;

/// The model as a server that starts empty.
#[derive(Debug, Default)]
pub struct Oracle(RefCell<Storage>);

pub struct OracleConnection<'o> {
    oracle: &'o Oracle,
    stream: Stream,
    replies: VecDeque<Vec<u8>>,
}

impl<'o> Connector for &'o Oracle {
    type Connection = OracleConnection<'o>;

    fn open(&self, _: Duration) -> Result<Self::Connection, Event> {
        Ok(OracleConnection { oracle: self, stream: Stream::default(), replies: VecDeque::new() })
    }

    fn wait(&self, _: Duration) {}
}

impl Connection for OracleConnection<'_> {
    fn send(&mut self, bytes: &[u8], _: Duration) -> Result<(), Event> {
        let served = self.stream.feed(bytes, &mut self.oracle.0.borrow_mut());
        self.replies.extend(served.into_iter().filter_map(|(_, response)| response.reply));
        Ok(())
    }

    fn half_close(&mut self) {
        self.stream.is_closed = true;
    }

    fn next_event(&mut self, _: Duration) -> Event {
        let otherwise = if self.stream.is_closed { Event::Closed } else { Event::Silence };
        self.replies.pop_front().map_or(otherwise, Event::Reply)
    }
}
