//! One client, and its own connection to the server. Each gets exactly the bytes that the other sent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use lockstep_model::frame::{self, Framing};
use lockstep_wire::{Decoder, Foreign};

use crate::entry::{KeyId, is_refusal};
use crate::feed::{Feed, Seen};
use crate::pipe::{Pipe, Stream};
use crate::role::Role;
use crate::turns::{Claim, Ticket, Turns};

/// Past these the relay stops reading, and the sender waits as it would for a busy peer.
const REQUEST_BACKLOG_BYTES: usize = 256 << 10;
const REPLY_BACKLOG_BYTES: usize = 64 << 20;
const MAX_UNANSWERED: usize = 4096;
const MAX_REPLY_BYTES: usize = 128 << 20;

/// What all relays share. They run on one thread.
#[derive(Debug, Default)]
pub(super) struct Hub {
    pub framing: Framing,
    pub turns: Turns,
    pub feed: Feed,
    pub decoder: Decoder,
    /// No further request goes to the server.
    pub is_stopping: bool,
    /// Connections whose bytes were not frames, and passed unrecorded.
    pub unframed: u64,
    /// One of those had the other framing.
    pub has_met_other_framing: bool,
    pub foreign: Foreign,
    /// Not yet shown.
    pub warnings: Vec<String>,
}

struct Unanswered {
    request: Vec<u8>,
    ticket: Option<Ticket>,
}

pub(super) struct Relay<'h> {
    hub: &'h RefCell<Hub>,
    connection: u32,
    requests: Pipe,
    replies: Pipe,
    unanswered: VecDeque<Unanswered>,
    /// Of the request that waits for its turn.
    claim: Option<Claim>,
    is_new: bool,
    /// Its bytes pass as they come.
    is_unframed: bool,
    /// The server has been given a cause to close.
    may_close: bool,
    is_shut_down: bool,
    is_over: bool,
}

impl<'h> Relay<'h> {
    pub fn new(hub: &'h RefCell<Hub>, connection: u32) -> Self {
        Relay {
            hub,
            connection,
            requests: Pipe::default(),
            replies: Pipe::default(),
            unanswered: VecDeque::new(),
            claim: None,
            is_new: true,
            is_unframed: false,
            may_close: false,
            is_shut_down: false,
            is_over: false,
        }
    }

    /// Ready once the server has closed and the client has all that it sent, or the client has gone.
    pub fn poll(
        &mut self,
        client: &mut dyn Stream,
        server: &mut dyn Stream,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        let hub = &mut *self.hub.borrow_mut();
        loop {
            let mut has_moved =
                self.replies.backlog() < REPLY_BACKLOG_BYTES && self.replies.fill(server, context);
            if has_moved {
                self.pass_replies(hub);
                // The server stands idle between turns, so the next request goes out first.
                if hub.turns.take_handover() {
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            has_moved |= self.replies.drain(client, context);
            if !self.is_over {
                has_moved |= self.wants_requests(hub) && self.requests.fill(client, context);
                self.pass_requests(hub, context.waker());
                has_moved |= self.requests.drain(server, context);
            }
            let is_all_sent = self.requests.held().is_empty() && self.requests.backlog() == 0;
            if self.requests.is_ended && is_all_sent && !self.is_shut_down {
                self.is_shut_down = Pin::new(&mut *server).poll_shutdown(context).is_ready();
            }
            let is_deserted =
                self.replies.is_broken && self.is_shut_down && self.unanswered.is_empty();
            if is_deserted || self.is_over && self.replies.backlog() == 0 {
                return Poll::Ready(());
            }
            if !has_moved {
                return Poll::Pending;
            }
        }
    }

    fn wants_requests(&self, hub: &Hub) -> bool {
        let mut held = self.requests.held();
        self.requests.backlog() < REQUEST_BACKLOG_BYTES
            && (held.len() < REQUEST_BACKLOG_BYTES
                || hub.framing.take_request(&mut held) == Ok(None))
    }

    fn pass_requests(&mut self, hub: &mut Hub, waker: &Waker) {
        while !self.requests.held().is_empty() && !hub.is_stopping {
            let (held, connection) = (self.requests.held(), self.connection);
            if self.is_unframed {
                return self.requests.pass(held.len());
            }
            if self.is_new && has_other_framing(held, hub) {
                hub.has_met_other_framing = true;
                self.stop_framing(hub);
                continue;
            }
            let mut rest = held;
            match hub.framing.take_request(&mut rest) {
                Ok(Some(frame::PING)) => hub.feed.push(Seen::Ping { connection }),
                Ok(Some(_)) if self.unanswered.len() >= MAX_UNANSWERED => return,
                Ok(Some(request)) => {
                    self.claim = self.claim.or_else(|| {
                        let decoded = hub.decoder.decode(request).ok()?;
                        let role = Role::of(&decoded.command);
                        Some(Claim { key: KeyId::of(&decoded.key), connection, role })
                    });
                    let ticket = self.claim.and_then(|claim| hub.turns.enter(claim, waker));
                    if self.claim.is_some() && ticket.is_none() {
                        return;
                    }
                    (self.claim, self.is_new) = (None, false);
                    let (names, _) = Foreign::names_in(request);
                    hub.warnings.extend(names.into_iter().filter_map(|it| hub.foreign.count(it)));
                    self.unanswered.push_back(Unanswered { request: request.to_vec(), ticket });
                }
                Ok(None) if self.requests.is_ended => rest = &[],
                Ok(None) => return,
                Err(_) => {
                    self.stop_framing(hub);
                    continue;
                }
            }
            self.requests.pass(held.len() - rest.len());
        }
    }

    fn pass_replies(&mut self, hub: &mut Hub) {
        while !self.replies.held().is_empty() {
            let held = self.replies.held();
            let mut rest = held;
            match hub.framing.take(&mut rest, MAX_REPLY_BYTES) {
                Ok(Some(reply)) if !self.unanswered.is_empty() => {
                    let reply = reply.to_vec();
                    self.replies.pass(held.len() - rest.len());
                    self.answer(Some(reply), hub);
                }
                Ok(None) if !self.unanswered.is_empty() && !self.replies.is_ended => return,
                // From here on, nothing tells which request a reply belongs to.
                _ => {
                    self.replies.pass(held.len());
                    self.stop_framing(hub);
                    self.abandon(hub);
                    hub.feed.push(Seen::Gap);
                }
            }
        }
        if self.replies.is_ended {
            // A crash closes every connection, and loses the store.
            if !(self.may_close || self.is_shut_down && self.unanswered.is_empty()) {
                hub.feed.push(Seen::Gap);
            }
            self.abandon(hub);
            self.is_over = true;
        }
    }

    /// Settles the earliest unanswered request.
    fn answer(&mut self, reply: Option<Vec<u8>>, hub: &mut Hub) {
        let Some(Unanswered { request, ticket }) = self.unanswered.pop_front() else { return };
        self.may_close |= reply.as_ref().is_some_and(|reply| is_refusal(&request, reply));
        let connection = self.connection;
        match (ticket, reply) {
            (Some(ticket), reply) => hub.turns.leave(ticket, request, reply, &mut hub.feed),
            (None, Some(reply)) => {
                hub.feed.push(Seen::Exchange { connection, key: None, request, reply })
            }
            (None, None) => hub.feed.push(Seen::Unplaced(None)),
        }
    }

    fn abandon(&mut self, hub: &mut Hub) {
        while !self.unanswered.is_empty() {
            self.answer(None, hub);
        }
        self.claim.take().into_iter().for_each(|claim| hub.turns.withdraw(claim));
    }

    fn stop_framing(&mut self, hub: &mut Hub) {
        hub.unframed += u64::from(!self.is_unframed);
        (self.is_unframed, self.may_close) = (true, true);
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        self.abandon(&mut self.hub.borrow_mut());
    }
}

/// Waiting for the rest of such a frame would hang its client.
fn has_other_framing(stream: &[u8], hub: &mut Hub) -> bool {
    let mut starts_with_request = |framing: Framing| {
        let payload = framing.take_request(&mut &*stream).ok().flatten();
        payload.is_some_and(|payload| payload == frame::PING || hub.decoder.decode(payload).is_ok())
    };
    !starts_with_request(hub.framing) && starts_with_request(hub.framing.other())
}
