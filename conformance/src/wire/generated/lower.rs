//! From a history to a script, with the replies that the model gives.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_model::commands::Command;
use lockstep_model::request::Request;
use lockstep_model::storage::Storage;
use lockstep_php::{Lexer, Scalar, Token};
use lockstep_wire::frame;

use super::compose::{BoundKey, Memory, offending};
use super::history::{Delivery, History, Move, Offence, Operation, Spelling};
use super::keys::KeySpec;
use super::values::ValueSpec;
use crate::namespace::Namespace;
use crate::target::guard::is_ordinary;
use crate::wire::oracle::ModelStream;
use crate::wire::script::{Action, Expectation, Step, encoded};

/// The originals drop replies once 1 MiB of them waits. That is for `connections/slow-reader` to find.
const MAX_UNREAD_BYTES: usize = 512 << 10;
const MAX_UNREAD_REPLIES: usize = 5000;
/// A server that closes with input unread resets the connection, which may destroy replies on their
/// way. So a refusal shares its write with no more than any server reads at once.
const MAX_BYTES_BEFORE_REFUSAL: usize = 400;

/// Connections are named by letters, and those of a crowd by numbers.
const NAMED_CONNECTIONS: usize = 26;

/// A history as concrete bytes.
#[derive(Debug)]
pub struct Lowered {
    /// The script. Each step's `line` is the number of its move, from 1.
    pub steps: Vec<Step>,
    /// The keys that it writes.
    pub written: Vec<Vec<u8>>,
}

/// Binds `history` to the keys of `namespace`.
pub fn lower(history: &History, namespace: &Namespace) -> Lowered {
    let keys: Vec<BoundKey> =
        history.keys.iter().map(|key| BoundKey::new(key.text(namespace))).collect();
    let mut lowering = Lowering { is_live: history.is_live, ..Lowering::default() };
    // A key with no prefix may hold anything.
    for (key, _) in
        keys.iter().zip(&history.keys).filter(|(_, spec)| matches!(spec, KeySpec::Bare(_)))
    {
        lowering.call(key, &keys, &Operation::Delete, Spelling::Stock, Delivery::Awaited);
    }
    for (step, number) in history.moves.iter().zip(1..) {
        lowering.number = number;
        lowering.make(step, &keys, namespace);
    }
    while let Some(connection) = lowering.held.keys().next().copied() {
        lowering.switch(connection);
        lowering.release();
    }
    lowering.read_replies();
    Lowered { steps: lowering.steps, written: lowering.memory.into_keys() }
}

/// White space after a number is allowed from PHP 8 on, so an `increment` of it has two right answers.
fn depends_on_version(stored: &[u8]) -> bool {
    matches!(stored, [.., b' ' | b'\t'..=b'\r', b'"', b';'])
        && matches!(Lexer::new(stored).token(), Ok(Token::Scalar(text)) if text.numeric().is_some())
}

#[derive(Default)]
struct Lowering {
    is_live: bool,
    steps: Vec<Step>,
    number: usize,
    storage: Storage,
    memory: Memory,
    connection: usize,
    streams: BTreeMap<usize, ModelStream>,
    /// The rest of a frame that a connection has begun.
    held: BTreeMap<usize, Vec<u8>>,
    /// What the current connection has yet to read. Only one has any, so the order of commands is certain.
    unread: Vec<Step>,
    unread_bytes: usize,
    sent_bytes: usize,
    longest_payload: usize,
}

impl Lowering {
    fn make(&mut self, step: &Move, keys: &[BoundKey], namespace: &Namespace) {
        let pick = |index: &usize| &keys[index % keys.len()];
        match step {
            Move::Call { key, operation, spelling, delivery } => {
                self.call(pick(key), keys, operation, *spelling, *delivery)
            }
            Move::Repeat { key, operation, count } => {
                (0..*count).for_each(|_| {
                    self.call(pick(key), keys, operation, Spelling::Stock, Delivery::Pipelined)
                });
                self.read_replies();
            }
            Move::Spread { first, count, operation } => {
                for index in *first..first + count {
                    let name = namespace.key(format!("m{index}").as_bytes());
                    self.call(
                        &BoundKey { text: Scalar::string(&name).serialize(), name },
                        keys,
                        operation,
                        Spelling::Stock,
                        Delivery::Pipelined,
                    );
                }
                self.read_replies();
            }
            Move::Ping(count) => {
                self.release();
                (0..*count).for_each(|_| self.send(Action::Send(frame::PING.to_vec())));
            }
            Move::Switch(connection) => self.switch(usize::from(*connection)),
            Move::Crowd(count) => {
                let own = self.connection;
                for index in 0..*count {
                    self.switch(NAMED_CONNECTIONS + index);
                    self.call(
                        pick(&index),
                        keys,
                        &Operation::Get,
                        Spelling::Stock,
                        Delivery::Awaited,
                    );
                }
                self.switch(own);
            }
            Move::Reconnect => self.disconnect(),
            Move::Offend { key, offence } => self.offend(pick(key), keys, offence),
        }
    }

    fn call(
        &mut self,
        key: &BoundKey,
        keys: &[BoundKey],
        operation: &Operation,
        spelling: Spelling,
        delivery: Delivery,
    ) {
        self.release();
        if matches!(operation, Operation::Increment(_))
            && depends_on_version(self.storage.value(&key.name))
        {
            return;
        }
        if self.unread_bytes > MAX_UNREAD_BYTES || self.unread.len() >= MAX_UNREAD_REPLIES {
            self.read_replies();
        }
        let payload = self.memory.payload(key, keys, operation, spelling);
        self.longest_payload = self.longest_payload.max(payload.len());
        if self.is_live {
            if !is_ordinary(&payload) {
                return;
            }
            // The guard cannot tell which of a key's values a `get` will return.
            self.unread_bytes +=
                if *operation == Operation::Get { self.longest_payload } else { 0 };
        }
        let framed = || encoded(|out| frame::write(&payload, out));
        match delivery {
            Delivery::Awaited | Delivery::Pipelined => self.send(Action::Send(payload)),
            Delivery::Cut(offset) => self.send(Action::Cut(
                vec![offset.within(frame::HEADER_BYTES + payload.len())],
                framed(),
            )),
            Delivery::Held(offset) | Delivery::Abandoned(offset) => {
                let mut start = framed();
                self.held.insert(self.connection, start.split_off(offset.within(start.len())));
                self.send(Action::Write(start));
                self.push(Action::Pause(Duration::ZERO));
            }
        }
        match delivery {
            Delivery::Awaited | Delivery::Held(_) => self.read_replies(),
            Delivery::Abandoned(_) => self.disconnect(),
            Delivery::Pipelined | Delivery::Cut(_) => {}
        }
    }

    fn offend(&mut self, key: &BoundKey, keys: &[BoundKey], offence: &Offence) {
        self.release();
        if self.sent_bytes.max(self.unread_bytes) > MAX_BYTES_BEFORE_REFUSAL {
            self.read_replies();
        }
        self.send(offending(key, offence));
        let never_run =
            self.memory.payload(key, keys, &Operation::Set(ValueSpec::Fresh), Spelling::Stock);
        // The model does not run it, but a faulty target's key must be removed too.
        self.memory.note(key.name.clone(), self.storage.value(&key.name));
        self.send(Action::Send(never_run));
        self.read_replies();
        self.push(Action::Expect(Expectation::Closed));
        self.streams.remove(&self.connection);
    }

    fn switch(&mut self, connection: usize) {
        if connection != self.connection {
            self.read_replies();
            self.connection = connection;
            let letter = ('a'..='z').nth(connection).map(String::from);
            self.push(Action::On(
                letter.unwrap_or_else(|| format!("c{}", connection - NAMED_CONNECTIONS)),
            ));
        }
    }

    fn disconnect(&mut self) {
        if self.is_live {
            self.release();
        }
        self.read_replies();
        self.push(Action::Disconnect);
        self.streams.remove(&self.connection);
        if self.held.remove(&self.connection).is_some() {
            // Time for a faulty server to act on the half frame.
            self.push(Action::Pause(Duration::ZERO));
        }
    }

    fn release(&mut self) {
        if let Some(rest) = self.held.remove(&self.connection) {
            self.send(Action::Write(rest));
        }
    }

    fn send(&mut self, action: Action) {
        let bytes = encoded(|out| action.append_sent(out));
        self.sent_bytes += bytes.len();
        let mut written = None;
        self.streams.entry(self.connection).or_default().feed(
            &bytes,
            &mut self.storage,
            |request, response| {
                if let Request::Command { key, command } = request {
                    written = (command != Command::Get).then_some(key);
                }
                if let Some(reply) = response.reply {
                    self.unread_bytes += frame::HEADER_BYTES + reply.len();
                    self.unread.push(Step {
                        action: Action::Expect(Expectation::Reply(reply)),
                        line: self.number,
                    });
                }
            },
        );
        if let Some(key) = written {
            let value = self.storage.value(&key);
            self.memory.note(key, value);
        }
        self.push(action);
    }

    fn read_replies(&mut self) {
        self.steps.append(&mut self.unread);
        (self.unread_bytes, self.sent_bytes) = (0, 0);
    }

    fn push(&mut self, action: Action) {
        self.steps.push(Step { action, line: self.number });
    }
}
