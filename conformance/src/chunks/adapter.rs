//! Any library as a [`Library`], through a subprocess. docs/chunk-adapters.md describes the protocol.

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::library::{Library, Session};
use super::protocol::{Answer, Call, GREETING};
use crate::adapter::AdapterProcess;

/// The command that starts an adapter.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Given to it as `FDB_CLUSTER_FILE`.
    pub cluster_file: Option<std::path::PathBuf>,
}

impl Library for Adapter {
    fn open(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(AdapterProcess::spawn(&self.words, GREETING, |command| {
            command.envs(self.cluster_file.iter().map(|file| ("FDB_CLUSTER_FILE", file)));
        })?))
    }
}

impl Session for AdapterProcess {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>> {
        async move { self.exchange(&call.line(), Answer::parse).await }.boxed_local()
    }

    fn log(&mut self) -> Vec<String> {
        AdapterProcess::log(self)
    }
}
