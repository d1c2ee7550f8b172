//! What a few requests tell of how a server is set up.

use std::time::{Duration, Instant};

use lockstep_model::frame::Framing;
use lockstep_model::stock::{get, increment, set, string};

use super::supervisor::Supervisor;
use crate::namespace::Namespace;
use crate::target::Event;

/// With so many scripts side by side, a round trip costs each about as much as on a nearby server.
const TIME_A_LANE: Duration = Duration::from_micros(500);
const MAX_LANES: usize = 32;

impl Supervisor {
    /// Measures the round trip, and says in sentences what can be seen of the server's setup.
    pub(super) fn probe_setup(&mut self) -> Vec<String> {
        let (endpoint, timeout, namespace) = (self.endpoint(), self.timeout, Namespace::fresh());
        let (key, mut link) = (namespace.serialized_key("setup"), endpoint.connect(timeout));
        let mut round_trip = Duration::MAX;
        let mut ask = |request: Vec<u8>| {
            let started = Instant::now();
            let reply = link.as_mut().ok()?.ask(&request, timeout).into_reply();
            round_trip = round_trip.min(started.elapsed());
            reply.map_err(|event| link = Err(event)).ok()
        };
        let mut facts = Vec::from_iter(self.server.launched.as_ref().and_then(|it| it.versions()));
        if self.is_framing_open && endpoint.framing == Framing::V2 {
            facts.push("Its length field leaves the header out, as on localzet Server 7. --framing 1.x would fail it for that.".to_owned());
        }
        let float = ask(set(&key, b"d:0.1;")).and_then(|_| ask(get(&key)));
        if float.is_some_and(|it| it == b"d:0.10000000000000001;") {
            facts.push(
                "It writes floats with 17 digits, as under serialize_precision=17.".to_owned(),
            );
        }
        let sum = ask(set(&key, &string("5 "))).and_then(|_| ask(increment(&key, b"i:1;")));
        if sum.is_some_and(|it| it == b"i:1;") {
            facts.push("It counts \"5 \" as 0, as PHP 7 does. That is allowed.".to_owned());
        }
        if !self.is_live() && endpoint.framing == Framing::V1 {
            let request = get(&string(vec![b'k'; Framing::V1.max_request_bytes()]));
            if matches!(endpoint.ask(&request, timeout), Event::Reply(it) if it == self.missing) {
                facts.push("It takes frames of more than 10 MiB. That is allowed.".to_owned());
            }
        }
        if round_trip < Duration::MAX {
            self.lanes = (round_trip.div_duration_f32(TIME_A_LANE) as usize).clamp(1, MAX_LANES);
        }
        if self.lanes > 1 {
            facts.push(format!("A round trip takes {round_trip:.1?}, so cases run side by side."));
            // Both requests, and then both replies.
            self.probe.swap(1, 2);
        }
        // Whatever has gone wrong here is for the cases to find.
        self.clean_up(&[namespace.key(b"setup")], false);
        facts
    }
}
