//! How a server is after a case.

use crate::run::Failure;
use crate::target::Event;

#[derive(Debug, Default)]
pub struct Aftermath {
    /// What it did when the case's keys were to be removed, if it did not answer.
    pub event: Option<Event>,
    /// How it showed that it has crashed, if it has.
    pub crash: Option<String>,
    /// It has closed a connection, and has been seen to keep its others.
    pub is_unharmed: bool,
    /// What a launched one has printed.
    pub log: Vec<String>,
}

impl Aftermath {
    pub fn is_bad(&self) -> bool {
        self.event.is_some() || self.crash.is_some()
    }

    /// `failure`, with what became of the server.
    pub fn added_to(&self, mut failure: Failure) -> Failure {
        failure.exact_answer.take_if(|_| self.is_bad());
        if self.is_unharmed {
            failure =
                failure.detail("server", "it is still running, and has kept its other connections");
        }
        Failure { crash: self.crash.clone(), log: self.log.clone(), ..failure }
    }
}
