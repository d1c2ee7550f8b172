//! Clients that wait while the generated cases run, and must then find everything as they left it.
//! This is what catches expiry, eviction, idle timeouts, and a connection's own counters.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lockstep_model::frame::{PING, frame};
use lockstep_model::stock;

use super::explain::actual;
use super::print::Printer;
use super::supervisor::Supervisor;
use crate::interrupt;
use crate::namespace::Namespace;
use crate::run::{Case, Failure, Judged, Outcome, Turn, Verdict};
use crate::target::{Event, Link};
use crate::text::fill;

/// The stock client pings every 25 s, so a server may close a connection that is silent for longer.
const PING_INTERVAL: Duration = Duration::from_secs(24);
const IDLE_TIME: Duration = Duration::from_secs(5);
const PAUSE_IN_FRAME: Duration = Duration::from_secs(3);
/// On a live target the last would take too much of the room that the other cases need.
const VALUE_BYTES: [usize; 4] = [0, 20, 5000, 120_000];
/// So many values of this size take a connection past 2^32 bytes each way.
const BULK: (usize, usize) = (8700, 500_000);

pub fn case() -> Case {
    Case::random("generated/bystander", "store.keeps")
}

pub struct Bystander {
    keys: Vec<Vec<u8>>,
    restarts: u32,
    since: Instant,
    /// Dropping it tells the clients to finish.
    stay: Sender<()>,
    clients: Vec<JoinHandle<Judged>>,
}

struct Client {
    link: Link,
    namespace: Namespace,
    timeout: Duration,
}

impl Bystander {
    /// Stores its keys. Whether the target gets them right at once is for other cases to judge.
    pub fn arrive(server: &mut Supervisor, soak: Option<Duration>) -> Judged<Self> {
        let (namespace, timeout) = (Namespace::fresh(), server.timeout);
        let sizes = if server.is_live() { &VALUE_BYTES[..3] } else { &VALUE_BYTES };
        let keys = Vec::from_fn(2 * sizes.len() + 1, |it| namespace.key(it.to_string().as_bytes()));
        let (bulk_key, own_keys) = keys.split_last().expect("there are some");
        let connect = || -> Result<Client, Event> {
            let link = server.endpoint().connect(timeout)?;
            Ok(Client { link, namespace: namespace.clone(), timeout })
        };
        let stored = connect().and_then(|mut idle: Client| {
            let store = |(index, key): (usize, &Vec<u8>)| {
                let (key, value) = (stock::string(key), stock::string(fill(sizes[index / 2], 0)));
                let write = [stock::set, stock::add][index % 2](&key, &value);
                idle.link.ask(&write, timeout).into_reply()?;
                idle.link.ask(&stock::get(&key), timeout).into_reply().map(|it| (key, it))
            };
            let values =
                own_keys.iter().enumerate().map(store).collect::<Result<Vec<_>, Event>>()?;
            Ok((values, idle, connect()?))
        });
        let Ok((values, idle, slow)) = stored else {
            // The target has enough wrong with it to fail the other cases.
            let _ = server.remove(&keys);
            return Err(Verdict::Unknown(
                "not run: the target did not answer its first requests".into(),
            ));
        };
        let ((stay, is_staying), first) = (mpsc::channel(), values[0].clone());
        let is_long_soak = soak.is_some_and(|time| time.as_secs() >= 25) && !server.is_live();
        let bulk_key = is_long_soak.then(|| stock::string(bulk_key));
        let clients = vec![
            thread::spawn(move || idle.wait(&values, &is_staying)),
            thread::spawn(move || slow.dawdle(&first, bulk_key)),
        ];
        Ok(Bystander { keys, restarts: server.restarts, since: Instant::now(), stay, clients })
    }

    /// Reads its keys again and removes them: at once, or when it has waited long enough.
    pub fn leave(self, server: &mut Supervisor, is_hurried: bool) -> Outcome {
        let is_spoilt = server.restarts != self.restarts || server.loss().is_some();
        if !is_hurried && !is_spoilt {
            interrupt::sleep(IDLE_TIME.saturating_sub(self.since.elapsed()));
        }
        drop(self.stay);
        let judged = self.clients.into_iter().map(|it| it.join().expect("no client panics"));
        let judged = Vec::from_iter(judged).into_iter().collect();
        server.clean_up(&self.keys, false);
        match judged {
            _ if is_spoilt => Outcome(Verdict::disturbed(), 0),
            _ if interrupt::requested() => Outcome(Verdict::CutShort, 0),
            judged => Outcome::of(judged, self.keys.len() as u64),
        }
    }
}

impl Client {
    /// Only pings until it is told to finish, and then reads each key.
    fn wait(mut self, values: &[(Vec<u8>, Vec<u8>)], is_staying: &Receiver<()>) -> Judged {
        let since = Instant::now();
        while is_staying.recv_timeout(PING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // A connection that has gone shows below.
            let _ = self.link.send(&frame(PING), self.timeout);
        }
        let story = format!("a client stores keys, and is idle for {:.1?}", since.elapsed());
        values.iter().try_for_each(|(key, value)| {
            let event = self.link.ask(&stock::get(key), self.timeout);
            let what = match event {
                Event::Reply(_) => "a key that nobody touched changed",
                _ => "an idle connection stopped working",
            };
            self.require((key, value), &event, [what, &story])
        })
    }

    /// Pauses inside a frame. With a `bulk_key`, it then sends and reads more than 2^32 bytes.
    fn dawdle(mut self, (key, value): &(Vec<u8>, Vec<u8>), bulk_key: Option<Vec<u8>>) -> Judged {
        let request = frame(&stock::get(key));
        let sent = self.link.send(&request[..20], self.timeout);
        interrupt::sleep(PAUSE_IN_FRAME);
        let sent = sent.and_then(|()| self.link.send(&request[20..], self.timeout));
        let event = sent.map_or_else(|event| event, |()| self.link.next_event(self.timeout));
        let story =
            format!("a client sends 20 bytes of a request, and the rest after {PAUSE_IN_FRAME:?}");
        self.require((key, value), &event, ["a frame with a pause in it was not served", &story])?;
        let Some(key) = bulk_key else { return Ok(()) };
        for round in (0..BULK.0).take_while(|_| !interrupt::requested()) {
            let value = stock::string(vec![b'a' + (round % 26) as u8; BULK.1]);
            let stored = self.link.ask(&stock::set(&key, &value), self.timeout).into_reply();
            let event =
                stored.map_or_else(|it| it, |_| self.link.ask(&stock::get(&key), self.timeout));
            let story =
                format!("one connection stores and reads {round} values of {} bytes", BULK.1);
            self.require(
                (&key, &value),
                &event,
                ["a connection that has carried much went wrong", &story],
            )?;
        }
        Ok(())
    }

    fn require(
        &self,
        (key, value): (&[u8], &[u8]),
        event: &Event,
        [what, story]: [&str; 2],
    ) -> Judged {
        let keys = &self.namespace;
        match event {
            Event::Reply(came) if came == value => return Ok(()),
            Event::Withheld(breach) => return Err((*breach).into()),
            _ => {}
        }
        let failure = Failure { exchange: vec![Turn::remark(story)], ..Failure::new(what) };
        let failure = failure.detail("request", Printer::new(keys).request(&stock::get(key)));
        let failure = failure.expected(actual(&Event::Reply(value.to_vec()), keys));
        Err(failure.actual(actual(event, keys)).into())
    }
}
