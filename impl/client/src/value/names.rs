//! The keys that the records of a list repeat. Sharing them saves most of a tree's allocations.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use lockstep_php::Key;

/// A tree's keys can borrow only what lives for ever, so the process keeps at most 64 kB of them.
const MOST_NAMES: usize = 1024;
const LONGEST_NAME: usize = 64;

static SHARED: Mutex<BTreeSet<&'static [u8]>> = Mutex::new(BTreeSet::new());

/// For one tree.
#[derive(Default)]
pub(super) struct Names {
    has_found_no_room: bool,
}

impl Names {
    /// `twin` is the key at the same place in the record before.
    #[inline(always)]
    pub fn keep(&mut self, name: &[u8], twin: Option<&Key<'static>>) -> Cow<'static, [u8]> {
        match twin {
            Some(Key::String(Cow::Borrowed(shared))) if *shared == name => Cow::Borrowed(shared),
            Some(Key::String(own))
                if **own == *name && name.len() <= LONGEST_NAME && !self.has_found_no_room =>
            {
                self.share(name)
            }
            _ => name.to_vec().into(),
        }
    }

    fn share(&mut self, name: &[u8]) -> Cow<'static, [u8]> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.len() < MOST_NAMES && !shared.contains(name) {
            shared.insert(name.to_vec().leak());
        }
        let found = shared.get(name).copied();
        self.has_found_no_room = found.is_none();
        found.map_or_else(|| name.to_vec().into(), Cow::Borrowed)
    }
}
