//! Keeping a race clear of the situations in which the target is known to go wrong.

use fastrand::Rng;
use lockstep_model::commands::{self, Command};
use lockstep_model::request::interpret;
use lockstep_model::storage::Storage;

use super::workload::{COMMANDS, Gossip, Source, Workload};
use crate::namespace::Namespace;
use crate::run::{Avoided, Situations};
use crate::server::script::{Action, Step};
use crate::server::situations::{on_value, situations};

/// So many requests, made in turns, get into whatever situation a race can.
const REHEARSED_REQUESTS: usize = 1500;

/// What races in `workload`, as situations.
fn racing(workload: &Workload) -> Situations {
    let commands = COMMANDS.iter().zip(workload.mix).filter(|(_, weight)| *weight > 0);
    let names = commands.map(|(name, _)| *name).chain(workload.values.name());
    names.map(|name| (format!("racing-{name}"), 0)).collect()
}

/// The situations that `workload` can get into.
pub fn reachable(workload: &Workload) -> Situations {
    let (namespace, mut gossip, mut storage) =
        (Namespace::fresh(), Gossip::default(), Storage::default());
    let mut sources = Vec::from_fn(2, |it| Source::new(workload, it, Rng::with_seed(it as u64)));
    let (mut steps, mut requests) = (Vec::<Step>::new(), 0);
    for turn in 0..workload.batches * workload.connections {
        if requests > REHEARSED_REQUESTS / workload.values.weight() {
            break;
        }
        steps.push(Action::On((turn % 2).to_string()).into());
        for call in sources[turn % 2].batch(&gossip) {
            let payload = call.payload(&namespace);
            let reply = storage.serve(&interpret(&payload)).reply.unwrap_or_default();
            call.leaves(&reply).into_iter().for_each(|it| gossip.hear(workload.keys, call.key, it));
            steps.push(Action::Send(payload).into());
            requests += 1;
        }
        steps.push(Action::reply([]).into());
    }
    let mut reached = racing(workload);
    situations(&steps, &mut |_, situation| _ = reached.insert(situation.to_owned(), 0));
    reached
}

/// `workload` without what leads into the avoided situations, unless that leaves nothing.
pub fn steered(workload: &Workload, avoided: &Avoided) -> Option<Workload> {
    let strays = |workload: &Workload| {
        let is_stray = |name: &&String| avoided.all.contains(*name) && !is_allowed(name, avoided);
        if avoided.all.is_empty() { 0 } else { reachable(workload).keys().filter(is_stray).count() }
    };
    let mut workload = workload.clone();
    while let count @ 1.. = strays(&workload) {
        // The rarest command matters least to the race.
        let mut commands = Vec::from_iter((0..COMMANDS.len()).filter(|it| workload.mix[*it] > 0));
        commands.sort_by_key(|command| (*command == 0, workload.mix[*command]));
        let without = commands.iter().filter(|_| commands.len() > 1).map(|command| {
            let mut fewer = workload.clone();
            fewer.mix[*command] = 0;
            fewer
        });
        let plain = [workload.with_plain_values(), Workload { pipeline: 1, ..workload.clone() }];
        workload = plain.into_iter().chain(without).find(|other| strays(other) < count)?;
    }
    Some(workload)
}

/// Whether the checker can allow for the fault in `situation`, so that a race need not avoid it.
fn is_allowed(situation: &str, avoided: &Avoided) -> bool {
    avoided.evident.contains(situation) && situation.ends_with("-on-missing")
}

/// Whether `reply` is what the known fault makes of `command`: a constant, or as on a stored 0.
pub(super) fn is_known_reply(
    avoided: &Avoided,
    stored: &[u8],
    command: &Command,
    reply: &[u8],
) -> bool {
    let mut is_known = false;
    if !avoided.evident.is_empty() {
        on_value(stored, command, &mut |situation| is_known |= is_allowed(situation, avoided));
    }
    is_known
        && (reply.len() <= 4
            || commands::step(b"i:0;", command).is_some_and(|it| it.reply == reply))
}
