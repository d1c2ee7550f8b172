//! Plays the traffic against a second server while it is recorded.

use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use lockstep_php::Scalar;
use lockstep_wire::encode;

use super::compare::{Comparison, GaveUp, Terms};
use super::console::Console;
use super::feed::Parcel;
use super::findings::Findings;
use super::transcribe::Transcriber;
use crate::namespace::Namespace;
use crate::target::Target;
use crate::wire::explain::actual;
use crate::wire::play::{Endpoint, Server};
use crate::wire::script::{Event, framed};
use crate::wire::session::{Session, SessionOptions};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
pub(super) const SAME_STORE: &str =
    "the shadow has the same store as the server, where every write would be applied twice";

pub(super) struct Shadow<'s> {
    pub target: &'s mut Target,
    pub server: Endpoint<'s>,
    pub options: &'s SessionOptions,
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

    fn endpoint(&self) -> Endpoint<'_> {
        Endpoint {
            address: self.target.address(),
            framing: self.options.framing,
            guard: self.target.guard(),
        }
    }

    fn follow(
        &self,
        parcels: &Receiver<Parcel>,
        transcriber: &mut Transcriber,
        findings: &mut Findings,
    ) -> Result<(), GaveUp> {
        let is_late = || self.deadline.get().is_some_and(|deadline| Instant::now() > *deadline);
        let stop = &|| is_late().then_some("it had not caught up when the recording stopped");
        let SessionOptions { timeout, framing, .. } = *self.options;
        let terms = Terms { timeout, framing, is_pipelined: self.is_pipelined, stop };
        let mut comparison = Comparison::new(self.endpoint(), terms, findings);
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
        Session::open(self.target, self.options)?
            .greet()
            .map_err(|failure| anyhow!(failure.summary))?;
        let (namespace, timeout) = (Namespace::fresh(), self.options.timeout);
        let key = Scalar::string(&namespace.key(b"shadow")).serialize();
        let call = |endpoint: Endpoint<'_>, request: &dyn Fn(&mut Vec<u8>)| {
            let event = endpoint.connect(timeout).and_then(|mut link| {
                link.send(&framed(request), timeout)?;
                Ok(link.next_event(timeout))
            });
            match event.unwrap_or_else(|event| event) {
                Event::Reply(reply) => Ok(reply),
                other => Err(anyhow!(
                    "no reply from {}: {}",
                    endpoint.address,
                    actual(&other, &namespace)
                )),
            }
        };
        call(self.endpoint(), &|out| encode::set(&key, &key, out))?;
        let seen = call(self.server, &|out| encode::get(&key, out));
        call(self.endpoint(), &|out| encode::delete(&key, out))?;
        Ok(seen? == key)
    }
}
