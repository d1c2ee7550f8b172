//! Which keys a script writes, or may share with another.

use std::collections::{HashMap, HashSet};

use lockstep_model::commands::Command;
use lockstep_model::request::Request;
use lockstep_model::storage::Storage;
use lockstep_model::stream::Stream;

use super::script::{Action, FIRST_CONNECTION, Step};
use crate::namespace::Namespace;

/// The keys that `steps` write in any of their branches, as the model reads them, and those outside
/// `namespace` that they name at all.
pub fn written_keys(steps: &[Step], namespace: &Namespace) -> HashSet<Vec<u8>> {
    let mut written = HashSet::new();
    let (storage, streams) = Default::default();
    Walk { namespace, storage, streams, current: FIRST_CONNECTION }.steps(steps, &mut written);
    written
}

#[derive(Clone)]
struct Walk<'s> {
    namespace: &'s Namespace,
    storage: Storage,
    streams: HashMap<&'s str, Stream>,
    current: &'s str,
}

impl<'s> Walk<'s> {
    fn steps(&mut self, steps: &'s [Step], written: &mut HashSet<Vec<u8>>) {
        for Step { action, .. } in steps {
            match action {
                Action::On(name) => self.current = name,
                Action::Either(branches) => {
                    branches[1..].iter().for_each(|branch| self.clone().steps(branch, written));
                    self.steps(&branches[0], written);
                }
                _ if action.ends_connection() => drop(self.streams.remove(self.current)),
                _ => {
                    let stream = self.streams.entry(self.current).or_default();
                    for (request, _) in stream.feed(&action.sent(), &mut self.storage) {
                        if let Request::Command { key, command } = request
                            && !(matches!(command, Command::Get | Command::Delete)
                                && self.namespace.holds(&key))
                        {
                            written.insert(key);
                        }
                    }
                }
            }
        }
    }
}
