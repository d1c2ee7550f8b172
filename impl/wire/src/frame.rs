//! Frames: a big-endian 32-bit length, then the payload. The free functions use [`Framing::V1`].

use std::fmt;
use std::str::FromStr;

/// The size of the length field.
pub const HEADER_BYTES: usize = 4;
/// The longest request that the original servers accept, with its header.
pub const MAX_REQUEST_BYTES: usize = 10 << 20;
/// The one payload that gets no reply.
pub const PING: &[u8] = b"ping";
/// What the stock clients send as a ping. That of 2.x does too, although its length is then wrong.
pub const STOCK_PING: &[u8] = b"\0\0\0\x08ping";

/// A length field that no frame may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum LengthError {
    #[error("a frame length of {0}, which is less than its own header")]
    TooShort(usize),
    #[error("a frame length of {length}, over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
}

/// What the length field counts. Lengths in this API always include the header.
///
/// ```
/// use lockstep_wire::Framing;
///
/// assert_eq!(Framing::V1.header(2), [0, 0, 0, 6]);
/// assert_eq!("2.x".parse::<Framing>()?.header(2), [0, 0, 0, 2]);
/// # Ok::<(), &str>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Framing {
    /// Itself and the payload: on Workerman, and on localzet Server 4.
    #[default]
    V1,
    /// The payload alone: on localzet Server 7, whichever Storage runs on it.
    V2,
}

impl Framing {
    /// The one that this is not.
    pub fn other(self) -> Self {
        if self == Framing::V1 { Framing::V2 } else { Framing::V1 }
    }

    /// The longest request that its original accepts.
    pub fn max_request_bytes(self) -> usize {
        if self == Framing::V1 { MAX_REQUEST_BYTES } else { HEADER_BYTES + (64 << 20) }
    }

    #[inline]
    fn uncounted_bytes(self) -> usize {
        if self == Framing::V1 { 0 } else { HEADER_BYTES }
    }

    /// The length that the frame at the start of `stream` claims, once its header is there.
    #[inline]
    pub fn claimed_length(self, stream: &[u8]) -> Option<usize> {
        let field = u32::from_be_bytes(*stream.first_chunk()?) as usize;
        Some(field.saturating_add(self.uncounted_bytes()))
    }

    /// Takes the next frame off the front of `stream` and returns its payload, once all of it is there.
    #[inline]
    pub fn take<'a>(
        self,
        stream: &mut &'a [u8],
        limit: usize,
    ) -> Result<Option<&'a [u8]>, LengthError> {
        match self.claimed_length(stream) {
            None => Ok(None),
            Some(length) if length < HEADER_BYTES => Err(LengthError::TooShort(length)),
            Some(length) if length > limit => Err(LengthError::TooLong { length, limit }),
            Some(length) => Ok(stream.split_off(..length).map(|frame| &frame[HEADER_BYTES..])),
        }
    }

    /// Like [`take`](Self::take), for a server: it has the original's limit, and reads a [`STOCK_PING`].
    #[inline]
    pub fn take_request<'a>(self, stream: &mut &'a [u8]) -> Result<Option<&'a [u8]>, LengthError> {
        self.take_request_within(stream, self.max_request_bytes())
    }

    /// The same, with another limit.
    #[inline]
    pub fn take_request_within<'a>(
        self,
        stream: &mut &'a [u8],
        limit: usize,
    ) -> Result<Option<&'a [u8]>, LengthError> {
        let is_misframed_ping = self == Framing::V2 && stream.starts_with(STOCK_PING);
        if is_misframed_ping { Framing::V1 } else { self }.take(stream, limit)
    }

    /// The header for a payload of this length. Past 4 GiB it holds a length that every peer refuses.
    #[inline]
    pub fn header(self, payload_bytes: usize) -> [u8; HEADER_BYTES] {
        let field = payload_bytes + (HEADER_BYTES - self.uncounted_bytes());
        u32::try_from(field).unwrap_or(u32::MAX).to_be_bytes()
    }

    /// Appends `payload` as a frame.
    #[inline]
    pub fn write(self, payload: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&self.header(payload.len()));
        out.extend_from_slice(payload);
    }

    /// Appends a frame whose payload `fill` appends, and passes on what `fill` returns.
    pub fn write_with<T>(self, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        let result = fill(out);
        let header = self.header(out.len() - start - HEADER_BYTES);
        out[start..start + HEADER_BYTES].copy_from_slice(&header);
        result
    }
}

impl FromStr for Framing {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "1.x" | "1" => Ok(Framing::V1),
            "2.x" | "2" => Ok(Framing::V2),
            _ => Err("write 1.x (Workerman, localzet Server 4) or 2.x (localzet Server 7)"),
        }
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Framing::V1 { "1.x" } else { "2.x" })
    }
}

/// [`Framing::claimed_length`].
pub fn claimed_length(stream: &[u8]) -> Option<usize> {
    Framing::V1.claimed_length(stream)
}

/// [`Framing::take`].
pub fn take<'a>(stream: &mut &'a [u8], limit: usize) -> Result<Option<&'a [u8]>, LengthError> {
    Framing::V1.take(stream, limit)
}

/// [`Framing::header`].
pub fn header(payload_bytes: usize) -> [u8; HEADER_BYTES] {
    Framing::V1.header(payload_bytes)
}

/// [`Framing::write`].
pub fn write(payload: &[u8], out: &mut Vec<u8>) {
    Framing::V1.write(payload, out);
}

/// [`Framing::write_with`].
pub fn write_with<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    Framing::V1.write_with(out, fill)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_2x_server_reads_both_spellings_of_a_ping_and_up_to_64_mib() {
        let mut stream = &b"\0\0\0\x08ping\0\0\0\x04ping\0\0\0\x02N;\x04\0\0\0"[..];
        let payloads = [(); 4].map(|()| Framing::V2.take_request(&mut stream).unwrap());
        assert_eq!(payloads, [Some(PING), Some(PING), Some(b"N;"), None]);
        assert!(Framing::V2.take_request(&mut &b"\x04\0\0\x01"[..]).is_err());
    }
}
