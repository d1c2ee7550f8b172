//! localzet Storage 2.x: its length field, and the requests that it may refuse.
//!
//! Scripts and the model know only 1.x. A [`Link`](super::link::Link) translates what it sends, so
//! that every case, however it cuts its bytes, means the same in both.

use lockstep_php::{Lexer, Scalar, Token};
use lockstep_wire::Framing;
use lockstep_wire::frame::{self, HEADER_BYTES, MAX_REQUEST_BYTES, PING};

use super::explain::unanswered_requests;
use super::generated::history::{History, Move};
use super::generated::lower::{Lowered, lower};
use super::script::{Event, Expectation, Step, encoded};
use crate::namespace::Namespace;

/// Why a case that 2.x refused counts as allowed.
pub const REFUSED: &str = "refused, as localzet Storage 2.x may";
/// The limits on a value, and room for the request around it.
const MAX_ENTRIES: u64 = 100_000 + 2;
const MAX_LEVELS: usize = 128 + 1;

/// Rewrites the length fields of a 1.x stream.
#[derive(Debug, Default)]
pub(super) struct Reframer {
    header: Vec<u8>,
    /// Zeros at the start of a header stay zeros, so they go out before the rest of it is known.
    zeros_sent: usize,
    payload_left: usize,
}

impl Reframer {
    pub fn translate(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(bytes.len() + HEADER_BYTES);
        loop {
            let (payload, rest) = bytes.split_at(self.payload_left.min(bytes.len()));
            out.extend_from_slice(payload);
            self.payload_left -= payload.len();
            let (header, rest) = rest.split_at((HEADER_BYTES - self.header.len()).min(rest.len()));
            self.header.extend_from_slice(header);
            bytes = rest;
            let Some(length) = Framing::V1.claimed_length(&self.header) else {
                // The first zero may yet become part of a length that is moved past 2.x's limit.
                let zeros = self.header.iter().take_while(|byte| **byte == 0).count();
                let zeros = if zeros > 1 { zeros } else { 0 };
                out.resize(out.len() + zeros - self.zeros_sent, 0);
                self.zeros_sent = zeros;
                return out;
            };
            // What is too long for 1.x is as much too long for 2.x, and too short is empty.
            self.payload_left = match length.checked_sub(MAX_REQUEST_BYTES + 1) {
                Some(excess) => Framing::V2.max_request_bytes() + 1 + excess - HEADER_BYTES,
                None => length.saturating_sub(HEADER_BYTES),
            };
            out.extend_from_slice(&Framing::V2.header(self.payload_left)[self.zeros_sent..]);
            self.header.clear();
            self.zeros_sent = 0;
        }
    }
}

/// A history's script. For 2.x, a move that it may refuse becomes a ping: a refusal ends the
/// script, and most histories would be over within a few moves.
pub(super) fn lower_for(framing: Framing, history: &History, namespace: &Namespace) -> Lowered {
    let lowered = lower(history, namespace);
    if framing == Framing::V1 {
        return lowered;
    }
    let mut tamed = history.clone();
    for step in &lowered.steps {
        let sent = encoded(|out| step.action.append_sent(out));
        let payload = frame::take(&mut &sent[..], usize::MAX).ok().flatten();
        if payload.is_some_and(|payload| payload != PING && may_refuse(payload))
            && let Some(place) = tamed.moves.get_mut(step.line.wrapping_sub(1))
            && !matches!(place, Move::Offend { .. })
        {
            *place = Move::Ping(1);
        }
    }
    lower(&tamed, namespace)
}

/// Whether `event`, at the last step of `played`, is 2.x refusing a request.
pub(super) fn is_refusal(played: &[(&str, &Step)], event: &Event) -> bool {
    let requests = unanswered_requests(played);
    match event {
        Event::Reply(_) => {
            Expectation::Refused.admits(event)
                && requests.first().is_some_and(|first| may_refuse(first))
        }
        // A close with input unread resets the connection, which may destroy earlier replies.
        Event::Closed | Event::Truncated(_) => {
            requests.len() > 1 && requests.iter().any(|request| may_refuse(request))
        }
        _ => false,
    }
}

/// Whether `payload` is anything but arrays and scalars as `serialize` writes them, with no cycle,
/// and within 2.x's limits.
pub fn may_refuse(payload: &[u8]) -> bool {
    let mut walk = Walk { payload, lexer: Lexer::new(payload), slots: Vec::new() };
    walk.value(0).is_none() || walk.lexer.offset() < payload.len()
}

/// How much a value holds, counting what its references stand for.
#[derive(Clone, Copy, Default)]
struct Extent {
    entries: u64,
    levels: usize,
}

struct Walk<'p> {
    payload: &'p [u8],
    lexer: Lexer<'p>,
    /// `None` for an array that is still open: a reference to it is a cycle.
    slots: Vec<Option<Extent>>,
}

impl<'p> Walk<'p> {
    fn canonical_token(&mut self) -> Option<Token<'p>> {
        let start = self.lexer.offset();
        let (token, mut again) = (self.lexer.token().ok()?, Vec::new());
        token.write(&mut again);
        (again == self.payload[start..self.lexer.offset()]).then_some(token)
    }

    fn value(&mut self, level: usize) -> Option<Extent> {
        let slot = self.slots.len();
        let count = match self.canonical_token()? {
            Token::Reference(slot) => {
                return *self.slots.get(usize::try_from(slot).ok()?.checked_sub(1)?)?;
            }
            Token::Scalar(_) => {
                self.slots.push(Some(Extent::default()));
                return self.slots[slot];
            }
            Token::Array(count) if level < MAX_LEVELS => count,
            _ => return None,
        };
        self.slots.push(None);
        let mut extent = Extent { entries: 0, levels: 1 };
        for _ in 0..count {
            let Token::Scalar(Scalar::Int(_) | Scalar::String(_)) = self.canonical_token()? else {
                return None;
            };
            let inner = self.value(level + 1)?;
            extent = Extent {
                entries: extent.entries + 1 + inner.entries,
                levels: extent.levels.max(1 + inner.levels),
            };
            let envelope = if level == 0 { count.clamp(2, 4) - 2 } else { 0 };
            if extent.entries > MAX_ENTRIES + envelope || extent.levels > MAX_LEVELS {
                return None;
            }
        }
        self.lexer.close().ok()?;
        self.slots[slot] = Some(extent);
        Some(extent)
    }
}

#[cfg(test)]
mod tests {
    use lockstep_wire::encode;

    use super::*;
    use crate::wire::generated::draft::Draft;
    use crate::wire::generated::profiles::PROFILES;
    use crate::wire::script::Action;

    #[test]
    fn a_stream_is_translated_alike_wherever_it_is_cut() {
        let stream = |framing: Framing| {
            encoded(|out| {
                [0, 3, 254, 300].iter().for_each(|size| framing.write(&vec![7; *size], out))
            })
        };
        let (sent, due) = (
            [&stream(Framing::V1), &b"\0\xa0\0\x01"[..]].concat(),
            [&stream(Framing::V2), &b"\x04\0\0\x01"[..]].concat(),
        );
        for size in 1..=sent.len() {
            let mut reframer = Reframer::default();
            assert_eq!(
                sent.chunks(size).flat_map(|piece| reframer.translate(piece)).collect::<Vec<u8>>(),
                due
            );
        }
    }

    #[test]
    fn a_history_for_2x_keeps_only_what_it_accepts() {
        let profile = PROFILES.iter().find(|profile| profile.info().name == "generated/values");
        // Each history leaves out some kinds of value.
        let drafts = [0, 1, 2, 3].map(|round| profile.unwrap().draft(1, round, false));
        let [(_, refusable), (sent, left)] = [Framing::V1, Framing::V2].map(|framing| {
            let lower = |draft: &Draft| lower_for(framing, &draft.history(), &Namespace::fresh());
            let steps: Vec<_> = drafts.iter().flat_map(|draft| lower(draft).steps).collect();
            let requests = steps.iter().filter_map(|step| match &step.action {
                Action::Send(payload) if payload != PING => Some(may_refuse(payload)),
                _ => None,
            });
            (requests.clone().count(), requests.filter(|is_refusable| *is_refusable).count())
        });
        assert!(refusable > 0 && left == 0 && sent > 50, "{refusable}, then {left} of {sent}");
    }

    #[test]
    fn only_what_2x_refuses_may_be_refused() {
        let nested = |levels| format!("{}N;{}", "a:1:{i:0;".repeat(levels), "}".repeat(levels));
        let list = |count| {
            format!("a:{count}:{{{}}}", (0..count).map(|n| format!("i:{n};N;")).collect::<String>())
        };
        let refused =
            |value: &str| may_refuse(&encoded(|out| encode::set(b"i:1;", value.as_bytes(), out)));
        for value in ["d:0.5;", "a:2:{i:0;i:1;i:1;R:5;}", &nested(128), &list(100_000)] {
            assert!(!refused(value), "{value:.40}");
        }
        for value in
            ["i:+5;", r#"O:1:"A":0:{}"#, "a:1:{i:0;R:4;}", "N;}", &nested(129), &list(100_001)]
        {
            assert!(refused(value), "{value:.40}");
        }
    }
}
