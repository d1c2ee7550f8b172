//! What the commands so far come to.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use lockstep_wire::{Command, Request};

use crate::metrics::{Histogram, Metrics};

#[derive(Debug)]
pub(crate) struct Tally {
    commands: [AtomicU64; Command::NAMES.len()],
    failed_cas: AtomicU64,
    nanoseconds: Histogram,
    value_bytes: Histogram,
}

impl Default for Tally {
    fn default() -> Self {
        Tally {
            commands: Default::default(),
            failed_cas: AtomicU64::new(0),
            nanoseconds: Histogram::new(4000, 12),
            value_bytes: Histogram::new(16, 12),
        }
    }
}

impl Tally {
    /// Counts requests that ran together. `began` is given if the histograms are kept.
    pub fn count(&self, requests: &[Request<'_>], failed_cas: u64, began: Option<Instant>) {
        let mut counts = [0; Command::NAMES.len()];
        requests.iter().for_each(|request| counts[request.command.index()] += 1);
        let totals = self.commands.iter().zip(counts).chain([(&self.failed_cas, failed_cas)]);
        for (total, count) in totals.filter(|(_, count)| *count > 0) {
            total.fetch_add(count, Relaxed);
        }
        if let Some(began) = began {
            self.nanoseconds.observe(began.elapsed().as_nanos() as u64, requests.len() as u64);
            for value in requests.iter().filter_map(|request| request.command.value()) {
                self.value_bytes.observe(value.len() as u64, 1);
            }
        }
    }

    pub fn commands(&self) -> Vec<(&'static str, u64)> {
        Command::NAMES.into_iter().zip(self.commands.iter().map(|it| it.load(Relaxed))).collect()
    }

    pub fn report(&self, metrics: &mut Metrics) {
        metrics.by("commands_total", "Commands carried out.", "command", self.commands());
        let failed = self.failed_cas.load(Relaxed);
        metrics.plain("failed_cas_total", "cas commands that found another value.", failed);
        let help = "From reading a request to having its reply.";
        metrics.histogram("command_duration_seconds", help, &self.nanoseconds, 1e9);
        let help = "The values in set, add and cas.";
        metrics.histogram("value_size_bytes", help, &self.value_bytes, 1.0);
    }
}
