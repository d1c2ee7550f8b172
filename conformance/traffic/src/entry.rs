//! What a recording is made of.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use lockstep_model::commands::Command;
use lockstep_model::request::{Request, interpret};
use lockstep_model::v2;
use lockstep_wire::reply;

/// The requirement that a recording cites, which is what marks a vector file as one.
pub(super) const REQUIREMENT: &str = "traffic.same";

/// Stands for a key of any length in the tables that hold many.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct KeyId(u64);

impl KeyId {
    pub fn of(key: &[u8]) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        KeyId(HASHER.hash_one(key))
    }
}

/// One request, and what the server answered.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Entry<'a> {
    pub connection: u32,
    pub request: Cow<'a, [u8]>,
    /// A ping has none.
    pub reply: Option<Cow<'a, [u8]>>,
    /// It is not the application's: it gives a key the value that the server already held.
    pub is_given: bool,
    /// Where its reply stands in a file, or 0.
    pub line: usize,
}

impl Entry<'_> {
    pub fn into_owned(self) -> Entry<'static> {
        let Entry { connection, request, reply, is_given, line } = self;
        let (request, reply) =
            (request.into_owned().into(), reply.map(|it| it.into_owned().into()));
        Entry { connection, request, reply, is_given, line }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.request.len() + self.reply.as_ref().map_or(0, |reply| reply.len())
    }

    pub fn is_refused(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| is_refusal(&self.request, reply))
    }
}

/// Whether `reply` refuses `request`, and so ends its connection.
pub(super) fn is_refusal(request: &[u8], reply: &[u8]) -> bool {
    // A key may well hold those words, and not even 2.x refuses a plain `get`.
    let is_get = || matches!(interpret(request), Request::Command { command: Command::Get, .. });
    reply::is_refusal(reply) && (!is_get() || v2::may_refuse(request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_refusal_are_a_value_only_to_a_plain_get() {
        let refuses = |request: &str| is_refusal(request.as_bytes(), br#"s:11:"bad request";"#);
        assert!(!refuses(r#"a:2:{s:3:"cmd";s:3:"get";s:3:"key";i:1;}"#));
        assert!(refuses(r#"a:2:{s:3:"cmd";s:3:"get";s:3:"key";N;}"#));
        assert!(refuses(r#"a:3:{s:3:"cmd";s:3:"get";s:3:"key";i:1;i:0;E:3:"A:B";}"#));
        assert!(refuses(r#"a:2:{s:3:"cmd";s:6:"delete";s:3:"key";i:1;}"#));
    }
}
