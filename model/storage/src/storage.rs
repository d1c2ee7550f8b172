//! The whole store: every key is independent of the others.

use std::collections::HashMap;

use crate::commands::{NULL, step};
use crate::request::Request;

/// What the connection sees in answer to one request.
#[derive(Debug, Clone, PartialEq)]
pub struct Response {
    /// The payload of the reply, if there is one.
    pub reply: Option<Vec<u8>>,
    /// The connection then closes, and whatever else was sent on it is never run.
    pub closes: bool,
}

/// A store that starts empty.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    values: HashMap<Vec<u8>, Vec<u8>>,
}

impl Storage {
    /// What `get` would return.
    pub fn value(&self, key: &[u8]) -> &[u8] {
        self.values.get(key).map_or(NULL, Vec::as_slice)
    }

    /// Carries out one request.
    pub fn serve(&mut self, request: &Request) -> Response {
        let (reply, closes) = match request {
            Request::Ping => (None, false),
            Request::Refused(message) => (Some(message.clone()), true),
            Request::Failed => (None, true),
            Request::Command { key, command } => match step(self.value(key), command) {
                None => (None, true),
                Some(effect) => {
                    match effect.write {
                        Some(value) if value == NULL => self.values.remove(key),
                        Some(value) => self.values.insert(key.clone(), value),
                        None => None,
                    };
                    (Some(effect.reply), false)
                }
            },
        };
        Response { reply, closes }
    }
}
