//! What the suite judges: a chunk library, through any number of clients of one database.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::protocol::{Answer, Call, GREETING, SET_BOTH};
use crate::run::Failure;
use crate::target::{AdapterProcess, NO_ANSWER};

/// A chunk library that is judged within this process, with no adapter.
pub trait Library: Send + Sync {
    /// Starts one more client of its database.
    fn open(&self) -> Result<Box<dyn LibraryClient>>;
}

/// One client of a [`Library`]. Dropping it in the middle of a call stands for a crash.
pub trait LibraryClient {
    /// Makes one call. An error means that the client is broken, not that the library refused.
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>>;

    /// The end of what it has printed.
    fn log(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// Any library, through a command. docs/judge-a-chunk-library.md describes the protocol.
pub struct Adapter {
    pub words: Vec<String>,
    pub variables: Vec<(String, OsString)>,
}

impl Library for Adapter {
    fn open(&self) -> Result<Box<dyn LibraryClient>> {
        Ok(Box::new(AdapterProcess::spawn(&self.words, GREETING, &self.variables)?))
    }
}

impl LibraryClient for AdapterProcess {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>> {
        async move {
            if matches!(call, Call::SetBoth { .. }) && !self.offers(SET_BOTH).await? {
                return Ok(Answer::Unsupported);
            }
            self.exchange(&call.line(), Answer::parse).await
        }
        .boxed_local()
    }

    fn log(&mut self) -> Vec<String> {
        AdapterProcess::log(self)
    }
}

/// A client that is replaced when it breaks, so that one crash fails one case.
pub(super) struct Caller {
    library: Arc<dyn Library>,
    client: Option<Box<dyn LibraryClient>>,
    pub timeout: Duration,
    /// How many calls have been answered.
    pub calls: u64,
}

impl Caller {
    pub fn new(library: Arc<dyn Library>, timeout: Duration) -> Self {
        Caller { library, client: None, timeout, calls: 0 }
    }

    /// Another caller of the same library.
    pub fn sibling(&self) -> Self {
        Caller::new(self.library.clone(), self.timeout)
    }

    /// If this future is dropped, its client is killed.
    pub async fn call(&mut self, call: &Call) -> Result<Answer, Box<Failure>> {
        let broken = |cause: anyhow::Error| Failure::new(format!("{cause:#}"));
        let mut client =
            self.client.take().map_or_else(|| self.library.open(), Ok).map_err(broken)?;
        let failure = match tokio::time::timeout(self.timeout, client.call(call)).await {
            Ok(Ok(answer)) => {
                (self.client, self.calls) = (Some(client), self.calls + 1);
                return Ok(answer);
            }
            Ok(Err(cause)) => {
                Failure { crash: Some("the adapter is lost".to_owned()), ..broken(cause) }
            }
            Err(_) => Failure { is_hang: true, ..Failure::new(NO_ANSWER) },
        };
        Err(Failure { log: client.log(), ..failure }.into())
    }
}
