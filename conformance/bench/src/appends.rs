//! Writers that race to append to one list, each with get and cas until it succeeds.
//!
//! The list goes round a ring of prepared versions, so the generator never serializes or hashes.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use lockstep_wire::{encode, reply};

use crate::batch::{Batch, Counts};
use crate::engine::{Driver, Phase};
use crate::protocol::{KeyText, Protocol, wire};
use crate::values::{FIRST_ID, LIST_ENTRIES, Value};
use crate::workload::Workload;

pub(super) struct Appends<'v> {
    versions: &'v [Value],
    key: Vec<u8>,
    /// By all writers. The list must have moved on by exactly so many versions.
    successes: Rc<Cell<usize>>,
    /// The version that a `cas` is to replace.
    seen: Option<usize>,
    /// `None` once a phase of one request has sent it.
    phase: Option<Phase>,
}

impl<'v> Appends<'v> {
    pub fn drivers(
        workload: &Workload,
        versions: &'v [Value],
        prefix: &str,
    ) -> Vec<Box<dyn Driver<'v> + 'v>> {
        let (key, successes) =
            (KeyText::new(Protocol::Wire, prefix).number(0).to_vec(), Rc::default());
        let driver = |_| Appends {
            versions,
            key: key.clone(),
            successes: Rc::clone(&successes),
            seen: None,
            phase: None,
        };
        (0..workload.connections).map(driver).map(|driver| Box::new(driver) as _).collect()
    }

    fn version(&self, number: usize) -> &'v Value {
        &self.versions[number % self.versions.len()]
    }

    fn recognise(&self, list: &[u8]) -> Option<usize> {
        let first_id = list.get(b"a::{i:0;i:".len() + LIST_ENTRIES.ilog10() as usize + 1..)?;
        let first_id: usize =
            str::from_utf8(first_id.get(..=FIRST_ID.ilog10() as usize)?).ok()?.parse().ok()?;
        first_id.checked_sub(FIRST_ID).filter(|&number| self.version(number).text == list)
    }
}

impl<'v> Driver<'v> for Appends<'v> {
    fn begin(&mut self, phase: Phase) {
        (self.phase, self.seen) = (Some(phase), None);
    }

    fn operations_per_turn(&self) -> usize {
        1
    }

    fn fill(&mut self, batch: &mut Batch<'v>) {
        let (key, current) = (&self.key, &self.version(self.successes.get()).text);
        match (self.phase, self.seen) {
            (Some(Phase::Measure), None) => {
                return wire(batch, |out| encode::get(key, out), None, None);
            }
            (Some(Phase::Measure), Some(seen)) => {
                let (old, new) = (self.version(seen), self.version(seen + 1));
                return wire(
                    batch,
                    |out| encode::cas(key, &old.digest, b"", out),
                    Some(&new.text),
                    None,
                );
            }
            (Some(Phase::Load), _) => Protocol::Wire.set(key, current, batch),
            (Some(Phase::Verify), _) => Protocol::Wire.get(key, Some(current), batch),
            (Some(Phase::Remove), _) => Protocol::Wire.delete(key, batch),
            (None, _) => {}
        }
        self.phase = None;
    }

    fn judge(&mut self, payload: &[u8]) -> Result<Counts> {
        match (self.seen.take(), payload) {
            (None, list) => {
                self.seen =
                    Some(self.recognise(list).context("wrong reply: a list that nobody stored")?)
            }
            (Some(_), reply::TRUE) => {
                self.successes.update(|count| count + 1);
                return Ok(Counts::EachReply);
            }
            (Some(_), reply::FALSE) => {}
            _ => bail!("wrong reply: `cas` answered neither true nor false"),
        }
        Ok(Counts::Later)
    }
}
