//! Plays the traffic against a second server while it is recorded.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use lockstep_model::stock;
use lockstep_suite::namespace::Namespace;
use lockstep_suite::server::explain::actual;
use lockstep_suite::server::supervisor::Supervisor;
use lockstep_suite::target::Endpoint;

use crate::compare::{Comparison, GaveUp, Terms};
use crate::console::Console;
use crate::feed::Parcel;
use crate::findings::Findings;
use crate::transcribe::Transcriber;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
pub(super) const SAME_STORE: &str =
    "the shadow has the same store as the server, where every write would be applied twice";

pub(super) struct Shadow<'s> {
    pub target: &'s mut Supervisor,
    pub server: Endpoint<'s>,
    pub is_pipelined: bool,
    pub console: Console,
    /// When to stop catching up. It is set once the proxy has stopped.
    pub deadline: &'s OnceLock<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct Shadowed {
    pub findings: Findings,
    /// Requests that could not be made to replay.
    pub left_out: u64,
    /// The first reason for which others were not compared.
    pub trouble: Option<String>,
}

impl Shadow<'_> {
    /// Compares until the feed ends. `vetted` is told whether the shadow is the server itself.
    pub fn run(mut self, parcels: Receiver<Parcel>, vetted: Sender<bool>) -> Shadowed {
        let (mut shadowed, mut transcriber) = (Shadowed::default(), Transcriber::default());
        loop {
            let is_same = self.shares_store();
            // The recorder waits only for the first answer, and only for a moment.
            let is_heard = vetted.send(matches!(is_same, Ok(true))).is_ok();
            if !is_heard && matches!(is_same, Ok(true)) {
                self.console.warn(SAME_STORE);
            }
            let trouble = match is_same {
                Ok(true) => return Shadowed { trouble: Some(SAME_STORE.to_owned()), ..shadowed },
                Ok(false) => {
                    match self.follow(&parcels, &mut transcriber, &mut shadowed.findings) {
                        Ok(()) => break,
                        Err(GaveUp(reason)) => reason,
                    }
                }
                Err(cause) => format!("{cause:#}"),
            };
            if shadowed.trouble.is_none() {
                self.console.warn(&format!("the shadow is missing requests: {trouble}"));
                shadowed.trouble = Some(trouble);
            }
            if self.deadline.get().is_some() {
                break;
            }
            // What waits is kept for a shadow that comes back, and what that holds is unknown.
            transcriber.forget(None);
            std::thread::sleep(RETRY_PAUSE);
        }
        Shadowed { left_out: transcriber.left_out, ..shadowed }
    }

    fn follow(
        &self,
        parcels: &Receiver<Parcel>,
        transcriber: &mut Transcriber,
        findings: &mut Findings,
    ) -> Result<(), GaveUp> {
        let is_late = || self.deadline.get().is_some_and(|deadline| Instant::now() > *deadline);
        let stop = &|| is_late().then_some("it had not caught up when the recording stopped");
        let (timeout, framing) = (self.target.timeout, self.server.framing);
        let terms = Terms { timeout, framing, is_pipelined: self.is_pipelined, stop };
        let mut comparison = Comparison::new(self.target.endpoint(), terms, findings);
        for parcel in parcels {
            let mut entries = parcel.iter().flat_map(|seen| transcriber.transcribe(seen));
            entries.try_for_each(|entry| comparison.push(entry.into_owned()))?;
            comparison.flush()?;
        }
        Ok(())
    }

    /// Whether a key that is written to the shadow shows in the server. Addresses cannot tell:
    /// one server has many, and two servers may share a database.
    fn shares_store(&mut self) -> Result<bool> {
        let (namespace, timeout) = (Namespace::fresh(), self.target.timeout);
        self.target.endpoint().reach(timeout)?;
        self.target.greet().map_err(|unanswered| anyhow!(unanswered.failure.summary))?;
        let call = |endpoint: Endpoint<'_>, request: Vec<u8>| {
            endpoint.ask(&request, timeout).into_reply().map_err(|event| {
                anyhow!("no reply from {}: {}", endpoint.address, actual(&event, &namespace).text)
            })
        };
        let key = namespace.serialized_key("shadow");
        call(self.target.endpoint(), stock::set(&key, &key))?;
        let seen = call(self.server, stock::get(&key));
        call(self.target.endpoint(), stock::delete(&key))?;
        Ok(seen? == key)
    }
}
