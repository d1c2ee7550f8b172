//! What the cases have in common: a well-behaved client that must not notice anything.

use std::collections::BTreeSet;
use std::time::Duration;

use lockstep_model::commands::{NULL, TRUE};
use lockstep_php::Scalar;
use lockstep_wire::encode;

use crate::namespace::Namespace;
use crate::report::Failure;
use crate::suite::Verdict;
use crate::wire::explain::{actual, expected};
use crate::wire::link::Link;
use crate::wire::play::{Endpoint, Server};
use crate::wire::script::{Event, Expectation, framed};

/// A case that ends early gives its verdict.
pub type Outcome<T = ()> = Result<T, Verdict>;

pub struct Scene<'s> {
    endpoint: Endpoint<'s>,
    namespace: Namespace,
    /// What has happened so far, for the report.
    story: Vec<String>,
    /// The well-behaved client, which connected before the trouble began.
    witness: Option<Link>,
    count: i64,
    pub timeout: Duration,
    pub written: BTreeSet<Vec<u8>>,
    pub operations: u64,
    /// What came instead of a reply that was required.
    pub unexpected: Option<Event>,
}

pub fn get(key: &[u8]) -> Vec<u8> {
    framed(|out| encode::get(key, out))
}

pub fn set(key: &[u8], value: &[u8]) -> Vec<u8> {
    framed(|out| encode::set(key, value, out))
}

/// Whether a request was turned down, by a close or with a message.
pub fn is_refusal(event: &Event) -> bool {
    matches!(event, Event::Closed) || matches!(event, Event::Reply(text) if text.starts_with(b"s:"))
}

impl<'s> Scene<'s> {
    pub fn new(endpoint: Endpoint<'s>, timeout: Duration) -> Self {
        Scene {
            endpoint,
            namespace: Namespace::fresh(),
            story: Vec::new(),
            witness: None,
            count: 0,
            timeout,
            written: BTreeSet::new(),
            operations: 0,
            unexpected: None,
        }
    }

    /// Plays a case between storing a counter and reading it back on a new connection.
    pub fn witnessed(&mut self, play: fn(&mut Self) -> Outcome) -> Outcome {
        let key = self.key(b"counter");
        self.tell("an ordinary client connects, and stores a counter");
        let mut witness = self.connect()?;
        let stored = witness.ask(&set(&key, b"i:0;"), self.timeout);
        self.require(&stored, TRUE, "the counter was not stored")?;
        self.witness = Some(witness);
        play(self)?;
        self.tell("a new client reads the counter");
        // The server may still be closing the connections of the case, and have no room for another.
        let mut found = Event::Closed;
        for pause in [Duration::ZERO, self.timeout / 50, self.timeout / 5] {
            std::thread::sleep(pause);
            let link = self.try_connect(self.timeout);
            found = link.map_or_else(|event| event, |mut it| it.ask(&get(&key), self.timeout));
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
    pub fn others_are_served(&mut self) -> Outcome {
        let key = self.key(b"counter");
        let request = |out: &mut Vec<u8>| encode::increment(&key, b"i:1;", out);
        let witness = self.witness.as_mut().expect("cases run inside `witnessed`");
        let sum = witness.ask(&framed(request), self.timeout);
        self.count += 1;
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
        let key = self.namespace.key(name);
        let serialized = Scalar::string(&key).serialize();
        self.written.insert(key);
        serialized
    }

    pub fn tell(&mut self, line: impl Into<String>) {
        let line = line.into();
        if !self.story.contains(&line) {
            self.story.push(line);
        }
    }

    pub fn try_connect(&self, timeout: Duration) -> Result<Link, Event> {
        self.endpoint.connect(timeout)
    }

    pub fn connect(&self) -> Outcome<Link> {
        self.try_connect(self.timeout).map_err(|event| {
            let cause = actual(&event, &self.namespace);
            self.failure("the target takes no new connection", [("actual", cause)])
        })
    }

    /// Fails with `summary` unless `event` is a reply with this payload.
    pub fn require(&mut self, event: &Event, payload: &[u8], summary: &str) -> Outcome {
        self.operations += 1;
        if matches!(event, Event::Reply(came) if came == payload) {
            return Ok(());
        }
        self.unexpected = Some(event.clone());
        let due = expected(&Expectation::Reply(payload.to_vec()), &self.namespace);
        Err(self.failure(summary, [("expected", due), ("actual", actual(event, &self.namespace))]))
    }

    pub fn failure<const N: usize>(&self, summary: &str, details: [(&str, String); N]) -> Verdict {
        let mut failure = Failure { exchange: self.story.clone(), ..Failure::new(summary) };
        details.into_iter().for_each(|(label, text)| failure.detail(label, text));
        Verdict::Failed(Box::new(failure))
    }
}
