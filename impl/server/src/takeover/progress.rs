//! What the operator of a takeover watches.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use lockstep_wire::Foreign;

use super::record::Phase;
use crate::metrics::{Metrics, unix_seconds};

#[derive(Default)]
pub(super) struct Progress {
    found: AtomicU64,
    missed: AtomicU64,
    /// 0 until a fetch has found something.
    found_at: AtomicU64,
    pub named_keys_left: AtomicU64,
    foreign: Mutex<Foreign>,
}

impl Progress {
    pub fn count_fetch(&self, has_found: bool) {
        if has_found { &self.found } else { &self.missed }.fetch_add(1, Relaxed);
        if has_found {
            self.found_at.store(unix_seconds(), Relaxed);
        }
    }

    /// Notes what `payload` has beyond the protocol, and says whether its command is a fork's.
    pub fn look_for_foreign(&self, payload: &[u8]) -> bool {
        let (names, is_foreign_command) = Foreign::names_in(payload);
        for name in names {
            if let Some(warning) = self.foreign().count(name) {
                tracing::warn!("{warning}");
            }
        }
        is_foreign_command
    }

    fn foreign(&self) -> MutexGuard<'_, Foreign> {
        self.foreign.lock().expect("counting does not panic")
    }

    pub fn log(&self, phase: Phase) {
        let [found, missed, found_at, named_keys_left] =
            [&self.found, &self.missed, &self.found_at, &self.named_keys_left]
                .map(|it| it.load(Relaxed));
        let seconds_since_found = (found_at > 0).then(|| unix_seconds().saturating_sub(found_at));
        tracing::info!(%phase, found, missed, seconds_since_found, named_keys_left, "takeover");
        self.foreign().warnings().for_each(|warning| tracing::warn!("{warning}"));
    }

    pub fn report(&self, phase: Phase, metrics: &mut Metrics) {
        let phases = Phase::ALL.map(|each| (each, u64::from(each == phase)));
        metrics.by("takeover_phase", "1 for the present phase.", "phase", phases);
        let fetches = [("found", self.found.load(Relaxed)), ("missed", self.missed.load(Relaxed))];
        metrics.by("takeover_fetches_total", "Keys asked of the old server.", "result", fetches);
        let (found_at, left) = (self.found_at.load(Relaxed), self.named_keys_left.load(Relaxed));
        metrics.plain(
            "takeover_found_timestamp_seconds",
            "When a fetch last found a value.",
            found_at,
        );
        metrics.plain("takeover_named_keys_left", "Keys still to be fetched ahead.", left);
        let help = "Commands and fields that this server will not honour.";
        metrics.by("takeover_foreign_total", help, "name", self.foreign().counts());
    }
}
