//! localzet Storage 2.x: its length field, and the requests that it may refuse.

use lockstep_php::{Lexer, Scalar, Token};

use crate::frame::{Framing, HEADER_BYTES};

const MAX_1X_BYTES: usize = Framing::V1.max_request_bytes();
/// The limits on a value, and room for the request around it.
const MAX_ENTRIES: u64 = 100_000 + 2;
const MAX_LEVELS: usize = 128 + 1;

/// Rewrites the length fields of a 1.x stream, so that it means the same to 2.x however it is cut.
#[derive(Debug, Default)]
pub struct Reframer {
    header: Vec<u8>,
    /// Zeros at the start of a header stay zeros, so they go out before the rest of it is known.
    zeros_sent: usize,
    payload_left: usize,
}

impl Reframer {
    /// The next bytes of the stream, as 2.x has them.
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
            self.payload_left = match length.checked_sub(MAX_1X_BYTES + 1) {
                Some(excess) => Framing::V2.max_request_bytes() + 1 + excess - HEADER_BYTES,
                None => length.saturating_sub(HEADER_BYTES),
            };
            out.extend_from_slice(&Framing::V2.header(self.payload_left)[self.zeros_sent..]);
            self.header.clear();
            self.zeros_sent = 0;
        }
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
    use super::*;
    use crate::stock;

    #[test]
    fn a_stream_is_translated_alike_wherever_it_is_cut() {
        let stream =
            |framing: Framing| [0, 3, 254, 300].map(|size| framing.frame(&vec![7; size])).concat();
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
    fn only_what_2x_refuses_may_be_refused() {
        let nested = |levels| format!("{}N;{}", "a:1:{i:0;".repeat(levels), "}".repeat(levels));
        let list = |count| {
            format!("a:{count}:{{{}}}", (0..count).map(|n| format!("i:{n};N;")).collect::<String>())
        };
        let refused = |value: &str| may_refuse(&stock::set(b"i:1;", value.as_bytes()));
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
