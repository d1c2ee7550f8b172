//! The calls that the suite makes on a chunk library, and their lines in the adapter protocol.

use std::fmt;

use lockstep_model::chunks::{MAX_CHUNK_SIZE, Mode, Rows};

/// The line that an adapter writes when it starts, with the version of the protocol.
pub const GREETING: &str = "lockstep-chunks 1";
/// An adapter that has this call adds its name to the greeting.
pub const SET_BOTH: &str = "set-both";

/// Which of a library's write calls to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// The database-level atomic write.
    Atomic,
    /// The database-level write by generation swap.
    Swap,
    /// The write inside a transaction, which is committed even if the write is refused.
    Transaction,
}

impl Via {
    pub(super) const ALL: [Self; 3] = [Self::Atomic, Self::Swap, Self::Transaction];

    /// The mode in which the model writes.
    #[doc(hidden)]
    pub fn mode(self) -> Mode {
        if self == Self::Swap { Mode::Swap } else { Mode::Atomic }
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["atomic", "swap", "transaction"][*self as usize])
    }
}

/// One call. The last three bypass the library, to tamper with rows and to judge them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "docs/judge-a-chunk-library.md describes each")]
pub enum Call {
    Set { key: Vec<u8>, value: Vec<u8>, chunk_size: i64, via: Via },
    SetBoth { keys: [Vec<u8>; 2], value: Vec<u8> },
    Get { key: Vec<u8>, snapshot: bool },
    Delete { key: Vec<u8> },
    Put { key: Vec<u8>, value: Vec<u8> },
    Clear { begin: Vec<u8>, end: Vec<u8> },
    Rows { begin: Vec<u8>, end: Vec<u8> },
}

/// The answer to a [`Call`]. A message is for people, and is never judged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "docs/judge-a-chunk-library.md describes each")]
pub enum Answer {
    Ok,
    Missing,
    Unsupported,
    Value(Vec<u8>),
    Rows(Rows),
    TooLarge { value_size: usize, max_size: usize },
    Invalid(String),
    Corrupted(String),
    Unknown(String),
    Error(String),
}

/// Bytes are hex, and `-` where there are none, so that every field is a word.
fn push_bytes(line: &mut Vec<u8>, bytes: &[u8]) {
    line.extend(if bytes.is_empty() { &b" -"[..] } else { b" " });
    let start = line.len();
    line.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut line[start..]).expect("two digits for each byte");
}

fn parse_bytes(word: &str) -> Option<Vec<u8>> {
    if word == "-" { Some(Vec::new()) } else { hex::decode(word).ok() }
}

impl Call {
    /// A write with the default chunk size.
    pub(super) fn set(key: &[u8], value: &[u8], via: Via) -> Self {
        Self::Set {
            key: key.to_vec(),
            value: value.to_vec(),
            chunk_size: MAX_CHUNK_SIZE as i64,
            via,
        }
    }

    /// The line that an adapter reads.
    pub(super) fn line(&self) -> Vec<u8> {
        let (head, fields): (String, &[&Vec<u8>]) = match self {
            Self::Set { key, value, chunk_size, via } => {
                (format!("set {via} {chunk_size}"), &[key, value])
            }
            Self::SetBoth { keys: [first, second], value } => {
                (SET_BOTH.into(), &[first, second, value])
            }
            Self::Get { key, snapshot: false } => ("get".into(), &[key]),
            Self::Get { key, snapshot: true } => ("snapshot".into(), &[key]),
            Self::Delete { key } => ("delete".into(), &[key]),
            Self::Put { key, value } => ("put".into(), &[key, value]),
            Self::Clear { begin, end } => ("clear".into(), &[begin, end]),
            Self::Rows { begin, end } => ("rows".into(), &[begin, end]),
        };
        let mut line = head.into_bytes();
        fields.iter().for_each(|field| push_bytes(&mut line, field));
        line.push(b'\n');
        line
    }
}

impl Answer {
    /// Reads a line that an adapter wrote.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let line = line.trim();
        let (head, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let message = || rest.trim().to_owned();
        let words: Vec<&str> = rest.split_ascii_whitespace().collect();
        Some(match (head, &words[..]) {
            ("ok", []) => Self::Ok,
            ("missing", []) => Self::Missing,
            ("value", [value]) => Self::Value(parse_bytes(value)?),
            ("rows", words) if words.len() % 2 == 0 => {
                let rows =
                    words.chunks(2).map(|row| Some((parse_bytes(row[0])?, parse_bytes(row[1])?)));
                Self::Rows(rows.collect::<Option<_>>()?)
            }
            ("too-large", [value, max]) => {
                Self::TooLarge { value_size: value.parse().ok()?, max_size: max.parse().ok()? }
            }
            ("invalid", _) => Self::Invalid(message()),
            ("corrupted", _) => Self::Corrupted(message()),
            ("unknown", _) => Self::Unknown(message()),
            ("error", _) => Self::Error(message()),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_one_line_of_words() {
        let call =
            Call::Set { key: b"k\n".to_vec(), value: Vec::new(), chunk_size: -1, via: Via::Swap };
        assert_eq!(call.line(), b"set swap -1 6b0a -\n");
    }

    #[test]
    fn answers_may_have_stray_spaces_upper_case_hex_and_crlf() {
        let rows = [(b"k".to_vec(), Vec::new()), (vec![0xab], vec![0xcd])];
        assert_eq!(Answer::parse(" rows  6b -\tAB cd \r\n"), Some(Answer::Rows(rows.into())));
        assert_eq!(Answer::parse("invalid too long\r\n"), Some(Answer::Invalid("too long".into())));
    }

    #[test]
    fn anything_else_is_no_answer() {
        for line in [
            "",
            "okay",
            "ok then",
            "value",
            "value 6",
            "value zz",
            "rows 6b",
            "too-large 1",
            "too-large a b",
        ] {
            assert_eq!(Answer::parse(line), None, "{line}");
        }
    }
}
