//! From bytes to text, for saved vectors and for reports.

use lockstep_php::{Lexer, Scalar, Token};

use crate::namespace::Namespace;

/// A prime, so that a block moved by a power of two or of ten never looks the same.
pub(super) const FILL_PERIOD: usize = 251;
/// Shorter runs read better as they are.
const SHORTEST_FILL: usize = 8;
const SHORTEST_REPETITION: usize = 48;
const LONGEST_UNIT: usize = 24;

/// A text that stands for `bytes` in any namespace, with no control character and no space at its ends.
pub fn describe(bytes: &[u8], namespace: &Namespace) -> String {
    Describer { namespace, text: String::new(), in_string: false, is_word: false }.run(bytes)
}

/// The same, with no space outside its directives, so that another argument can follow it.
pub fn describe_word(bytes: &[u8], namespace: &Namespace) -> String {
    Describer { namespace, text: String::new(), in_string: false, is_word: true }.run(bytes)
}

/// `text` with everything that a terminal would act on spelled out in hex.
pub fn printable(text: &str) -> String {
    let is_inert = |letter: char| {
        letter == ' ' || letter == '…' || letter.is_ascii_graphic() || letter.is_alphanumeric()
    };
    text.chars()
        .map(|letter| {
            if is_inert(letter) {
                letter.to_string()
            } else {
                format!("<x {}>", hex::encode(letter.to_string()))
            }
        })
        .collect()
}

/// `text`, with its middle left out if it has more than `limit` characters.
pub fn abbreviate(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let tail = limit / 4;
    text.chars().take(limit - tail).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

struct Describer<'a> {
    namespace: &'a Namespace,
    text: String,
    in_string: bool,
    is_word: bool,
}

impl Describer<'_> {
    fn run(mut self, mut bytes: &[u8]) -> String {
        let mut in_hex = false;
        while let Some(byte) = bytes.first() {
            let letter = bytes[..bytes.len().min(4)]
                .utf8_chunks()
                .next()
                .and_then(|chunk| chunk.valid().chars().next());
            let is_literal = |letter: &char| match letter {
                ' ' => !self.is_word && !self.text.is_empty() && bytes.len() > 1,
                '<' | '>' => false,
                _ => letter.is_ascii_graphic() || letter.is_alphanumeric(),
            };
            let (length, is_hex) = if let Some((length, directive)) = self.directive(bytes) {
                self.text += &directive;
                (length, false)
            } else if let Some(letter) = letter.filter(is_literal) {
                self.text.push(letter);
                (letter.len_utf8(), false)
            } else {
                if in_hex {
                    self.text.pop();
                } else {
                    self.text += "<x ";
                }
                self.text += &format!("{byte:02x}>");
                (1, true)
            };
            (bytes, in_hex) = (&bytes[length..], is_hex);
        }
        self.text
    }

    fn inner(&self, bytes: &[u8]) -> String {
        Describer { text: String::new(), in_string: true, is_word: false, ..*self }.run(bytes)
    }

    /// A directive for the start of `bytes`, and how many of them it covers.
    fn directive(&self, bytes: &[u8]) -> Option<(usize, String)> {
        let named = |name: &str, value: &str| {
            bytes.starts_with(value.as_bytes()).then(|| (value.len(), format!("<{name}>")))
        };
        self.string(bytes)
            .or_else(|| named("prefix", &self.namespace.prefix))
            .or_else(|| named("digits", &self.namespace.digits))
            .or_else(|| filled(bytes))
            .or_else(|| self.repetition(bytes))
    }

    fn string(&self, bytes: &[u8]) -> Option<(usize, String)> {
        if self.in_string || !bytes.starts_with(b"s:") {
            return None;
        }
        let mut lexer = Lexer::new(bytes);
        let Ok(Token::Scalar(Scalar::String(content))) = lexer.token() else { return None };
        if !bytes.starts_with(format!("s:{}:", content.len()).as_bytes()) {
            return None;
        }
        let directive = match content.strip_prefix(self.namespace.prefix.as_bytes()) {
            Some(name) => format!("<key {}>", self.inner(name)),
            None if content.len() >= SHORTEST_REPETITION => {
                format!("<str {}>", self.inner(&content))
            }
            None => return None,
        };
        Some((lexer.offset(), directive))
    }

    fn repetition(&self, bytes: &[u8]) -> Option<(usize, String)> {
        (1..=LONGEST_UNIT).find_map(|width| {
            let unit = bytes.get(..width).filter(|unit| bytes.get(width) == unit.first())?;
            let count = bytes.chunks_exact(width).take_while(|chunk| *chunk == unit).count();
            (count >= 4 && count * width >= SHORTEST_REPETITION)
                .then(|| (count * width, format!("<times {count} {}>", self.inner(unit))))
        })
    }
}

fn filled(bytes: &[u8]) -> Option<(usize, String)> {
    let seed = usize::from(bytes[0]);
    let length = bytes
        .iter()
        .zip(seed..)
        .take_while(|(byte, index)| usize::from(**byte) == index % FILL_PERIOD)
        .count();
    let reads_well = length <= 26 && bytes[..length].iter().all(u8::is_ascii_alphanumeric);
    (length >= SHORTEST_FILL && !reads_well).then(|| (length, format!("<fill {length} {seed}>")))
}
