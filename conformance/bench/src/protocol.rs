//! Requests and their one right reply, for the wire protocol and for the two peers.

use std::fmt::NumBuffer;

use lockstep_php::Scalar;
use lockstep_wire::frame::HEADER_BYTES;
use lockstep_wire::{encode, reply};

use crate::batch::Batch;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Wire,
    Redis,
    Memcached,
}

/// A key that ends in a number of fixed width, so that changing keys costs only the digits.
pub(super) struct KeyText {
    /// As the protocol spells it.
    text: Vec<u8>,
    digits_end: usize,
}

impl KeyText {
    const DIGITS: usize = 8;

    pub fn new(protocol: Protocol, prefix: &str) -> Self {
        let key = format!("{prefix}{}", "0".repeat(Self::DIGITS));
        let (text, trailer) = match protocol {
            Protocol::Wire => (Scalar::string(key.as_bytes()).serialize(), 2),
            Protocol::Redis => (format!("${}\r\n{key}\r\n", key.len()).into(), 2),
            Protocol::Memcached => (key.into(), 0),
        };
        KeyText { digits_end: text.len() - trailer, text }
    }

    pub fn number(&mut self, mut number: usize) -> &[u8] {
        for digit in self.text[self.digits_end - Self::DIGITS..self.digits_end].iter_mut().rev() {
            (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
        }
        &self.text
    }
}

impl Protocol {
    pub fn get<'v>(self, key: &[u8], stored: Option<&'v [u8]>, batch: &mut Batch<'v>) {
        let Batch { requests, replies, .. } = batch;
        match self {
            Protocol::Wire => {
                return wire(
                    batch,
                    |out| encode::get(key, out),
                    None,
                    Some(stored.unwrap_or(reply::NULL)),
                );
            }
            Protocol::Redis => {
                [b"*2\r\n$3\r\nGET\r\n", key].iter().for_each(|part| requests.push(part));
                match stored {
                    Some(value) => {
                        sized(&mut replies.bytes, &[b"$"], value);
                        replies.push_value(value);
                        replies.push(b"\r\n");
                    }
                    None => replies.push(b"$-1\r\n"),
                }
            }
            Protocol::Memcached => {
                [b"get ", key, b"\r\n"].iter().for_each(|part| requests.push(part));
                if let Some(value) = stored {
                    sized(&mut replies.bytes, &[b"VALUE ", key, b" 0 "], value);
                    replies.push_value(value);
                    replies.push(b"\r\n");
                }
                replies.push(b"END\r\n");
            }
        }
        batch.end_reply();
    }

    pub fn set<'v>(self, key: &[u8], value: &'v [u8], batch: &mut Batch<'v>) {
        let (head, answer): ([&[u8]; 3], &[u8]) = match self {
            Protocol::Wire => {
                return wire(
                    batch,
                    |out| encode::set(key, b"", out),
                    Some(value),
                    Some(reply::TRUE),
                );
            }
            Protocol::Redis => ([b"*3\r\n$3\r\nSET\r\n", key, b"$"], b"+OK\r\n"),
            Protocol::Memcached => ([b"set ", key, b" 0 0 "], b"STORED\r\n"),
        };
        sized(&mut batch.requests.bytes, &head, value);
        batch.requests.push_value(value);
        batch.requests.push(b"\r\n");
        batch.replies.push(answer);
        batch.end_reply();
    }

    /// The reply is the same whether or not the key exists.
    pub fn delete(self, key: &[u8], batch: &mut Batch<'_>) {
        let (request, answer): ([&[u8]; 3], &[u8]) = match self {
            Protocol::Wire => {
                return wire(batch, |out| encode::delete(key, out), None, Some(reply::TRUE));
            }
            Protocol::Redis => {
                ([b"CLIENT REPLY SKIP\r\n*2\r\n$3\r\nDEL\r\n", key, b"PING\r\n"], b"+PONG\r\n")
            }
            Protocol::Memcached => ([b"delete ", key, b" noreply\r\nmn\r\n"], b"MN\r\n"),
        };
        request.iter().for_each(|part| batch.requests.push(part));
        batch.replies.push(answer);
        batch.end_reply();
    }
}

/// Adds a request whose `envelope` leaves out its `value`, and its `answer` if that is known.
pub(super) fn wire<'v>(
    batch: &mut Batch<'v>,
    envelope: impl FnOnce(&mut Vec<u8>),
    value: Option<&'v [u8]>,
    answer: Option<&'v [u8]>,
) {
    let (header_at, start) = (batch.requests.bytes.len(), batch.requests.len());
    batch.requests.push(&[0; HEADER_BYTES]);
    envelope(&mut batch.requests.bytes);
    if let Some(value) = value {
        let closing = batch.requests.bytes.pop();
        batch.requests.push_value(value);
        batch.requests.bytes.extend(closing);
    }
    let header = batch.framing.header(batch.requests.len() - start - HEADER_BYTES);
    batch.requests.bytes[header_at..][..HEADER_BYTES].copy_from_slice(&header);
    if let Some(answer) = answer {
        batch.replies.push(&batch.framing.header(answer.len()));
        batch.replies.push_value(answer);
        batch.end_reply();
    }
}

/// A line that ends in the length of `value`.
fn sized(out: &mut Vec<u8>, head: &[&[u8]], value: &[u8]) {
    head.iter().for_each(|part| out.extend_from_slice(part));
    out.extend_from_slice(value.len().format_into(&mut NumBuffer::new()).as_bytes());
    out.extend_from_slice(b"\r\n");
}
