//! Plays entries against a server, and compares its replies with theirs as raw bytes.
//!
//! Only one connection is busy at a time, so the server can run them in no other order.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::time::Duration;

use lockstep_model::commands::{FALSE, TRUE};
use lockstep_model::frame::{Framing, frame};
use lockstep_model::stock::{self, StockRequest};
use lockstep_model::v2;

use crate::entry::Entry;
use crate::findings::Findings;
use crate::transcribe::UNSEEN;
use lockstep_suite::server::play::{Connection, Connector};
use lockstep_suite::target::Event;

/// The originals drop replies once 1 MiB of them waits to be sent.
const BATCH_BYTES: usize = 64 << 10;
/// Entries share this many connections, by the numbers of their own.
const CONNECTIONS: u32 = 64;
/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 3;

/// Why the entries that are left were not compared.
#[derive(Debug)]
pub(super) struct GaveUp(pub String);

pub(super) struct Comparison<'c, S: Connector> {
    server: S,
    terms: Terms<'c>,
    findings: &'c mut Findings,
    connections: HashMap<u32, S::Connection>,
    batch: Vec<Entry<'static>>,
    batch_bytes: usize,
    hangs: u32,
    /// The key that the last entry gave a made-up value.
    made_up: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub(super) struct Terms<'t> {
    pub timeout: Duration,
    pub framing: Framing,
    pub is_pipelined: bool,
    /// Gives the reason to stop, once there is one.
    pub stop: &'t dyn Fn() -> Option<&'static str>,
}

impl<'c, S: Connector> Comparison<'c, S> {
    pub fn new(server: S, terms: Terms<'c>, findings: &'c mut Findings) -> Self {
        let (connections, batch) = Default::default();
        Comparison {
            server,
            terms,
            findings,
            connections,
            batch,
            batch_bytes: 0,
            hangs: 0,
            made_up: None,
        }
    }

    pub fn findings(&self) -> &Findings {
        self.findings
    }

    /// Plays `entry`, now or along with later ones.
    pub fn push(&mut self, entry: Entry<'static>) -> Result<(), GaveUp> {
        let given = entry.is_given.then(|| StockRequest::parse(&entry.request)).flatten();
        let key = given.filter(|given| given.value == UNSEEN).map(|given| given.key.to_vec());
        // It has served its one request. If it stayed, it would pass for the application's data.
        let is_left = |_: &Vec<u8>| matches!(entry.reply.as_deref(), Some(FALSE));
        let removal = std::mem::replace(&mut self.made_up, key).filter(is_left).map(|key| Entry {
            request: stock::delete(&key).into(),
            reply: Some(TRUE.into()),
            is_given: true,
            ..entry
        });
        let is_waiting = self.made_up.is_some() || removal.is_some();
        self.queue(entry, is_waiting)?;
        removal.map_or(Ok(()), |removal| self.queue(removal, false))
    }

    /// `is_waiting` keeps a made-up value and its removal in one batch.
    fn queue(&mut self, entry: Entry<'static>, is_waiting: bool) -> Result<(), GaveUp> {
        let is_refused = entry.is_refused();
        if is_refused && self.terms.framing == Framing::V2 && v2::may_refuse(&entry.request) {
            self.findings.excuse();
            return Ok(());
        }
        self.batch_bytes += entry.bytes();
        let has_reply = entry.reply.is_some();
        self.batch.push(entry);
        let is_due = is_refused || self.batch_bytes >= BATCH_BYTES;
        if !is_waiting && (is_due || has_reply && !self.terms.is_pipelined) {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Plays the entries that wait.
    pub fn flush(&mut self) -> Result<(), GaveUp> {
        self.batch_bytes = 0;
        let mut batch = std::mem::take(&mut self.batch).into_iter();
        while !batch.as_slice().is_empty() {
            self.play(&mut batch)?;
            // The connection broke, and these may or may not have been run before it did.
            batch.as_slice().iter().for_each(|entry| self.findings.doubt(entry));
        }
        Ok(())
    }

    /// Sends all of `batch`, and takes off it what was answered, up to where the connection breaks.
    fn play(&mut self, batch: &mut std::vec::IntoIter<Entry<'static>>) -> Result<(), GaveUp> {
        let Terms { timeout, stop, .. } = self.terms;
        let Some(last) = batch.as_slice().last() else { return Ok(()) };
        let (number, mut is_spent) = (last.connection % CONNECTIONS, last.is_refused());
        let connection = match self.connections.entry(number) {
            Occupied(open) => open.into_mut(),
            Vacant(closed) => closed.insert(self.server.open(timeout).map_err(|event| {
                let cause =
                    if let Event::Unreachable(cause) = event { cause } else { String::new() };
                GaveUp(format!("the target takes no new connection: {cause}"))
            })?),
        };
        let mut frames = Vec::new();
        batch.as_slice().iter().for_each(|entry| frames.extend(frame(&entry.request)));
        let mut trouble = connection.send(&frames, timeout).err();
        let mut has_differed = false;
        while let Some(entry) = batch.as_slice().first() {
            stop().map_or(Ok(()), |reason| Err(GaveUp(reason.to_owned())))?;
            let event = (entry.reply.is_some())
                .then(|| trouble.take().unwrap_or_else(|| connection.next_event(timeout)));
            let is_broken = !matches!(event, None | Some(Event::Reply(_)));
            self.hangs += u32::from(event.as_ref().is_some_and(Event::is_timeout));
            // The close that follows a refusal is no fault of the next request.
            if !(is_broken && has_differed) {
                has_differed |= batch.next().is_some_and(|entry| self.findings.judge(entry, event));
            }
            if is_broken {
                is_spent = true;
                break;
            }
        }
        // After a difference it may be closing, or a reply ahead.
        if is_spent || has_differed {
            self.connections.remove(&number);
        }
        match self.hangs {
            MAX_HANGS.. => Err(GaveUp(format!("the target timed out {MAX_HANGS} times"))),
            _ => Ok(()),
        }
    }
}
