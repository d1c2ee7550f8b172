//! What the cases have in common: a well-behaved client that must not notice anything.

use std::collections::BTreeSet;
use std::time::Duration;

use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::frame::frame;
use lockstep_model::stock::{get, increment, set};
use lockstep_php::Scalar;

use crate::namespace::Namespace;
use crate::run::{Failure, Judged, Shown, Turn, Verdict};
use crate::server::explain::actual;
use crate::target::guard::Breach;
use crate::target::{Endpoint, Event, Link, room_for_connections};

pub type Press = fn(&mut Pressure<'_>) -> Judged;

pub struct Pressure<'s> {
    pub endpoint: Endpoint<'s>,
    namespace: Namespace,
    /// What has happened so far, for the report.
    story: Vec<Turn>,
    /// The well-behaved client, which connected before the trouble began.
    witness: Option<Link>,
    count: i64,
    pub timeout: Duration,
    /// How many clients of a crowd are worth sending at once.
    lanes: usize,
    pub written: BTreeSet<Vec<u8>>,
    pub operations: u64,
}

/// Whether a request was turned down, by a close or with a message.
pub fn is_refusal(event: &Event) -> bool {
    matches!(event, Event::Closed) || matches!(event, Event::Reply(text) if text.starts_with(b"s:"))
}

impl<'s> Pressure<'s> {
    pub fn new(endpoint: Endpoint<'s>, timeout: Duration, lanes: usize) -> Self {
        Pressure {
            endpoint,
            namespace: Namespace::fresh(),
            story: Vec::new(),
            witness: None,
            // Not 0, which a server might start a lost counter from.
            count: 1000,
            timeout,
            lanes,
            written: BTreeSet::new(),
            operations: 0,
        }
    }

    /// Plays a case between storing a counter and reading it back on a new connection.
    pub fn witnessed(&mut self, press: Press) -> Judged {
        let key = self.key(b"counter");
        self.tell("an ordinary client connects, and stores a counter");
        let mut witness = self.connect()?;
        let stored = witness.ask(&set(&key, &Scalar::Int(self.count).serialize()), self.timeout);
        self.require(&stored, TRUE, "the counter was not stored")?;
        self.witness = Some(witness);
        press(self)?;
        self.tell("a new client reads the counter");
        // The server may still be closing the connections of the case, and have no room for another.
        let mut found = Event::Closed;
        for pause in [Duration::ZERO, self.timeout / 50, self.timeout / 5] {
            std::thread::sleep(pause);
            found = self.endpoint.ask(&get(&key), self.timeout);
            if !matches!(found, Event::Closed | Event::Unreachable(_)) {
                break;
            }
        }
        let what = match &found {
            Event::Reply(value) if value == NULL => "the store was lost",
            Event::Reply(_) => "another client's key changed",
            _ => "a new client is not served",
        };
        self.require(&found, &Scalar::Int(self.count).serialize(), what)?;
        self.others_are_served()
    }

    /// The ordinary client increments its counter, and must get the right sum in time.
    pub fn others_are_served(&mut self) -> Judged {
        let key = self.key(b"counter");
        let witness = self.witness.as_mut().expect("cases run inside `witnessed`");
        let sum = witness.ask(&increment(&key, b"i:1;"), self.timeout);
        (self.count, self.operations) = (self.count + 1, self.operations + 1);
        let what = match &sum {
            Event::Reply(_) => "another client got a wrong reply",
            Event::Closed => "another client lost its connection",
            _ => "another client was kept waiting",
        };
        self.tell("the ordinary client increments its counter");
        self.require(&sum, &Scalar::Int(self.count).serialize(), what)
    }

    /// A serialized key that is removed afterwards.
    pub fn key(&mut self, name: &[u8]) -> Vec<u8> {
        self.written.insert(self.namespace.key(name));
        self.namespace.serialized_key(name)
    }

    pub fn tell(&mut self, line: impl Into<Shown>) {
        let turn = Turn::remark(line);
        self.story.extend((!self.story.contains(&turn)).then_some(turn));
    }

    pub fn connect(&self) -> Judged<Link> {
        self.endpoint.connect(self.timeout).map_err(|event| {
            if let Event::Withheld(breach) = event {
                return breach.into();
            }
            let failure = Failure::new("the target takes no new connection");
            self.failed(failure.actual(actual(&event, &self.namespace)))
        })
    }

    /// Up to `count` new clients that have each been served once. A crowd needs the first hundred.
    pub fn crowd(&mut self, count: usize) -> Judged<Vec<Link>> {
        const FEWEST: usize = 100;
        /// A server at its limit may leave a new connection waiting.
        const PATIENCE: Duration = Duration::from_millis(500);
        (count <= room_for_connections()).ok_or(Breach::OwnFiles)?;
        let (request, mut links) = (frame(&get(&self.key(b"missing"))), Vec::new());
        while links.len() < count {
            let timeout = if links.len() < FEWEST { self.timeout } else { PATIENCE };
            let ask = |_| {
                let mut link = self.endpoint.connect(timeout)?;
                link.send(&request, timeout).map(|()| link)
            };
            for asked in Vec::from_fn(self.lanes.min(count - links.len()), ask) {
                let (event, link) =
                    asked.map_or_else(|it| (it, None), |mut it| (it.next_event(timeout), Some(it)));
                if links.len() >= FEWEST
                    && (is_refusal(&event) || !matches!(event, Event::Reply(_)))
                {
                    return Ok(links);
                }
                self.require(
                    &event,
                    NULL,
                    &format!("not even {FEWEST} clients are served at once"),
                )?;
                links.extend(link);
            }
        }
        Ok(links)
    }

    /// Fails with `summary` unless `event` is a reply with this payload.
    pub fn require(&mut self, event: &Event, payload: &[u8], summary: &str) -> Judged {
        if matches!(event, Event::Reply(came) if came == payload) {
            return Ok(());
        }
        let failure = Failure { is_hang: event.is_timeout(), ..Failure::new(summary) };
        let failure = failure.expected(Shown::bytes(payload, &self.namespace));
        Err(self.failed(failure.actual(actual(event, &self.namespace))))
    }

    pub fn failed(&self, failure: Failure) -> Verdict {
        Failure { exchange: self.story.clone(), ..failure }.into()
    }
}
