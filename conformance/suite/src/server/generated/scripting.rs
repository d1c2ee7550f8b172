//! From a history to a script, with the replies that the model gives.

use std::collections::BTreeMap;
use std::time::Duration;

use lockstep_model::commands::{Command, NULL};
use lockstep_model::frame::{HEADER_BYTES, PING, frame};
use lockstep_model::request::Request;
use lockstep_model::stock;
use lockstep_model::storage::Storage;
use lockstep_model::stream::Stream;
use lockstep_php::{Lexer, Scalar, Token};

use super::compose::{BoundKey, Memory, offending};
use super::history::{Delivery, History, Move, Offence, Operation, Setting, Spelling};
use super::keys::KeySpec;
use super::values::ValueSpec;
use crate::namespace::Namespace;
use crate::server::script::{Action, Expectation, Script, Step};
use crate::target::guard::is_ordinary;

/// The originals drop replies once 1 MiB of them waits. That is for `connections/slow-reader` to find.
const MAX_UNREAD_BYTES: usize = 512 << 10;
const MAX_UNREAD_REPLIES: usize = 5000;
/// A server that closes with input unread resets the connection, which may destroy replies on their
/// way. So a refusal shares its write with no more than any server reads at once.
const MAX_BYTES_BEFORE_REFUSAL: usize = 400;

/// Connections are named by letters, and those of a crowd by numbers.
const NAMED_CONNECTIONS: usize = 26;

/// Binds `history` to the keys of `namespace`.
pub fn script(history: &History, namespace: Namespace) -> Script {
    let Setting { keys: specs, is_live, is_lenient, .. } = &history.setting;
    let keys = Vec::from_iter(specs.iter().map(|key| BoundKey::new(key.text(&namespace))));
    let mut writer = ScriptWriter {
        keys: &keys,
        is_live: *is_live,
        is_lenient: *is_lenient,
        ..ScriptWriter::default()
    };
    // A key with no prefix may hold anything.
    for (key, _) in keys.iter().zip(specs).filter(|(_, spec)| matches!(spec, KeySpec::Bare(_))) {
        writer.call(key, &Operation::Delete, Spelling::Stock, Delivery::Awaited);
    }
    for (step, number) in history.moves.iter().zip(1..) {
        writer.number = number;
        writer.make(step, &namespace);
    }
    while let Some(connection) = writer.held.keys().next().copied() {
        writer.switch(connection);
        writer.release();
    }
    writer.read_replies();
    Script { namespace, steps: writer.steps, written: writer.memory.into_keys() }
}

fn numbered_key(namespace: &Namespace, index: usize) -> Vec<u8> {
    namespace.key(format!("m{index}").as_bytes())
}

/// White space after a number is allowed from PHP 8 on, so an `increment` of it has two right answers.
fn depends_on_version(stored: &[u8]) -> bool {
    matches!(stored, [.., b' ' | b'\t'..=b'\r', b'"', b';'])
        && matches!(Lexer::new(stored).token(), Ok(Token::Scalar(text)) if text.numeric().is_some())
}

/// Whether `stored` is a short string that is neither plainly a decimal number nor plainly text.
fn is_odd_string(stored: &[u8]) -> bool {
    let Ok(Token::Scalar(Scalar::String(bytes))) = Lexer::new(stored).token() else { return false };
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(64)]).to_lowercase();
    let mut parts = text.trim_prefix('-').splitn(2, '.');
    let is_digits =
        |part: &str| (1..19).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_digit());
    let is_plain = parts.all(is_digits) && text != "-0";
    !is_plain && (text.contains(char::is_numeric) || text.contains("inf") || text.contains("nan"))
}

#[derive(Default)]
struct ScriptWriter<'k> {
    keys: &'k [BoundKey],
    is_live: bool,
    is_lenient: bool,
    steps: Vec<Step>,
    number: usize,
    storage: Storage,
    memory: Memory,
    connection: usize,
    streams: BTreeMap<usize, Stream>,
    /// The rest of a frame that a connection has begun.
    held: BTreeMap<usize, Vec<u8>>,
    /// What the current connection has yet to read. Only one has any, so the order of commands is certain.
    unread: Vec<Step>,
    unread_bytes: usize,
    sent_bytes: usize,
    longest_payload: usize,
}

impl ScriptWriter<'_> {
    fn make(&mut self, step: &Move, namespace: &Namespace) {
        let keys = self.keys;
        let pick = |index: &usize| &keys[index % keys.len()];
        match step {
            Move::Call { key, operation, spelling, delivery } => {
                self.call(pick(key), operation, *spelling, *delivery)
            }
            Move::Repeat { key, operation, count } => {
                (0..*count).for_each(|_| {
                    self.call(pick(key), operation, Spelling::Stock, Delivery::Pipelined)
                });
                self.read_replies();
            }
            Move::Spread { first, count, operation } => {
                (*first..first + count)
                    .for_each(|index| self.numbered(namespace, index, operation));
                self.read_replies();
            }
            &Move::Resize { grows, count, every, seed, others: (ref others, spares_missing) } => {
                let mut random = fastrand::Rng::with_seed(seed);
                let own = if grows { Operation::Add(ValueSpec::Fresh) } else { Operation::Delete };
                for index in 0..count {
                    self.numbered(namespace, index, &own);
                    if index % every == 0 {
                        let other = random.usize(if grows { 0..index + 1 } else { index..count });
                        let (other, operation) =
                            (other - other % every, &others[random.usize(..others.len())]);
                        if !spares_missing
                            || self.storage.value(&numbered_key(namespace, other)) != NULL
                        {
                            self.numbered(namespace, other, operation);
                        }
                    }
                }
                (0..count)
                    .step_by(every)
                    .for_each(|index| self.numbered(namespace, index, &Operation::Get));
                self.read_replies();
            }
            Move::Ping(count) => {
                self.release();
                (0..*count).for_each(|_| self.send(Action::Send(PING.to_vec())));
            }
            Move::Switch(connection) => self.switch(usize::from(*connection)),
            Move::Crowd(count) => {
                let own = self.connection;
                for index in 0..*count {
                    self.switch(NAMED_CONNECTIONS + index);
                    self.call(pick(&index), &Operation::Get, Spelling::Stock, Delivery::Awaited);
                }
                self.switch(own);
            }
            Move::Reconnect => self.disconnect(),
            Move::Offend { key, offence } => self.offend(pick(key), offence),
        }
    }

    fn numbered(&mut self, namespace: &Namespace, index: usize, operation: &Operation) {
        let name = numbered_key(namespace, index);
        let key = BoundKey { text: stock::string(&name), name };
        self.call(&key, operation, Spelling::Stock, Delivery::Pipelined);
    }

    fn call(
        &mut self,
        key: &BoundKey,
        operation: &Operation,
        spelling: Spelling,
        delivery: Delivery,
    ) {
        self.release();
        let stored = self.storage.value(&key.name);
        if matches!(operation, Operation::Increment(_))
            && (depends_on_version(stored) || !self.is_lenient && is_odd_string(stored))
        {
            return;
        }
        let payload = self.memory.payload(key, self.keys, operation, spelling);
        self.longest_payload = self.longest_payload.max(payload.len());
        let coming = if self.is_live { self.longest_payload } else { 0 };
        if self.unread_bytes + coming > MAX_UNREAD_BYTES || self.unread.len() >= MAX_UNREAD_REPLIES
        {
            self.read_replies();
        }
        if self.is_live {
            if !is_ordinary(&payload) {
                return;
            }
            // The guard cannot tell which of a key's values a `get` will return.
            self.unread_bytes +=
                if *operation == Operation::Get { self.longest_payload } else { 0 };
        }
        let framed = || frame(&payload);
        match delivery {
            Delivery::Awaited | Delivery::Pipelined => self.send(Action::Send(payload)),
            Delivery::Cut(offset) => {
                self.send(Action::Cut(vec![offset.within(HEADER_BYTES + payload.len())], framed()))
            }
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

    fn offend(&mut self, key: &BoundKey, offence: &Offence) {
        self.release();
        if self.sent_bytes.max(self.unread_bytes) > MAX_BYTES_BEFORE_REFUSAL {
            self.read_replies();
        }
        self.send(offending(key, offence));
        let never_run =
            self.memory.payload(key, self.keys, &Operation::Set(ValueSpec::Fresh), Spelling::Stock);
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
        let bytes = action.sent();
        self.sent_bytes += bytes.len();
        let stream = self.streams.entry(self.connection).or_default();
        for (request, response) in stream.feed(&bytes, &mut self.storage) {
            if let Request::Command { key, command } = request
                && command != Command::Get
            {
                let value = self.storage.value(&key);
                self.memory.note(key, value);
            }
            if let Some(reply) = response.reply {
                self.unread_bytes += HEADER_BYTES + reply.len();
                self.unread.push(Step { action: Action::reply(reply), line: self.number });
            }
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
