//! The first requests of a run: does the target speak this protocol, and in which framing?

use std::time::Duration;

use lockstep_model::commands::{NULL, TRUE};
use lockstep_php::{Document, Scalar};
use lockstep_wire::{Framing, encode};

use super::explain::explain;
use super::play::{Endpoint, Rules, Server, play};
use super::script::{Action, Event, Expectation, Step, encoded, framed};
use crate::namespace::Namespace;
use crate::report::Failure;

const WITNESS_VALUE: &[u8] = b"i:1;";

/// The target's own answers, right or wrong: one wrong reply must not fail every case.
pub(super) struct Greeting {
    /// A `get` and a `delete` of a missing key, which end every script.
    pub probe: Vec<Step>,
    /// The reply to that `get`.
    pub missing: Vec<u8>,
}

/// What to tell a user whose target speaks `framing`, which they did not ask for.
pub fn other_framing(framing: Framing) -> String {
    let counts = if framing == Framing::V1 { "counts" } else { "leaves out" };
    format!(
        "the target's length field {counts} the header, as in localzet Storage {framing}; if that is intended, pass --framing {framing}"
    )
}

/// Whether a live target that is said to speak 2.x speaks 1.x. It would take a 2.x frame for one
/// that is cut short, which can crash it, whereas 2.x only waits for more of a 1.x frame.
pub fn is_live_and_speaks_1x(endpoint: Endpoint<'_>, timeout: Duration) -> bool {
    if endpoint.guard.is_none() || endpoint.framing == Framing::V1 {
        return false;
    }
    let key = Scalar::string(&Namespace::fresh().key(b"probe")).serialize();
    let get = framed(|out| encode::get(&key, out));
    let link = Endpoint { framing: Framing::V1, ..endpoint }.connect(timeout);
    link.is_ok_and(|mut link| matches!(link.ask_last(&get, timeout), Event::Reply(_)))
}

fn reply(payload: &[u8]) -> Step {
    Action::Expect(Expectation::Reply(payload.to_vec())).into()
}

fn request(encode: impl FnOnce(&mut Vec<u8>)) -> Step {
    Action::Send(encoded(encode)).into()
}

/// Greets the target, and writes the witness key if there is one. The second rules are for a retry.
pub(super) fn greet(
    endpoint: Endpoint<'_>,
    witness_key: Option<&[u8]>,
    [rules, retry_rules]: [Rules; 2],
) -> Result<Greeting, Box<Failure>> {
    if is_live_and_speaks_1x(endpoint, rules.timeout) {
        return Err(Box::new(Failure::new(other_framing(Framing::V1))));
    }
    let namespace = Namespace::fresh();
    let key = Scalar::string(&namespace.key(b"probe")).serialize();
    let mut steps = vec![request(|out| encode::get(&key, out)), reply(NULL)];
    if let Some(witness) = witness_key.map(|key| Scalar::string(key).serialize()) {
        steps.extend([request(|out| encode::set(&witness, WITNESS_VALUE, out)), reply(TRUE)]);
        steps.extend([request(|out| encode::get(&witness, out)), reply(WITNESS_VALUE)]);
    }
    steps.extend([request(|out| encode::delete(&key, out)), reply(TRUE)]);

    let outcome = play(endpoint, &steps, &[], Rules { play_on: true, ..rules });
    let (mut answered, mut missing) = (steps.clone(), NULL.to_vec());
    for deviation in &outcome.deviations {
        let is_usable = |payload: &[u8]| {
            let is_witness = steps[deviation.index] == reply(WITNESS_VALUE);
            Document::parse(payload).is_ok_and(|value| value.root().scalar().is_some())
                && !(is_witness && payload == missing)
        };
        match &deviation.event {
            Event::Reply(payload) if is_usable(payload) => {
                answered[deviation.index] = reply(payload);
                if deviation.index == 1 {
                    missing.clone_from(payload);
                }
            }
            event => {
                let mut failure = explain(&outcome, deviation, &namespace);
                let other = Endpoint { framing: endpoint.framing.other(), ..endpoint };
                if endpoint.guard.is_none() {
                    let retry = play(other, &steps, &[], retry_rules);
                    if retry.deviations.is_empty() && !retry.is_unfinished {
                        failure.summary = other_framing(other.framing);
                    }
                } else if (deviation.index, event, other.framing)
                    == (1, &Event::Silence, Framing::V2)
                {
                    // Trying 2.x could crash a 1.x server that is only slow.
                    failure.summary += "; if this is localzet Storage 2.x, pass --framing 2.x";
                }
                return Err(Box::new(failure));
            }
        }
    }
    answered.drain(2..steps.len() - 2);
    Ok(Greeting { probe: answered, missing })
}
