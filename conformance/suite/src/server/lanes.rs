//! Several scripts at once, for a server that is far away or slow to answer.

use std::collections::HashSet;
use std::thread;

use super::explain::explain;
use super::play::{Playback, play};
use super::script::{Action, Script};
use super::supervisor::Supervisor;
use crate::run::Attempt;
use crate::target::{Event, room_for_connections};

/// How many connections, bytes and requests the scripts of one batch may have in all.
type Load = [usize; 3];
const DISPOSABLE: Load = [400, 48 << 20, 12_000];
/// The guard counts an array at several times its text, and others need some of its connections.
const LIVE: Load = [26, 250_000, 2000];

fn load(script: &Script) -> Load {
    let sent = script.steps.iter().filter_map(|step| match &step.action {
        Action::Send(bytes) | Action::Write(bytes) | Action::Cut(_, bytes) => Some(bytes.len()),
        _ => None,
    });
    [script.connections(), sent.clone().sum(), sent.count()]
}

/// Whether two scripts have a key in common, which can only be one without a prefix.
fn overlap(left: &Script, right: &Script) -> bool {
    left.written.iter().any(|key| !left.namespace.holds(key) && right.written.contains(key))
}

impl Supervisor {
    /// The operations of each script that passed.
    pub(super) fn pass_together(
        &mut self,
        scripts: &[Option<Script>],
        attempt: Attempt,
    ) -> Vec<Option<u64>> {
        let mut most = if self.is_live() { LIVE } else { DISPOSABLE };
        most[0] = most[0].min(room_for_connections());
        let mut batches: Vec<(Load, Vec<(usize, &Script)>)> = Vec::new();
        for (index, script) in scripts.iter().enumerate() {
            let Some(script) = script.as_ref().filter(|it| self.rehearse(it).is_ok()) else {
                continue;
            };
            let own = load(script);
            let with_own = |load: &Load| -> Load { std::array::from_fn(|at| load[at] + own[at]) };
            let fits = |load: Load| load.iter().zip(most).all(|(it, most)| *it <= most);
            let is_apart =
                |members: &[(usize, &Script)]| !members.iter().any(|it| overlap(script, it.1));
            match batches
                .iter_mut()
                .find(|(load, members)| fits(with_own(load)) && is_apart(members))
            {
                Some((load, members)) => {
                    (*load, _) = (with_own(load), members.push((index, script)))
                }
                None => batches.push((own, vec![(index, script)])),
            }
        }
        let mut passed = vec![None; scripts.len()];
        for (_, members) in batches.iter().filter(|(_, members)| members.len() > 1) {
            let (indices, scripts): (Vec<usize>, Vec<&Script>) = members.iter().copied().unzip();
            let operations = self.play_batch(&scripts, attempt);
            indices.into_iter().zip(operations).for_each(|(index, it)| passed[index] = it);
        }
        passed
    }

    fn play_batch(&mut self, scripts: &[&Script], attempt: Attempt) -> Vec<Option<u64>> {
        if self.is_dead || self.loss().is_some() {
            return Vec::new();
        }
        let (endpoint, probe) = (self.endpoint(), self.probe.clone());
        let playbacks: Vec<Playback<'_>> = thread::scope(|scope| {
            let (probe, rules) = (&probe, Attempt::new(attempt.timeout).into());
            let lanes = scripts
                .iter()
                .map(|it| scope.spawn(move || play(endpoint, &it.steps, probe, rules)));
            let lanes = Vec::from_iter(lanes);
            lanes.into_iter().map(|lane| lane.join().expect("no script panics")).collect()
        });
        let written: HashSet<&Vec<u8>> =
            scripts.iter().flat_map(|script| &script.written).collect();
        let aftermath = self.clean_up(written, false);
        if aftermath.event.is_some() || aftermath.crash.is_some() || self.loss().is_some() {
            return Vec::new();
        }
        let judge = |(playback, script): (&Playback<'_>, &&Script)| {
            let first = playback.deviations.first();
            if let Some(wrong) = first.filter(|it| matches!(it.event, Event::Reply(_))) {
                let failure = || explain(playback, wrong, &script.namespace, false);
                self.wrong_in_company.get_or_insert_with(failure);
            }
            let is_whole = !playback.is_unfinished && !playback.is_refused;
            (first.is_none() && is_whole).then_some(playback.operations)
        };
        playbacks.iter().zip(scripts).map(judge).collect()
    }
}
