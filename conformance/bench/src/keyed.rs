//! Connections that each own their keys, and so know every reply before it comes.

use std::sync::LazyLock;

use anyhow::Result;
use fastrand::Rng;
use lockstep_php::Scalar;
use lockstep_wire::{encode, reply};

use crate::batch::{Batch, Counts};
use crate::engine::{Driver, Phase};
use crate::protocol::{KeyText, Protocol, wire};
use crate::values::Value;
use crate::workload::{Shape, Workload};

/// Requests at once while loading, verifying and removing.
pub(super) const BULK: usize = 16;
/// The originals drop replies once 1 MiB is unread.
const BULK_BYTES: usize = 128 << 10;
const CALLS_PER_SESSION: usize = 3;
/// For each connection and round: a closed connection holds its local port for a minute.
const MAX_SESSIONS: usize = 400;
/// Keys numbered from here on hold the counters. The one before them is never written.
const COUNTERS: usize = 99_999_900;

static MISSING: LazyLock<Value> = LazyLock::new(|| reply::NULL.to_vec().into());

pub(super) struct Keyed<'v> {
    shape: Shape,
    pipeline: usize,
    counts: Counts,
    protocol: Protocol,
    values: &'v [Value],
    key: KeyText,
    first_key: usize,
    /// Which of `values` each key holds.
    stored: Vec<Option<u8>>,
    counter_key: usize,
    counter: i64,
    rng: Rng,
    phase: Phase,
    /// Keys passed, or calls made in this round.
    progress: usize,
}

impl<'v> Keyed<'v> {
    pub fn drivers(
        workload: &Workload,
        values: &'v [Value],
        prefix: &str,
        keys: usize,
        protocol: Protocol,
    ) -> Vec<Box<dyn Driver<'v> + 'v>> {
        let Workload { shape, connections, pipeline, .. } = *workload;
        let (values, large) =
            values.split_at(values.len() - usize::from(shape == Shape::BesideLarge));
        let driver = |connection: usize| {
            let owned = keys * connection / connections..keys * (connection + 1) / connections;
            Keyed {
                shape,
                pipeline,
                counts: Counts::EachReply,
                protocol,
                values,
                key: KeyText::new(protocol, prefix),
                first_key: owned.start,
                stored: vec![None; owned.len()],
                counter_key: COUNTERS + connection,
                counter: 0,
                rng: Rng::with_seed(connection as u64),
                phase: Phase::Load,
                progress: 0,
            }
        };
        let background = (!large.is_empty()).then(|| Keyed {
            shape: Shape::GetSet,
            counts: Counts::Never,
            values: large,
            stored: vec![None],
            ..driver(connections)
        });
        (0..connections).map(driver).chain(background).map(|driver| Box::new(driver) as _).collect()
    }

    fn value_of(&self, key: usize) -> Option<&'v Value> {
        self.stored[key].map(|value| &self.values[usize::from(value)])
    }

    fn get(&mut self, key: usize, batch: &mut Batch<'v>) {
        let stored = self.value_of(key).map(|value| &value.text[..]);
        self.protocol.get(self.key.number(self.first_key + key), stored, batch);
    }

    fn store_any(&mut self, key: usize) -> &'v [u8] {
        let value = self.rng.usize(..self.values.len());
        self.stored[key] = Some(value as u8);
        &self.values[value].text
    }

    fn set(&mut self, key: usize, batch: &mut Batch<'v>) {
        let value = self.store_any(key);
        self.protocol.set(self.key.number(self.first_key + key), value, batch);
    }

    fn delete(&mut self, key: usize, batch: &mut Batch<'v>) {
        self.stored[key] = None;
        self.protocol.delete(self.key.number(self.first_key + key), batch);
    }

    /// 50% get, 25% set, 13% cas, 8% delete, 3% add and 1% increment. With the deleted keys, a
    /// third of the gets miss.
    fn application_call(&mut self, key: usize, batch: &mut Batch<'v>) {
        let old = self.value_of(key);
        match self.rng.u8(..100) {
            0..10 => self.protocol.get(self.key.number(COUNTERS - 1), None, batch),
            10..50 => self.get(key, batch),
            50..75 => self.set(key, batch),
            75..88 => {
                let (digest, new) = (&old.unwrap_or(&MISSING).digest, self.store_any(key));
                let key = self.key.number(self.first_key + key);
                wire(batch, |out| encode::cas(key, digest, b"", out), Some(new), Some(reply::TRUE));
            }
            88..96 => self.delete(key, batch),
            96..99 => {
                let (new, answer) = match old {
                    None => (self.store_any(key), reply::TRUE),
                    Some(_) => {
                        (&self.values[self.rng.usize(..self.values.len())].text[..], reply::FALSE)
                    }
                };
                let key = self.key.number(self.first_key + key);
                wire(batch, |out| encode::add(key, b"", out), Some(new), Some(answer));
            }
            _ => {
                self.counter += 1;
                let key = self.key.number(self.counter_key);
                wire(batch, |out| encode::increment(key, b"i:1;", out), None, None);
                batch.replies.push(&batch.framing.frame(&Scalar::Int(self.counter).serialize()));
                batch.end_reply();
            }
        }
    }

    fn measured_calls(&mut self, batch: &mut Batch<'v>) {
        batch.counts = self.counts;
        if self.shape == Shape::Sessions {
            if self.progress == MAX_SESSIONS * CALLS_PER_SESSION {
                return;
            }
            self.progress += 1;
            batch.closes = self.progress.is_multiple_of(CALLS_PER_SESSION);
            batch.counts = if batch.closes { Counts::EachReply } else { Counts::Later };
        }
        for _ in 0..self.pipeline {
            let key = self.rng.usize(..self.stored.len());
            match self.shape {
                Shape::Mix => self.application_call(key, batch),
                Shape::GetSet | Shape::Sessions if self.rng.bool() => self.set(key, batch),
                _ => self.get(key, batch),
            }
        }
    }

    fn bulk_calls(&mut self, batch: &mut Batch<'v>) {
        if self.shape == Shape::Mix && self.progress == 0 {
            let counter = self.key.number(self.counter_key);
            match self.phase {
                Phase::Load => self.protocol.set(counter, b"i:0;", batch),
                Phase::Remove => self.protocol.delete(counter, batch),
                Phase::Measure | Phase::Verify => {}
            }
        }
        while self.progress < self.stored.len()
            && batch.ends.len() < BULK
            && batch.replies.len() < BULK_BYTES
        {
            match self.phase {
                Phase::Load => self.set(self.progress, batch),
                Phase::Remove => self.delete(self.progress, batch),
                Phase::Measure | Phase::Verify => self.get(self.progress, batch),
            }
            self.progress += 1;
        }
    }
}

impl<'v> Driver<'v> for Keyed<'v> {
    fn begin(&mut self, phase: Phase) {
        (self.phase, self.progress) = (phase, 0);
    }

    fn operations_per_turn(&self) -> usize {
        if self.counts == Counts::Never { 0 } else { self.pipeline }
    }

    fn fill(&mut self, batch: &mut Batch<'v>) {
        match self.phase {
            Phase::Measure => self.measured_calls(batch),
            // Nothing will be read back, and the keys that were never loaded need no removing.
            Phase::Load | Phase::Verify if lockstep_suite::interrupt::requested() => {}
            _ => self.bulk_calls(batch),
        }
    }

    fn judge(&mut self, _: &[u8]) -> Result<Counts> {
        unreachable!("every reply is foreseen")
    }
}
