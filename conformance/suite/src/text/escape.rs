//! From bytes to text at the speed of a recording. [`describe`](super::describe) reads better.

/// Fewer letters between two other bytes would take more room than their hex.
const SHORTEST_LITERAL: usize = 4;

/// Appends a text for `bytes` that may end a line.
pub fn escape(bytes: &[u8], text: &mut String) {
    let start = bytes.iter().position(|byte| *byte != b' ').unwrap_or(bytes.len());
    let end = bytes.iter().rposition(|byte| *byte != b' ').map_or(start, |last| last + 1);
    hex(&bytes[..start], text);
    append(&bytes[start..end], b' ', text);
    hex(&bytes[end..], text);
}

/// Appends a text for `bytes` that holds no space outside its directives.
pub fn escape_word(bytes: &[u8], text: &mut String) {
    append(bytes, b'!', text);
}

/// `lowest` is the first ASCII character that stands for itself.
fn append(bytes: &[u8], lowest: u8, text: &mut String) {
    let is_plain = |byte: u8| (lowest..=b'~').contains(&byte) & (byte != b'<') & (byte != b'>');
    // Most values are plain, and a test that never stops early is done many bytes at a time.
    if bytes.iter().fold(true, |all, byte| all & is_plain(*byte)) {
        return text.push_str(str::from_utf8(bytes).expect("ASCII is UTF-8"));
    }
    let is_other = |letter: char| match letter.is_ascii() {
        true => !is_plain(letter as u8),
        false => !letter.is_alphanumeric(),
    };
    let (mut written, mut offset) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        let others = chunk.valid().match_indices(is_other).map(|(at, other)| (at, other.len()));
        let mut start = 0;
        for (end, skipped) in others.chain([(chunk.valid().len(), chunk.invalid().len())]) {
            let is_outer = offset + start == 0 || offset + end == bytes.len();
            if end - start >= SHORTEST_LITERAL || is_outer {
                hex(&bytes[written..offset + start], text);
                text.push_str(&chunk.valid()[start..end]);
                written = offset + end;
            }
            start = end + skipped;
        }
        offset += start;
    }
    hex(&bytes[written..], text);
}

fn hex(bytes: &[u8], text: &mut String) {
    if !bytes.is_empty() {
        text.extend(["<x ", &hex::encode(bytes), ">"]);
    }
}
