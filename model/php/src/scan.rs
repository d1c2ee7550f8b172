//! The fast path: recognising text that `serialize` would write back unchanged, without building it.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::graph::STD_CLASS;
use crate::key::canonical_integer;
use crate::lexer::is_class_name;
use crate::{Lexer, Token};

/// Deeper values take the general path, which keeps this one's recursion shallow.
const MAX_SCAN_DEPTH: usize = 48;
/// Up to this many keys are compared pairwise rather than hashed.
const PAIRWISE_KEYS: usize = 12;
/// The most keys, objects or links to keep room for between scans.
const RETAINED_ITEMS: usize = 1024;

/// Recognises canonical values. It keeps its working memory from one scan to the next.
#[derive(Debug, Default)]
pub struct Scanner {
    /// The keys of the latest container at each depth.
    levels: Vec<Level>,
    /// The text of a float, as PHP would print it.
    printed: Vec<u8>,
    /// The slot of the next value.
    slot: u64,
    /// The slots of objects and enums, rising.
    objects: Vec<u64>,
    enums: Vec<Span>,
    /// Each `r:` token, and the slot that it names.
    links: Vec<(Span, u64)>,
}

#[derive(Debug, Default)]
struct Level {
    keys: Vec<Span>,
    /// `keys` are distinct, and canonical for this kind of container.
    proven_for: Option<Shape>,
}

#[derive(Debug, Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    Array,
    Object,
}

impl Scanner {
    /// The value that `input` starts with, moved from slot `from` of one text to slot `to` of
    /// another, and its length in `input`. It must be canonical, and share nothing but its own objects.
    ///
    /// `None` says nothing about the value: [`Document`](crate::Document) is then the judge.
    #[inline]
    pub fn renumber<'a>(
        &mut self,
        input: &'a [u8],
        from: u64,
        to: u64,
    ) -> Option<(Cow<'a, [u8]>, usize)> {
        let moved = self.scan(input, from).map(|end| {
            if self.links.is_empty() || from == to {
                return (input[..end].into(), end);
            }
            let (mut text, mut copied) = (Vec::with_capacity(end), 0);
            for (link, slot) in &self.links {
                text.extend_from_slice(&input[copied..link.start]);
                Token::SameObject(slot - from + to).write(&mut text);
                copied = link.end;
            }
            text.extend_from_slice(&input[copied..end]);
            (text.into(), end)
        });
        self.forget();
        moved
    }

    fn scan(&mut self, input: &[u8], first_slot: u64) -> Option<usize> {
        self.slot = first_slot;
        // `serialize` spells each case of an enum once.
        self.value(input, 0, 0).filter(|_| are_distinct(input, &self.enums))
    }

    /// The spans point into one input only.
    fn forget(&mut self) {
        fn empty<T>(list: &mut Vec<T>) {
            list.clear();
            list.shrink_to(RETAINED_ITEMS);
        }
        for level in &mut self.levels {
            level.proven_for = None;
            empty(&mut level.keys);
        }
        empty(&mut self.objects);
        empty(&mut self.enums);
        empty(&mut self.links);
    }

    #[inline(always)]
    fn value(&mut self, input: &[u8], at: usize, depth: usize) -> Option<usize> {
        self.slot += 1;
        match *input.get(at..)?.first_chunk::<2>()? {
            [b's', b':'] => string(input, at).map(|text| text.end + 2),
            [b'i', b':'] => short_integer(input, at).or_else(|| Some(integer(input, at)?.1)),
            [b'd', b':'] => short_float(input, at).or_else(|| self.float(input, at)),
            [b'b', b':'] => matches!(input.get(at + 2..at + 4)?, b"0;" | b"1;").then_some(at + 4),
            [b'N', b';'] => Some(at + 2),
            [b'a', b':'] => self.entries(input, at + 2, depth, Shape::Array),
            [b'O', b':'] => {
                self.objects.push(self.slot - 1);
                self.entries(input, class(input, at)?, depth, Shape::Object)
            }
            [b'E', b':'] => self.enum_case(input, at),
            [b'r', b':'] => self.link(input, at),
            _ => None,
        }
    }

    #[inline(never)]
    fn enum_case(&mut self, input: &[u8], at: usize) -> Option<usize> {
        let name = string(input, at)?;
        Lexer::new(&input[at..]).token().ok()?;
        self.objects.push(self.slot - 1);
        self.enums.push(name);
        Some(name.end + 2)
    }

    #[inline(never)]
    fn link(&mut self, input: &[u8], at: usize) -> Option<usize> {
        let (slot, end) = natural(input, at + 2)?;
        let end = past(input, end, b";")?;
        self.objects.binary_search(&slot).ok()?;
        self.links.push((Span { start: at, end }, slot));
        Some(end)
    }

    #[inline(never)]
    fn float(&mut self, input: &[u8], at: usize) -> Option<usize> {
        let Ok(Token::Scalar(float)) = Lexer::new(&input[at..]).token() else { return None };
        self.printed.clear();
        float.write(&mut self.printed);
        input[at..].starts_with(&self.printed).then_some(at + self.printed.len())
    }

    /// Scans from a container's count to its closing brace.
    fn entries(&mut self, input: &[u8], at: usize, depth: usize, shape: Shape) -> Option<usize> {
        let (count, at) = natural(input, at)?;
        let mut at = past(input, at, b":{")?;
        if depth == self.levels.len() {
            (depth < MAX_SCAN_DEPTH).then(|| self.levels.push(Level::default()))?;
        }
        let count = usize::try_from(count).ok()?;

        // The keys of a list need not be remembered.
        let mut listed = 0;
        while shape == Shape::Array
            && listed < count
            && let Some(end) = list_key(input, at, listed)
        {
            at = self.value(input, end, depth + 1)?;
            listed += 1;
        }
        // Records in a list repeat the keys of the one before, and those need no second proof.
        let (count, mut index) = (count - listed, 0);
        if listed == 0 && self.levels[depth].proven_for == Some(shape) {
            while index < count
                && let Some(&key) = self.levels[depth].keys.get(index)
                && repeats(input, key, at)
            {
                at = self.value(input, at + (key.end - key.start), depth + 1)?;
                index += 1;
            }
        }
        if index < count {
            self.levels[depth].keys.truncate(index);
            at = self.new_entries(input, at, depth, shape, count - index, listed)?;
        }
        past(input, at, b"}")
    }

    /// Scans `count` entries, which follow those with the keys `0..listed` or with the level's keys.
    #[inline(never)]
    fn new_entries(
        &mut self,
        input: &[u8],
        mut at: usize,
        depth: usize,
        shape: Shape,
        count: usize,
        listed: usize,
    ) -> Option<usize> {
        // While keys are rising integers they cannot repeat.
        let mut rising_above = self.levels[depth].keys.is_empty().then_some(i64::MIN);
        for _ in 0..count {
            let end = match (*input.get(at..)?.first_chunk::<2>()?, shape) {
                ([b'i', b':'], Shape::Array) => {
                    let (int, end) =
                        integer(input, at).filter(|(int, _)| !(0..listed as i64).contains(int))?;
                    rising_above = rising_above.filter(|last| *last < int).map(|_| int);
                    end
                }
                ([b's', b':'], _) => {
                    let text = string(input, at)?;
                    if shape == Shape::Array
                        && canonical_integer(&input[text.start..text.end]).is_some()
                    {
                        return None;
                    }
                    rising_above = None;
                    text.end + 2
                }
                _ => return None,
            };
            self.levels[depth].keys.push(Span { start: at, end });
            at = self.value(input, end, depth + 1)?;
        }
        let level = &mut self.levels[depth];
        level.proven_for = Some(shape);
        (rising_above.is_some() || are_distinct(input, &level.keys)).then_some(at)
    }
}

/// Where the key at `at` ends, if it is the integer `index`.
#[inline(always)]
fn list_key(input: &[u8], at: usize, index: usize) -> Option<usize> {
    let (int, end) = natural(input, past(input, at, b"i:")?)?;
    past(input, end, b";").filter(|_| int == index as u64)
}

/// Whether the text of `key` stands again at `at`.
#[inline(always)]
fn repeats(input: &[u8], key: Span, at: usize) -> bool {
    let length = key.end - key.start;
    let word =
        |from: usize| input.get(from..)?.first_chunk().map(|bytes| u128::from_le_bytes(*bytes));
    match (word(key.start), word(at)) {
        (Some(earlier), Some(here)) if length <= 16 => {
            (earlier ^ here).trailing_zeros() as usize >= length * 8
        }
        _ => input[at..].starts_with(&input[key.start..key.end]),
    }
}

fn are_distinct(input: &[u8], keys: &[Span]) -> bool {
    let text = |key: &Span| &input[key.start..key.end];
    if keys.len() <= PAIRWISE_KEYS {
        return keys
            .iter()
            .enumerate()
            .all(|(index, key)| keys[..index].iter().all(|earlier| text(earlier) != text(key)));
    }
    let mut seen =
        HashSet::with_capacity_and_hasher(keys.len(), foldhash::fast::RandomState::default());
    keys.iter().all(|key| seen.insert(text(key)))
}

#[inline(always)]
fn past<const N: usize>(input: &[u8], at: usize, expected: &[u8; N]) -> Option<usize> {
    (input.get(at..)?.first_chunk()? == expected).then_some(at + N)
}

/// Up to 19 digits with no leading zero, and where they end.
#[inline(always)]
fn natural(input: &[u8], start: usize) -> Option<(u64, usize)> {
    let digit =
        |at: usize| input.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|digit| *digit < 10);
    let mut value = u64::from(digit(start)?);
    let mut at = start + 1;
    if value != 0 {
        while let Some(next) = digit(at) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(next));
            at += 1;
        }
    }
    (at - start <= 19).then_some((value, at))
}

#[inline(always)]
fn integer(input: &[u8], at: usize) -> Option<(i64, usize)> {
    let negative = input.get(at + 2) == Some(&b'-');
    let (magnitude, end) = natural(input, at + 2 + usize::from(negative))?;
    let int = if negative {
        0i64.checked_sub_unsigned(magnitude).filter(|int| *int != 0)?
    } else {
        i64::try_from(magnitude).ok()?
    };
    Some((int, past(input, end, b";")?))
}

/// The top bit of each byte that is no digit. Digits are counted all at once, since a branch on each
/// is mispredicted whenever lengths vary. A carry spoils only what follows a byte outside ASCII.
#[inline(always)]
fn non_digits(bytes: &[u8; 16]) -> u128 {
    const EACH_BYTE: u128 = u128::MAX / 255;
    let values = u128::from_le_bytes(*bytes) ^ (EACH_BYTE * b'0' as u128);
    (values | values.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80)
}

/// How many digits `bytes` start with, if that is a number with no leading zero.
#[inline(always)]
fn leading_digits(bytes: &[u8; 16]) -> Option<usize> {
    let digits = non_digits(bytes).trailing_zeros() as usize / 8;
    ((digits == 1) | ((digits > 1) & (bytes[0] != b'0'))).then_some(digits)
}

/// Where an integer of up to 15 digits ends.
#[inline(always)]
fn short_integer(input: &[u8], at: usize) -> Option<usize> {
    let bytes = input.get(at + 2..)?.first_chunk()?;
    let digits = leading_digits(bytes)?;
    (*bytes.get(digits)? == b';').then_some(at + 3 + digits)
}

/// The bytes between the quotes of the token at `at`.
#[inline(always)]
fn quoted(input: &[u8], at: usize) -> Option<Span> {
    let (length, at) = natural(input, at + 2)?;
    let start = past(input, at, b":\"")?;
    Some(Span { start, end: start.checked_add(usize::try_from(length).ok()?)? })
}

#[inline(always)]
fn string(input: &[u8], at: usize) -> Option<Span> {
    quoted(input, at).filter(|text| past(input, text.end, b"\";").is_some())
}

/// Where the count of the object at `at` starts.
fn class(input: &[u8], at: usize) -> Option<usize> {
    let text = quoted(input, at)?;
    let name = input.get(text.start..text.end)?;
    let is_canonical =
        name == STD_CLASS || (is_class_name(name) && !name.eq_ignore_ascii_case(STD_CLASS));
    past(input, text.end, b"\":").filter(|_| is_canonical)
}

/// Every decimal of up to 15 digits survives a trip through a double, so it is its own shortest form.
#[inline(always)]
fn short_float(input: &[u8], at: usize) -> Option<usize> {
    let start = at + 2 + usize::from(input.get(at + 2) == Some(&b'-'));
    let bytes = input.get(start..)?.first_chunk()?;
    let mut length = leading_digits(bytes)?;
    if *bytes.get(length)? == b'.' {
        let others = non_digits(bytes);
        length = (others & (others - 1)).trailing_zeros() as usize / 8;
        // Below 0.0001 PHP uses an exponent.
        if matches!(bytes[length - 1], b'0' | b'.') || bytes.starts_with(b"0.0000") {
            return None;
        }
    }
    (*bytes.get(length)? == b';').then_some(start + length + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A shortcut that is never taken changes no verdict, so only this shows it.
    #[test]
    fn ordinary_text_takes_the_shortcuts() {
        let padded = |text: &str| format!(" {text}{:16}", "").into_bytes();
        for text in ["i:0;", "i:10;", "i:987654321012345;"] {
            assert_eq!(short_integer(&padded(text), 1), Some(1 + text.len()), "{text}");
        }
        for text in ["d:0;", "d:-0.0001;", "d:98765.432101234;"] {
            assert_eq!(short_float(&padded(text), 1), Some(1 + text.len()), "{text}");
        }
        assert_eq!(list_key(&padded("i:12;"), 1, 12), Some(6));
        for key in [r#"s:1:"a";"#, r#"s:17:"a-rather-long-one";"#] {
            let first = Span { start: 1, end: 1 + key.len() };
            assert!(repeats(&padded(&key.repeat(2)), first, first.end), "{key}");
        }
    }

    #[test]
    fn digits_are_told_from_every_other_byte() {
        for byte in 0..=u8::MAX {
            let mut bytes = [b'5'; 16];
            bytes[15] = byte;
            assert_eq!(non_digits(&bytes), u128::from(!byte.is_ascii_digit()) << 127, "{byte}");
        }
    }

    #[test]
    fn what_a_repeated_key_holds_does_not_hide_a_duplicate() {
        for text in [
            "a:2:{i:0;a:2:{<a>N;<b>N;}i:1;a:2:{<a>a:2:{<x>N;<a>N;}<a>N;}}",
            "a:3:{<p>a:1:{<a>N;}<q>a:1:{<a>a:1:{<z>N;}}<p>N;}",
        ] {
            let text = text.replace('<', "s:1:\"").replace('>', "\";");
            assert!(crate::Document::parse(text.as_bytes()).is_ok());
            assert_eq!(Scanner::default().renumber(text.as_bytes(), 1, 1), None, "{text}");
        }
    }
}
