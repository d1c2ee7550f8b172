//! The byte stream: frames of a 32-bit big-endian length field, then a payload.

use std::fmt;
use std::str::FromStr;

/// The size of the length field.
pub const HEADER_BYTES: usize = 4;
/// The one payload that gets no reply.
pub const PING: &[u8] = b"ping";

/// What a frame's length field counts. Elsewhere, a frame's length always includes its header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Framing {
    /// Itself and the payload: on Workerman, and on localzet Server 4.
    #[default]
    V1,
    /// The payload alone: on localzet Server 7, whichever Storage runs on it.
    V2,
}

/// A length that is less than a header, or over the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BadLength(pub usize);

impl Framing {
    /// The one that this is not.
    pub fn other(self) -> Self {
        if self == Framing::V1 { Framing::V2 } else { Framing::V1 }
    }

    /// The length of the longest request.
    pub const fn max_request_bytes(self) -> usize {
        match self {
            Framing::V1 => 10_485_760,
            Framing::V2 => 67_108_864 + HEADER_BYTES,
        }
    }

    /// The length field for a payload of this size.
    pub fn header(self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let field = if self == Framing::V1 { HEADER_BYTES + payload_bytes } else { payload_bytes };
        u32::try_from(field).unwrap_or(u32::MAX).to_be_bytes()
    }

    /// `payload` as a frame.
    pub fn frame(self, payload: &[u8]) -> Vec<u8> {
        [&self.header(payload.len()), payload].concat()
    }

    /// The length that the first frame of `stream` claims, once its header is there.
    pub fn claimed_length(self, stream: &[u8]) -> Option<usize> {
        let field = u32::from_be_bytes(*stream.first_chunk()?) as usize;
        Some(if self == Framing::V1 { field } else { field.saturating_add(HEADER_BYTES) })
    }

    /// Takes the first frame off `stream` and gives its payload, once all of it is there.
    pub fn take<'s>(
        self,
        stream: &mut &'s [u8],
        limit: usize,
    ) -> Result<Option<&'s [u8]>, BadLength> {
        let Some(length) = self.claimed_length(stream) else { return Ok(None) };
        (HEADER_BYTES..=limit).contains(&length).ok_or(BadLength(length))?;
        Ok(stream.split_off(..length).map(|frame| &frame[HEADER_BYTES..]))
    }

    /// The same, as a server reads. The stock client of 2.x frames its ping as 1.x does.
    pub fn take_request<'s>(self, stream: &mut &'s [u8]) -> Result<Option<&'s [u8]>, BadLength> {
        let framing = if starts_with_1x_ping(stream) { Framing::V1 } else { self };
        framing.take(stream, self.max_request_bytes())
    }
}

/// Whether `stream` starts with a ping as every stock client sends it.
pub fn starts_with_1x_ping(stream: &[u8]) -> bool {
    stream.starts_with(b"\0\0\0\x08ping")
}

/// `payload` as a frame of 1.x, in which all scripts are written.
pub fn frame(payload: &[u8]) -> Vec<u8> {
    Framing::V1.frame(payload)
}

/// Takes the whole frames of 1.x off `stream`, and gives their payloads.
pub fn take_payloads<'s>(stream: &mut &'s [u8]) -> impl Iterator<Item = &'s [u8]> {
    std::iter::from_fn(|| Framing::V1.take(stream, usize::MAX).ok()?)
}

impl fmt::Display for BadLength {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a frame length of {}, which is too short or over the limit", self.0)
    }
}

impl std::error::Error for BadLength {}

impl FromStr for Framing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().trim_suffix(".x") {
            "1" => Ok(Framing::V1),
            "2" => Ok(Framing::V2),
            _ => Err("write 1.x (Workerman, localzet Server 4) or 2.x (localzet Server 7)"),
        }
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Framing::V1 { "1.x" } else { "2.x" })
    }
}
