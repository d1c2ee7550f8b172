//! A key that is written first on a live target, and read again all through the run. While it is
//! there, so are the application's keys.

use lockstep_model::stock;

use super::print::Printer;
use super::supervisor::Supervisor;
use crate::namespace::Namespace;
use crate::target::guard::Sent;
use crate::target::{Event, Link};

impl Supervisor {
    /// Reads the witness key of a live target. [`Supervisor::loss`] then tells whether it has gone.
    pub fn read_witness(&self) -> Result<(), Event> {
        self.read_witness_on(&mut None)
    }

    /// Reads it on `link`, or on a new connection, and tells the guard what was found.
    pub(super) fn read_witness_on(&self, link: &mut Option<Link>) -> Result<(), Event> {
        let (endpoint, timeout) = (self.endpoint(), self.timeout);
        let (Some(key), Some(guard), None) = (&self.witness_key, endpoint.guard, self.loss())
        else {
            return Ok(());
        };
        let request = stock::get(&stock::string(key));
        let suspects = guard.ledger().unwitnessed();
        let is_there = |event: &Event| matches!(event, Event::Reply(it) if *it != self.missing);
        let event = match link.as_mut().map(|link| link.ask(&request, timeout)) {
            Some(event) if is_there(&event) || event.is_timeout() => event,
            // A crash closes the old connection, and only a new one can tell what is left.
            _ => {
                *link = None;
                link.insert(endpoint.connect(timeout)?).ask(&request, timeout)
            }
        };
        match event {
            _ if is_there(&event) => guard.ledger().note_witnessed(),
            Event::Reply(_) => guard.note_loss(format!(
                "the server lost its data {}, at {}",
                after(suspects),
                endpoint.address
            )),
            other => return Err(other),
        }
        Ok(())
    }
}

/// The requests between which the witness went.
pub(super) fn after(suspects: Option<[Sent; 2]>) -> String {
    // In no case's namespace, so that keys stand as the server's own log has them.
    let namespace = Namespace::fresh();
    let line = |sent: &Sent| Printer::new(&namespace).request(&sent.payload).text;
    match &suspects {
        None => "after the last `get` of the witness key".to_owned(),
        Some([only, last]) if only.number == last.number => {
            format!("after request {}, `{}`", only.number, line(only))
        }
        Some([first, last]) => format!(
            "after one of requests {} to {}, from `{}` to `{}`",
            first.number,
            last.number,
            line(first),
            line(last)
        ),
    }
}
