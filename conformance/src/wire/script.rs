//! A case as concrete bytes. Vectors and generated histories both come down to this.

use std::time::Duration;

use lockstep_php::Scalar;
use lockstep_wire::frame;

use crate::target::guard::Breach;

/// The connection that a script starts on.
pub const FIRST_CONNECTION: &str = "a";

/// One step, and the line of the vector that it came from (0 if none).
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "described above")]
pub struct Step {
    pub action: Action,
    pub line: usize,
}

/// What a step does.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Go on with another connection, which opens when it is first used.
    On(String),
    /// Send a payload as a frame. Consecutive sends and writes go out together.
    Send(Vec<u8>),
    /// Send bytes as they are.
    Write(Vec<u8>),
    /// Send bytes in pieces, with a moment's pause at each of these offsets.
    Cut(Vec<usize>, Vec<u8>),
    /// Send what is waiting, then wait without reading.
    Pause(Duration),
    /// Close the connection.
    Disconnect,
    /// Require something of the target.
    Expect(Expectation),
    /// Go on with the first branch whose first step the target meets.
    Either(Vec<Vec<Step>>),
}

/// What the target must do next on the connection.
#[derive(Debug, Clone, PartialEq)]
pub enum Expectation {
    /// Send a frame with exactly this payload.
    Reply(Vec<u8>),
    /// Close, having sent nothing more.
    Closed,
    /// Close, or reply `bad request`. The connection is not used again.
    Refused,
    /// Nothing, for a moment.
    Quiet,
}

/// What the target did next on a connection.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// It sent a frame with this payload.
    Reply(Vec<u8>),
    /// It closed, between frames.
    Closed,
    /// It sent nothing in time.
    Silence,
    /// It sent these bytes, which start a frame, and then nothing in time.
    Stalled(Vec<u8>),
    /// It sent these bytes, which start a frame, and closed.
    Truncated(Vec<u8>),
    /// It sent these bytes, which start no frame.
    Garbage(Vec<u8>),
    /// It did not take the bytes that were sent to it in time.
    NotReading,
    /// It could not be connected to, for this reason.
    Unreachable(String),
    /// It is live, and the guard kept this from it.
    Withheld(Breach),
}

impl Event {
    /// Whether this was found out by waiting for the whole timeout.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Event::Silence | Event::Stalled(_) | Event::NotReading)
    }
}

impl Expectation {
    /// Whether `event` meets this.
    pub fn admits(&self, event: &Event) -> bool {
        match (self, event) {
            (Expectation::Reply(expected), Event::Reply(actual)) => expected == actual,
            (Expectation::Refused, Event::Reply(actual)) => {
                *actual == Scalar::string(b"bad request").serialize()
            }
            (Expectation::Closed | Expectation::Refused, Event::Closed)
            | (Expectation::Quiet, Event::Silence) => true,
            _ => false,
        }
    }
}

impl Action {
    /// Appends the bytes that this sends, if it sends any.
    pub fn append_sent(&self, stream: &mut Vec<u8>) {
        match self {
            Action::Send(payload) => frame::write(payload, stream),
            Action::Write(bytes) | Action::Cut(_, bytes) => stream.extend_from_slice(bytes),
            _ => {}
        }
    }

    /// Whether the connection is over after this, so that its name stands for a new one.
    pub fn ends_connection(&self) -> bool {
        matches!(
            self,
            Action::Disconnect | Action::Expect(Expectation::Closed | Expectation::Refused)
        )
    }

    /// What this would accept next: one thing, one for each branch, or nothing.
    pub fn expectations(&self) -> Vec<&Expectation> {
        match self {
            Action::Expect(expectation) => vec![expectation],
            Action::Either(branches) => {
                branches.iter().flat_map(|branch| branch[0].action.expectations()).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Step { action, line: 0 }
    }
}

/// The bytes that an encoder of [`lockstep_wire::encode`] appends.
pub fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes);
    bytes
}

/// Those bytes as a frame.
pub fn framed(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    encoded(|out| frame::write_with(out, encode))
}
