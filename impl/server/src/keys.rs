//! Lists of keys, as text.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use lockstep_php::{Lexer, Token};
use lockstep_wire::{Command, Decoder};

use crate::Failure;

const RECORDING: &[u8] = b"lockstep-wire-vectors";

/// A key on one line, safe for a terminal. Bytes that would not read back are written `<x HEX>`.
pub fn show_key(key: &[u8]) -> String {
    let hex = |bytes: &[u8]| format!("<x {}>", hex::encode(bytes));
    let (mut text, is_padded) = (String::new(), key.trim_ascii() != key);
    for chunk in key.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let is_plain = letter.is_alphanumeric() || letter.is_ascii_graphic() && letter != '<';
            match is_plain || letter == ' ' && !is_padded {
                true => text.push(letter),
                false => text += &hex(letter.to_string().as_bytes()),
            }
        }
        text.extend((!chunk.invalid().is_empty()).then(|| hex(chunk.invalid())));
    }
    if key.is_empty() { hex(key) } else { text }
}

/// The keys in a recording, or in a file with one on each line.
pub(crate) fn read_keys(path: &Path) -> Result<BTreeSet<Vec<u8>>, Failure> {
    let unreadable = |cause| format!("cannot read the keys in {}: {cause}", path.display());
    let (mut keys, mut is_recording) = (BTreeSet::new(), None);
    for line in BufReader::new(File::open(path).map_err(unreadable)?).split(b'\n') {
        let line = line.map_err(unreadable)?;
        let line = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        if line.is_empty() {
            continue;
        }
        match *is_recording.get_or_insert_with(|| line.starts_with(RECORDING)) {
            true => keys.extend(recorded_key(line)),
            false => keys.extend([unescaped(line)]),
        }
    }
    Ok(keys)
}

fn recorded_key(line: &[u8]) -> Option<Vec<u8>> {
    let (word, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
    let argument = || unescaped(rest.trim_ascii());
    if word == b"send" {
        return Some(Decoder::default().decode(&argument()).ok()?.key.into_owned());
    }
    Command::NAMES.iter().find(|name| name.as_bytes() == word)?;
    let argument = argument();
    let Token::Scalar(key) = Lexer::new(&argument).token().ok()? else { return None };
    Some(key.to_key().into_bytes().into_owned())
}

fn unescaped(mut text: &[u8]) -> Vec<u8> {
    fn directive(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
        let rest = text.strip_prefix(b"<x ")?;
        let (digits, rest) = rest.split_at(rest.iter().position(|it| !it.is_ascii_hexdigit())?);
        Some((hex::decode(digits).ok()?, rest.strip_prefix(b">")?))
    }
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        text = match directive(text) {
            Some((meant, rest)) => (bytes.extend(meant), rest).1,
            None => (bytes.push(*first), rest).1,
        };
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<Vec<u8>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_keys(file.path()).unwrap().into_iter().collect()
    }

    #[test]
    fn any_key_reads_back_from_how_it_is_shown() {
        for key in [&b""[..], b" a b ", b"<x 00>", b"\x1b[2J\n\xff", "用户 1".as_bytes()] {
            assert!(!show_key(key).contains(char::is_control));
            assert_eq!(read(&show_key(key)), [key]);
        }
        assert_eq!(show_key("用户 1".as_bytes()), "用户 1");
    }

    #[test]
    fn files_as_people_save_them() {
        assert_eq!(read("\u{feff}\r\n b \r\n\r\na\r\nb"), [b"a", b"b"]);
        let recording = "\u{feff}lockstep-wire-vectors 1\r\n\r\ncase traffic/recording\r\non 1\r\n\
            cas s:3:\"a<x 20>b\"; 00 i:1;\r\nreply s:1:\"r\";\r\n  get i:5;\r\n\
            send a:2:{s:3:\"key\";s:1:\"c\";s:3:\"cmd\";s:3:\"get\";}\r\nget s:9:\"cut";
        assert_eq!(read(recording), [&b"5"[..], b"a b", b"c"]);
    }
}
