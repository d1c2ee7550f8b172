//! A client that stores some keys, sits idle through the generated cases, and must then find
//! everything as it left it. This is what catches expiry, eviction and idle timeouts.

use std::time::{Duration, Instant};

use lockstep_model::stock;

use super::explain::actual;
use super::print::Printer;
use super::supervisor::Supervisor;
use crate::namespace::Namespace;
use crate::run::{Case, Failure, Judged, Outcome, Verdict};
use crate::target::{Event, Link};
use crate::text::fill;

/// The stock client pings this often, so a server may close a connection that is silent for longer.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// On a live target the last would take too much of the room that the other cases need.
const VALUE_BYTES: [usize; 4] = [0, 20, 5000, 120_000];

pub fn case() -> Case {
    Case::random("generated/bystander", "store.keeps")
}

pub struct Bystander {
    link: Link,
    namespace: Namespace,
    keys: Vec<Vec<u8>>,
    /// As the target returned them at the start.
    values: Vec<Event>,
    restarts: u32,
    since: Instant,
}

impl Bystander {
    /// Stores its keys. Whether the target gets them right at once is for other cases to judge.
    pub fn arrive(server: &mut Supervisor) -> Judged<Self> {
        let (namespace, timeout) = (Namespace::fresh(), server.timeout);
        let sizes = if server.is_live() { &VALUE_BYTES[..3] } else { &VALUE_BYTES };
        let keys =
            Vec::from_fn(2 * sizes.len(), |index| namespace.key(index.to_string().as_bytes()));
        let stored = server.endpoint().connect(timeout).and_then(|mut link| {
            let store = |(index, key): (usize, &Vec<u8>)| {
                let (key, value) = (stock::string(key), stock::string(fill(sizes[index / 2], 0)));
                link.ask(&[stock::set, stock::add][index % 2](&key, &value), timeout)
                    .into_reply()?;
                link.ask(&stock::get(&key), timeout).into_reply().map(Event::Reply)
            };
            Ok((keys.iter().enumerate().map(store).collect::<Result<_, Event>>()?, link))
        });
        let Ok((values, link)) = stored else {
            // The target has enough wrong with it to fail the other cases.
            let _ = server.remove(&keys);
            return Err(Verdict::Unknown(
                "not run: the target did not answer its first requests".into(),
            ));
        };
        Ok(Bystander {
            link,
            namespace,
            keys,
            values,
            restarts: server.restarts,
            since: Instant::now(),
        })
    }

    /// Reads its keys again, and removes them.
    pub fn leave(mut self, server: &mut Supervisor) -> Outcome {
        let judged = self.read_again(server);
        // A target that no longer answers has been reported by now.
        let _ = server.remove(&self.keys);
        Outcome::of(judged, self.keys.len() as u64)
    }

    fn read_again(&mut self, server: &Supervisor) -> Judged {
        if server.restarts != self.restarts || server.loss().is_some() {
            return Err(Verdict::Skipped("left out, as another case lost the target".to_owned()));
        }
        let (waited, namespace) = (self.since.elapsed(), &self.namespace);
        if waited > PING_INTERVAL
            && let Ok(fresh) = server.endpoint().connect(server.timeout)
        {
            self.link = fresh;
        }
        for (key, before) in self.keys.iter().zip(&self.values) {
            let request = stock::get(&stock::string(key));
            let now = self.link.ask(&request, server.timeout);
            let what = match now {
                _ if now == *before => continue,
                Event::Reply(_) => "a key that nobody touched changed",
                _ => "an idle connection stopped working",
            };
            let failure = Failure::new(format!(
                "{what} within {:.1} s of other traffic",
                waited.as_secs_f64()
            ));
            let failure = failure.detail("request", Printer::new(namespace).request(&request));
            return Err(failure
                .expected(actual(before, namespace))
                .actual(actual(&now, namespace))
                .into());
        }
        Ok(())
    }
}
