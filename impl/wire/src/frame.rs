//! Frames: a big-endian 32-bit length that counts itself, then the payload.

/// The size of the length field.
pub const HEADER_BYTES: usize = 4;
/// The longest request that the original servers accept, with its header.
pub const MAX_REQUEST_BYTES: usize = 10 << 20;
/// The one payload that gets no reply.
pub const PING: &[u8] = b"ping";

/// A length field that no frame may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum LengthError {
    #[error("a frame length of {0}, which is less than its own header")]
    TooShort(usize),
    #[error("a frame length of {length}, over the limit of {limit}")]
    TooLong { length: usize, limit: usize },
}

/// The length that the frame at the start of `stream` claims, once its header is there.
pub fn claimed_length(stream: &[u8]) -> Option<usize> {
    stream.first_chunk().map(|header| u32::from_be_bytes(*header) as usize)
}

/// Takes the next frame off the front of `stream` and returns its payload, once all of it is there.
pub fn take<'a>(stream: &mut &'a [u8], limit: usize) -> Result<Option<&'a [u8]>, LengthError> {
    match claimed_length(stream) {
        None => Ok(None),
        Some(length) if length < HEADER_BYTES => Err(LengthError::TooShort(length)),
        Some(length) if length > limit => Err(LengthError::TooLong { length, limit }),
        Some(length) => Ok(stream.split_off(..length).map(|frame| &frame[HEADER_BYTES..])),
    }
}

/// The header for a payload of this length. Past 4 GiB it holds a length that every peer refuses.
pub fn header(payload_bytes: usize) -> [u8; HEADER_BYTES] {
    u32::try_from(HEADER_BYTES + payload_bytes).unwrap_or(u32::MAX).to_be_bytes()
}

/// Appends `payload` as a frame.
pub fn write(payload: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&header(payload.len()));
    out.extend_from_slice(payload);
}

/// Appends a frame whose payload `fill` appends, and passes on what `fill` returns.
pub fn write_with<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    let result = fill(out);
    let header = header(out.len() - start - HEADER_BYTES);
    out[start..start + HEADER_BYTES].copy_from_slice(&header);
    result
}
