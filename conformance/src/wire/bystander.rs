//! A client that stores some keys, sits idle through the generated cases, and must then find
//! everything as it left it. This is what catches expiry, eviction and idle timeouts.

use std::time::{Duration, Instant};

use lockstep_php::Scalar;
use lockstep_wire::encode;

use super::explain::actual;
use super::link::Link;
use super::play::Server;
use super::script::{Event, framed};
use super::session::Session;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::requirements;
use crate::suite::{CaseInfo, Verdict};
use crate::text::{abbreviate, describe, fill};

/// The stock client pings this often, so a server may close a connection that is silent for longer.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// On a live target the last would take too much of the room that the other cases need.
const VALUE_BYTES: [usize; 4] = [0, 20, 5000, 120_000];

/// Its entry in the catalogue.
pub fn info() -> CaseInfo {
    let requirement = requirements::find("store.keeps").expect("the built-in requirements name it");
    CaseInfo { name: "generated/bystander".to_owned(), requirement, is_random: true }
}

/// The idle client.
#[derive(Debug)]
pub struct Bystander {
    link: Link,
    namespace: Namespace,
    /// Each key, and its value as the target returned it at the start.
    stored: Vec<(Vec<u8>, Event)>,
    restarts: u32,
    since: Instant,
}

fn ask(link: &mut Link, request: impl FnOnce(&mut Vec<u8>), timeout: Duration) -> Event {
    link.ask(&framed(request), timeout)
}

impl Bystander {
    /// Stores its keys. Whether the target gets them right at once is for other cases to judge.
    pub fn arrive(session: &mut Session<'_>) -> Result<Self, String> {
        let (namespace, timeout) = (Namespace::fresh(), session.rules(false).timeout);
        let mut link = session.endpoint().connect(timeout).map_err(|it| actual(&it, &namespace))?;
        let sizes = if session.is_live() { &VALUE_BYTES[..3] } else { &VALUE_BYTES };
        let mut stored = Vec::new();
        for (size, store) in sizes.iter().flat_map(|&size| {
            [(size, encode::set as fn(&[u8], &[u8], &mut Vec<u8>)), (size, encode::add)]
        }) {
            let name = namespace.key(stored.len().to_string().as_bytes());
            let key = Scalar::string(&name).serialize();
            let is_stored = matches!(
                ask(
                    &mut link,
                    |out| store(&key, &Scalar::string(&fill(size, 0)).serialize(), out),
                    timeout
                ),
                Event::Reply(_)
            );
            match is_stored.then(|| ask(&mut link, |out| encode::get(&key, out), timeout)) {
                Some(value @ Event::Reply(_)) => stored.push((name, value)),
                _ => {
                    // The target has enough wrong with it to fail the other cases.
                    let _ =
                        session.remove(stored.iter().map(|(name, _)| name).chain([&name]), timeout);
                    return Err("the target did not answer its first requests".to_owned());
                }
            }
        }
        Ok(Bystander {
            link,
            namespace,
            stored,
            restarts: session.restarts(),
            since: Instant::now(),
        })
    }

    /// Reads its keys again and removes them, and says how many operations it checked.
    pub fn leave(mut self, session: &mut Session<'_>) -> (Verdict, u64) {
        let timeout = session.rules(false).timeout;
        let verdict = if session.restarts() == self.restarts && session.loss().is_none() {
            self.verdict(session, timeout)
        } else {
            Verdict::Skipped("left out, as another case lost the target".to_owned())
        };
        // A target that no longer answers has been reported by now.
        let _ = session.remove(self.stored.iter().map(|(name, _)| name), timeout);
        (verdict, self.stored.len() as u64)
    }

    fn verdict(&mut self, session: &Session<'_>, timeout: Duration) -> Verdict {
        let waited = self.since.elapsed();
        if let Some(Ok(fresh)) =
            (waited > PING_INTERVAL).then(|| session.endpoint().connect(timeout))
        {
            self.link = fresh;
        }
        for (name, before) in &self.stored {
            let now = ask(
                &mut self.link,
                |out| encode::get(&Scalar::string(name).serialize(), out),
                timeout,
            );
            if now != *before {
                let what = if matches!(now, Event::Reply(_)) {
                    "a key that nobody touched changed"
                } else {
                    "an idle connection stopped working"
                };
                let mut failure = Failure::new(format!(
                    "{what} within {:.1} s of other traffic",
                    waited.as_secs_f64()
                ));
                failure.detail(
                    "request",
                    format!(
                        "get {}",
                        abbreviate(
                            &describe(&Scalar::string(name).serialize(), &self.namespace),
                            80
                        )
                    ),
                );
                failure.detail("expected", actual(before, &self.namespace));
                failure.detail("actual", actual(&now, &self.namespace));
                return Verdict::Failed(Box::new(failure));
            }
        }
        Verdict::Passed
    }
}
