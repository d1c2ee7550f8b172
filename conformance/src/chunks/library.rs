//! What the suite judges: a chunk library, through any number of sessions on one database.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::LocalBoxFuture;

use super::protocol::{Answer, Call};

/// A chunk library.
pub trait Library {
    /// Starts one more client of its database.
    fn open(&self) -> Result<Box<dyn Session>>;
}

/// One client of a [`Library`]. Dropping it in the middle of a call is a crash.
pub trait Session {
    /// Makes one call. An error means that the session is broken, not that the library refused.
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>>;

    /// The end of what it has printed.
    fn log(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// A session that is replaced when it breaks, so that one crash fails one case.
pub(super) struct Client<'a> {
    library: &'a dyn Library,
    timeout: Duration,
    session: Option<Box<dyn Session>>,
    /// What the last broken session printed.
    pub log: Vec<String>,
    /// How many calls have been answered.
    pub calls: u64,
    /// How many calls have timed out.
    pub hangs: u32,
}

impl<'a> Client<'a> {
    pub fn new(library: &'a dyn Library, timeout: Duration) -> Self {
        Self { library, timeout, session: None, log: Vec::new(), calls: 0, hangs: 0 }
    }

    /// Another client of the same library.
    pub fn sibling(&self) -> Self {
        Self::new(self.library, self.timeout)
    }

    /// If this future is dropped, its session is killed.
    pub async fn call(&mut self, call: &Call) -> Result<Answer> {
        let mut session = self.session.take().map_or_else(|| self.library.open(), Ok)?;
        let answer =
            tokio::time::timeout(self.timeout, session.call(call)).await.unwrap_or_else(|_| {
                self.hangs += 1;
                Err(anyhow!("no answer within {:?}", self.timeout))
            });
        if answer.is_ok() {
            self.calls += 1;
            self.session = Some(session);
        } else {
            self.log = session.log();
        }
        answer
    }
}
