//! The first requests of a run: does the target speak this protocol, and in which framing?

use std::time::Duration;

use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::frame::Framing;
use lockstep_model::stock;
use lockstep_php::Document;

use super::explain::explain;
use super::play::{Rules, play};
use super::script::{Action, Step};
use crate::namespace::Namespace;
use crate::run::{Attempt, Failure};
use crate::target::{Endpoint, Event};

const WITNESS_VALUE: &[u8] = b"i:1;";

/// The target's own answers, right or wrong: one wrong reply must not fail every case.
pub(super) struct Greeting {
    /// A `get` and a `delete` of a missing key, which end every script.
    pub probe: Vec<Step>,
    /// The reply to that `get`.
    pub missing: Vec<u8>,
}

/// The target does not speak the protocol, or not in the framing that was asked for.
pub struct Unanswered {
    pub failure: Box<Failure>,
    pub is_other_framing: bool,
    pub is_hang_up: bool,
}

/// What to tell a user whose target speaks `framing`, which they did not ask for.
pub fn other_framing(framing: Framing) -> String {
    let (counts, version) = if framing == Framing::V1 { ("counts", 4) } else { ("leaves out", 7) };
    format!(
        "the target's length field {counts} the header, as on localzet Server {version}; if that is intended, pass --framing {framing}"
    )
}

/// Whether a live target that is said to speak 2.x speaks 1.x. It would take a 2.x frame for one
/// that is cut short, which can crash it, whereas 2.x only waits for more of a 1.x frame.
pub fn is_live_and_speaks_1x(endpoint: Endpoint<'_>, timeout: Duration) -> bool {
    if endpoint.guard.is_none() || endpoint.framing == Framing::V1 {
        return false;
    }
    let get = stock::get(&Namespace::fresh().serialized_key("probe"));
    let link = Endpoint { framing: Framing::V1, ..endpoint }.connect(timeout);
    link.is_ok_and(|mut link| matches!(link.ask_last(&get, timeout), Event::Reply(_)))
}

fn reply(payload: &[u8]) -> Step {
    Action::reply(payload).into()
}

/// Greets the target, and writes the witness key if there is one. The second timeout is for a retry.
pub(super) fn greet(
    endpoint: Endpoint<'_>,
    witness_key: Option<&[u8]>,
    [timeout, retry_timeout]: [Duration; 2],
) -> Result<Greeting, Unanswered> {
    if is_live_and_speaks_1x(endpoint, timeout) {
        let failure = Failure::new(other_framing(Framing::V1)).into();
        return Err(Unanswered { failure, is_other_framing: true, is_hang_up: false });
    }
    let namespace = Namespace::fresh();
    let key = namespace.serialized_key("probe");
    let call = |request: Vec<u8>, due: &[u8]| [Action::Send(request).into(), reply(due)];
    let mut steps = Vec::from(call(stock::get(&key), NULL));
    if let Some(witness) = witness_key.map(stock::string) {
        steps.extend(call(stock::set(&witness, WITNESS_VALUE), TRUE));
        steps.extend(call(stock::get(&witness), WITNESS_VALUE));
    }
    // Nothing can be judged of a server that serves one connection at a time.
    steps.push(Action::On("b".to_owned()).into());
    steps.extend(call(stock::delete(&key), TRUE));

    let playback =
        play(endpoint, &steps, &[], Rules { play_on: true, ..Attempt::new(timeout).into() });
    let (mut answered, mut missing) = (steps.clone(), NULL.to_vec());
    for deviation in &playback.deviations {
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
                let mut failure = Box::new(explain(&playback, deviation, &namespace, false));
                let mut is_other_framing = false;
                let other = Endpoint { framing: endpoint.framing.other(), ..endpoint };
                if endpoint.guard.is_none() {
                    let retry = play(other, &steps, &[], Attempt::new(retry_timeout).into());
                    if retry.deviations.is_empty() && !retry.is_unfinished {
                        (failure.summary, is_other_framing) = (other_framing(other.framing), true);
                    }
                } else if (deviation.index, event, other.framing)
                    == (1, &Event::Silence, Framing::V2)
                {
                    // Trying 2.x could crash a 1.x server that is only slow.
                    failure.summary += "; if this runs on localzet Server 7, pass --framing 2.x";
                }
                if deviation.index + 1 == steps.len() && event.is_timeout() {
                    failure.mistake = Some(
                        "This looks like a server that serves one connection at a time. Clients keep theirs open.",
                    );
                }
                let is_hang_up = matches!(event, Event::Closed | Event::Unreachable(_));
                return Err(Unanswered { failure, is_other_framing, is_hang_up });
            }
        }
    }
    answered.drain(2..steps.len() - 2);
    Ok(Greeting { probe: answered, missing })
}
