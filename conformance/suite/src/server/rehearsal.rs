//! A script put before a copy of the guard, so that a live target gets all of it or none.

use std::collections::HashMap;

use lockstep_model::frame::Framing;

use super::script::{Action, Expectation, FIRST_CONNECTION, Step};
use crate::target::guard::{Breach, Guard, Ledger};

/// What `guard` would hold back of `steps`, whichever branches the target takes.
pub fn rehearse(steps: &[Step], guard: &Guard) -> Result<(), Breach> {
    let mut ledger = guard.ledger().clone();
    // The witness is read on a connection of its own.
    ledger.open(Framing::V1)?;
    let mut rehearsal = Rehearsal { ledger, open: HashMap::new(), current: FIRST_CONNECTION };
    rehearsal.steps(steps)?;
    rehearsal.require_whole_frames()
}

struct Rehearsal<'s> {
    ledger: Ledger,
    /// The ledger's number for each name.
    open: HashMap<&'s str, usize>,
    current: &'s str,
}

impl<'s> Rehearsal<'s> {
    fn steps(&mut self, steps: &'s [Step]) -> Result<(), Breach> {
        for Step { action, .. } in steps {
            match action {
                Action::On(name) => self.current = name,
                Action::Either(branches) => self.either(branches)?,
                Action::Pause(_) => {}
                _ => self.on_connection(action)?,
            }
        }
        Ok(())
    }

    fn on_connection(&mut self, action: &Action) -> Result<(), Breach> {
        let number = match self.open.get(self.current) {
            Some(number) => *number,
            None => self.ledger.open(Framing::V1)?,
        };
        self.open.insert(self.current, number);
        self.ledger.admit(number, &action.sent())?;
        if action.ends_connection() || *action == Action::HalfClose {
            self.ledger.is_between_frames(number).ok_or(Breach::Unfinished)?;
        }
        if action.ends_connection() {
            self.ledger.close(number);
            self.open.remove(self.current);
        } else if matches!(action, Action::Expect(Expectation::Reply(_))) {
            self.ledger.note_replies(number, 1);
        }
        Ok(())
    }

    /// Counts the branches one after the other. What follows them is the same in each only if they
    /// all end between frames, and on one connection.
    fn either(&mut self, branches: &'s [Vec<Step>]) -> Result<(), Breach> {
        let (start, mut end) = (self.current, None);
        self.require_whole_frames()?;
        for branch in branches {
            self.current = start;
            self.steps(branch)?;
            self.require_whole_frames()?;
            (*end.get_or_insert(self.current) == self.current).ok_or(Breach::Unfinished)?;
        }
        Ok(())
    }

    fn require_whole_frames(&self) -> Result<(), Breach> {
        let is_whole = |number: &usize| self.ledger.is_between_frames(*number);
        self.open.values().all(is_whole).ok_or(Breach::Unfinished)
    }
}
