//! The situations that a server is put in, by name. Lists of known failures hold these names.

mod data;

use std::collections::HashMap;

use lockstep_model::commands::{Command, FALSE, NULL};
use lockstep_model::frame::{Framing, HEADER_BYTES};
use lockstep_model::request::{Request, interpret};
use lockstep_model::stock::StockRequest;
use lockstep_model::storage::Storage;
use lockstep_php::Document;

use self::data::{Note, kinds_of, of_sum, when};
pub use self::data::{of_key, of_value, tokens};
use super::script::{Action, FIRST_CONNECTION, Step};
use crate::run::Visit;

pub const IN_PIECES: &str = "frame-in-pieces";
pub const PIPELINE: &str = "pipeline";
/// More than a server can count on getting in one read.
const READ_BYTES: usize = 16_000;

/// Names the situations of `steps`, along the first branch of each `either`.
pub fn situations(steps: &[Step], visit: Visit<'_>) {
    Walk { current: FIRST_CONNECTION, ..Walk::default() }.steps(steps, visit);
}

/// The situations of `command` that only the stored value decides, such as `add-on-false`.
pub fn on_value(stored: &[u8], command: &Command, note: Note<'_>) {
    kinds_of(stored, &mut |kind| note(&format!("{}-on-{kind}", command.name())));
}

#[derive(Default)]
struct Walk<'s> {
    storage: Storage,
    keys: HashMap<Vec<u8>, Past<'s>>,
    connections: HashMap<&'s str, Connection>,
    current: &'s str,
}

#[derive(Default)]
struct Connection {
    unread: Vec<u8>,
    /// The requests and their bytes since it last waited for a reply.
    unanswered: (usize, usize),
    frames: usize,
    is_refused: bool,
}

/// What has happened to a key.
#[derive(Default)]
struct Past<'s> {
    last_command: String,
    last_connection: &'s str,
    commands: usize,
    holds_null: bool,
    is_respelled: bool,
}

impl<'s> Walk<'s> {
    fn steps(&mut self, steps: &'s [Step], visit: Visit<'_>) {
        for Step { action, line } in steps {
            let note = &mut |situation: &str| visit(*line, situation);
            match action {
                Action::On(name) => self.current = name,
                Action::Either(branches) => self.steps(&branches[0], visit),
                Action::Send(_) | Action::Write(_) | Action::Cut(..) => self.send(action, note),
                Action::Pause(time) => when(time.as_millis() >= 20, "long-pause", note),
                Action::HalfClose => note("half-close"),
                Action::Disconnect => {
                    let gone = self.connections.remove(self.current).unwrap_or_default();
                    note(if gone.unread.is_empty() { "disconnect" } else { "abandoned-frame" });
                }
                _ if action.ends_connection() => _ = self.connections.remove(self.current),
                Action::Expect(_) => {
                    self.connections.entry(self.current).or_default().unanswered = (0, 0);
                }
            }
        }
    }

    fn send(&mut self, action: &Action, note: Note<'_>) {
        let mut own = self.connections.remove(self.current).unwrap_or_default();
        let (mut stream, bytes) = (std::mem::take(&mut own.unread), action.sent());
        own.unanswered.1 += bytes.len();
        stream.extend(bytes);
        when(own.is_refused, "request-behind-refusal", note);
        when(self.connections.len() >= 32, "many-connections", note);
        let mut rest = &stream[..];
        while !own.is_refused {
            match Framing::V1.take_request(&mut rest) {
                Ok(None) => break,
                Ok(Some(payload)) => own.is_refused = self.request(payload, note),
                Err(length) => {
                    note(if length.0 < HEADER_BYTES { "short-length" } else { "oversized-frame" });
                    own.is_refused = true;
                }
            }
            (own.frames, own.unanswered.0) = (own.frames + 1, own.unanswered.0 + 1);
            when(own.is_refused, "refusal", note);
            when(own.is_refused && own.unanswered.0 > 1, "refusal-in-pipeline", note);
        }
        own.unread = if own.is_refused { Vec::new() } else { rest.to_vec() };
        let is_cut = matches!(action, Action::Cut(..)) || !own.unread.is_empty();
        when(is_cut || own.unanswered.1 > READ_BYTES, IN_PIECES, note);
        when(own.unanswered.0 > 1, PIPELINE, note);
        when(own.unanswered.0 > 100, "deep-pipeline", note);
        when(own.frames > 5000, "old-connection", note);
        self.connections.insert(self.current, own);
    }

    /// Says whether the connection then closes.
    fn request(&mut self, payload: &[u8], note: Note<'_>) -> bool {
        let request = interpret(payload);
        let Request::Command { key, command } = &request else {
            note(match &request {
                Request::Ping => "ping",
                _ if Document::parse(payload).is_err() => "malformed-text",
                Request::Refused(reply) if !reply.ends_with(b"\"bad request\";") => {
                    "unknown-command"
                }
                _ => "unusable-field",
            });
            return request != Request::Ping;
        };
        let stored = self.storage.value(key).to_vec();
        let Some(reply) = self.storage.serve(&request).reply else {
            note("unusable-step");
            return true;
        };
        let (name, stock) = (command.name(), StockRequest::parse(payload));
        let is_failure = reply == FALSE && *command != Command::Get;
        let outcome = format!("{}{name}", if is_failure { "failed-" } else { "" });
        note(name);
        when(stock.is_none(), "unusual-envelope", note);
        on_value(&stored, command, note);
        of_key(key, stock.as_ref().map(|it| it.key), note);
        when(self.keys.len() > 1000, "many-keys", note);

        let past = self.keys.entry(key.clone()).or_default();
        if past.commands > 0 {
            note(&format!("{outcome}-after-{}", past.last_command));
            when(past.last_connection != self.current, "key-of-other-connection", note);
        }
        when(past.commands > 200, "worn-key", note);
        when(past.holds_null && *command != Command::Get, "command-on-stored-null", note);
        match command {
            Command::Set { value } | Command::Add { value } | Command::Cas { value, .. } => {
                when(name == "cas" && past.is_respelled, "cas-on-respelled-value", note);
                when(name == "cas" && is_failure, "wrong-digest", note);
                when(value == NULL, &format!("{name}-to-null"), note);
                of_value(value, note);
                let is_respelled = stock.is_some_and(|it| it.value != value);
                when(is_respelled, "respelled-value", note);
                if !is_failure {
                    (past.holds_null, past.is_respelled) = (value == NULL, is_respelled);
                    when(stored.len() > 1000 && value.len() < stored.len(), "value-shrinks", note);
                }
            }
            Command::Increment { step } if !is_failure => {
                when(stock.is_some_and(|it| !b"id".contains(&it.value[0])), "odd-step", note);
                of_sum(&stored, *step, &reply, note);
                past.is_respelled = false;
            }
            Command::Delete => (past.holds_null, past.is_respelled) = (false, false),
            _ => when(reply.len() > 30_000, "long-reply", note),
        }
        (past.last_command, past.last_connection) = (outcome, self.current);
        past.commands += 1;
        false
    }
}
