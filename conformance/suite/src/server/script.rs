//! A case as concrete bytes. Vectors and generated histories both come down to this.

use std::collections::HashSet;
use std::time::Duration;

use lockstep_model::frame::Framing;
use lockstep_model::stock;

use crate::namespace::Namespace;
use crate::target::Event;

/// The connection that a script starts on.
pub const FIRST_CONNECTION: &str = "a";

#[derive(Debug)]
pub struct Script {
    pub namespace: Namespace,
    pub steps: Vec<Step>,
    /// The keys to remove afterwards.
    pub written: Vec<Vec<u8>>,
}

impl Script {
    /// How many connections it may have open at once.
    pub fn connections(&self) -> usize {
        let names = self.steps.iter().filter_map(|step| match &step.action {
            Action::On(name) => Some(&**name),
            _ => None,
        });
        HashSet::<&str>::from_iter(names.chain([FIRST_CONNECTION])).len()
    }
}

/// One step, and the line of its vector or the number of its move, from 1. 0 if it has neither.
#[derive(Debug, Clone, PartialEq)]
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
    /// Shut the sending side of the connection, and go on reading.
    HalfClose,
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

impl Expectation {
    /// Whether `event` meets this.
    pub fn admits(&self, event: &Event) -> bool {
        match (self, event) {
            (Expectation::Reply(expected), Event::Reply(actual)) => expected == actual,
            (Expectation::Refused, Event::Reply(actual)) => *actual == stock::string("bad request"),
            (Expectation::Closed | Expectation::Refused, Event::Closed)
            | (Expectation::Quiet, Event::Silence) => true,
            _ => false,
        }
    }
}

impl Action {
    pub fn reply(payload: impl Into<Vec<u8>>) -> Self {
        Action::Expect(Expectation::Reply(payload.into()))
    }

    /// The bytes that this sends, if it sends any.
    pub fn sent(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_sent(&mut bytes);
        bytes
    }

    pub fn append_sent(&self, stream: &mut Vec<u8>) {
        match self {
            Action::Send(payload) => {
                stream.extend(Framing::V1.header(payload.len()));
                stream.extend_from_slice(payload);
            }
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
