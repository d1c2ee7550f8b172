//! What a script would do to a target: which keys it writes, and whether it could do harm.

use std::collections::{HashMap, HashSet};

use lockstep_model::commands::Command;
use lockstep_model::request::{HEADER_BYTES, Request};
use lockstep_model::storage::{Response, Storage};

use super::oracle::ModelStream;
use super::script::{Action, FIRST_CONNECTION, Step};
use crate::namespace::Namespace;

/// The longest frame for a live target. PHP holds several copies of it at once, under its `memory_limit`.
pub const LIVE_FRAME_BYTES: usize = 1_100_000;

/// The reach of a script, in all of its branches.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The keys to remove afterwards.
    pub written: HashSet<Vec<u8>>,
    /// Whether it could crash or exhaust an original, or touch a key that is not its own.
    pub is_hazardous: bool,
}

#[derive(Clone)]
struct Walk<'s> {
    storage: Storage,
    streams: HashMap<&'s str, ModelStream>,
    current: &'s str,
}

impl Footprint {
    /// Reads `steps` with the model.
    pub fn of(steps: &[Step], namespace: &Namespace) -> Self {
        let mut footprint = Footprint::default();
        footprint.walk(
            steps,
            &mut Walk {
                storage: Storage::default(),
                streams: HashMap::new(),
                current: FIRST_CONNECTION,
            },
            namespace,
        );
        footprint
    }

    fn walk<'s>(&mut self, steps: &'s [Step], walk: &mut Walk<'s>, namespace: &Namespace) {
        for Step { action, .. } in steps {
            match action {
                Action::On(name) => walk.current = name,
                Action::Either(branches) => {
                    branches[1..]
                        .iter()
                        .for_each(|branch| self.walk(branch, &mut walk.clone(), namespace));
                    self.walk(&branches[0], walk, namespace);
                }
                _ if action.ends_connection() => drop(walk.streams.remove(walk.current)),
                _ => {
                    let mut bytes = Vec::new();
                    action.append_sent(&mut bytes);
                    let stream = walk.streams.entry(walk.current).or_default();
                    stream.feed(&bytes, &mut walk.storage, |frame, request, response| {
                        self.note(frame, request, &response, namespace)
                    });
                }
            }
        }
    }

    fn note(&mut self, frame: &[u8], request: Request, response: &Response, namespace: &Namespace) {
        let is_oversized_header = frame.is_empty() && request == Request::Failed;
        // Length 0 makes an original buffer all that follows. After length 1 to 3, GlobalData refuses
        // any client whose request happens to arrive cut at that byte.
        let is_too_short = frame.len() < HEADER_BYTES;
        // Where the model fails with no reply, or the request is an object, the originals die.
        let is_fatal = (response.closes && response.reply.is_none())
            || matches!(frame.get(HEADER_BYTES), Some(b'O' | b'C' | b'E'));
        self.is_hazardous |=
            !is_oversized_header && (is_too_short || is_fatal || frame.len() > LIVE_FRAME_BYTES);
        if let Request::Command { key, command } = request {
            self.is_hazardous |= !namespace.owns(&key);
            if !matches!(command, Command::Get | Command::Delete) {
                self.written.insert(key);
            }
        }
    }
}
