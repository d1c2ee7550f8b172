//! Reads text token by token, and jumps where a reference or a skipped value asks for it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use lockstep_php::{Key, Lexer, Scalar, Token, UncertainReference};

use super::{MAX_DEPTH, Raw, ValueError, raw};

type Result<T> = std::result::Result<T, ValueError>;

/// What an entry is taken to cost in memory, besides its text.
const ENTRY_COST: usize = 64;
pub(super) const SHORTEST_ENTRY: usize = b"i:0;N;".len();
const ALLOWANCE_FOR_COPIES: usize = 64 << 20;

/// One value. Lists, and structs whose fields come in order, cannot hold a key twice, so they are
/// read straight from the reply. Anything else first needs proof that the text is canonical.
pub(super) struct Text<'t> {
    bytes: Cow<'t, [u8]>,
    is_canonical: OnceCell<bool>,
    /// Most values are read straight through, and never need it.
    index: OnceCell<Index>,
    /// How much may still be built. Each reference becomes a copy, so without a limit 1 kB of
    /// references to references would ask for terabytes.
    allowance: Cell<usize>,
}

#[derive(Default)]
struct Index {
    /// Where the value in each slot starts, as far as the numbering is known.
    slots: Vec<usize>,
    /// In the order of their starts.
    containers: Vec<Container>,
}

#[derive(Clone, Copy)]
pub(super) struct Container {
    start: usize,
    end: usize,
    /// Its keys are 0, 1, 2 and so on.
    pub is_list: bool,
}

impl<'t> Text<'t> {
    /// Hands the value to `read`, and does so again with its canonical text if the reply will not do.
    pub fn read<T>(raw: &'t Raw, read: impl Fn(Reader<'_, '_>) -> Result<T>) -> Result<T> {
        let text = Text::new(raw.as_bytes().into(), OnceCell::new());
        let mut cursor = text.cursor_at(0);
        let outcome = cursor.value(0, &read);
        let is_whole = outcome.is_ok() && cursor.position() == text.bytes.len();
        if *text.is_canonical.get().unwrap_or(&is_whole) {
            return outcome;
        }
        drop(outcome);
        Text::new(raw.document()?.root().serialize()?.into(), true.into())
            .cursor_at(0)
            .value(0, read)
    }

    fn new(bytes: Cow<'t, [u8]>, is_canonical: OnceCell<bool>) -> Self {
        let allowance = bytes.len() * (ENTRY_COST / SHORTEST_ENTRY + 3) + ALLOWANCE_FOR_COPIES;
        Self { bytes, is_canonical, index: OnceCell::new(), allowance: Cell::new(allowance) }
    }

    #[inline]
    pub fn require_canonical(&self) -> Result<()> {
        let is_canonical = self.is_canonical.get_or_init(|| raw::scanned(&self.bytes, 1).is_some());
        is_canonical.ok_or_else(|| ValueError::new("the text is not canonical"))
    }

    /// A count is only a claim.
    pub fn most_entries(&self) -> usize {
        self.bytes.len() / SHORTEST_ENTRY
    }

    pub fn cursor_at(&self, base: usize) -> Cursor<'_> {
        Cursor { text: self, lexer: Lexer::new(&self.bytes[base..]), base, last_closed: None }
    }

    /// The array or object that starts at `start`.
    pub fn container(&self, start: usize) -> Result<Container> {
        let containers = &self.index()?.containers;
        Ok(containers[containers.partition_point(|container| container.start < start)])
    }

    fn index(&self) -> Result<&Index> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        self.require_canonical()?;
        let (mut index, mut lexer) = (Index::default(), Lexer::new(&self.bytes));
        // For each open container: its place in the index, the entries read, and their number.
        let mut open = Vec::new();
        let mut is_numbered = true;
        loop {
            let (start, token) = (lexer.offset(), lexer.token()?);
            if is_numbered && !matches!(token, Token::Reference(_)) {
                index.slots.push(start);
            }
            is_numbered &= !matches!(token, Token::Custom { .. });
            if let Some(count) = token.entry_count() {
                open.push((index.containers.len(), 0, count));
                index.containers.push(Container { start, end: start, is_list: true });
            }
            while let Some((container, ..)) = open.pop_if(|(_, read, count)| read == count) {
                lexer.close()?;
                index.containers[container].end = lexer.offset();
            }
            let Some((container, read, _)) = open.last_mut() else {
                return Ok(self.index.get_or_init(|| index));
            };
            index.containers[*container].is_list &= lexer.key()? == Key::Int(*read as i64);
            *read += 1;
        }
    }

    #[inline]
    fn spend(&self, cost: usize) -> Result<()> {
        let left = self.allowance.get().checked_sub(cost);
        let exceeded =
            || ValueError::new("references expand to more than 64 MiB (read it as a Value)");
        left.map(|left| self.allowance.set(left)).ok_or_else(exceeded)
    }
}

#[derive(Clone)]
pub(super) struct Cursor<'t> {
    pub text: &'t Text<'t>,
    lexer: Lexer<'t>,
    base: usize,
    /// Where the container starts that was last read to its end.
    last_closed: Option<usize>,
}

/// A value whose token has been read. Its entries, if it has any, are next under `cursor`.
pub(super) struct Reader<'c, 't> {
    pub cursor: &'c mut Cursor<'t>,
    pub token: Token<'t>,
    pub start: usize,
    pub depth: usize,
}

impl<'t> Cursor<'t> {
    /// Hands the next value, or what it refers to, to `read`, and ends up after it however much
    /// of it `read` took.
    #[inline(always)]
    pub fn value<T>(
        &mut self,
        depth: usize,
        read: impl FnOnce(Reader<'_, 't>) -> Result<T>,
    ) -> Result<T> {
        if depth > MAX_DEPTH {
            return Err(ValueError::too_deep());
        }
        let (start, token) = (self.position(), self.lexer.token()?);
        self.text.spend(ENTRY_COST + self.position() - start)?;
        let mut target;
        let (reader, has_entries) = match token {
            Token::Reference(slot) | Token::SameObject(slot) => {
                let (start, token);
                (target, start, token) = self.follow(slot)?;
                (Reader { cursor: &mut target, token, start, depth }, false)
            }
            _ => {
                let has_entries = token.entry_count().is_some();
                (Reader { cursor: self, token, start, depth }, has_entries)
            }
        };
        let value = read(reader)?;
        if has_entries && self.last_closed != Some(start) {
            self.skip_container(start)?;
        }
        Ok(value)
    }

    pub fn skip_value(&mut self) -> Result<()> {
        let start = self.position();
        match self.lexer.token()?.entry_count() {
            Some(_) => self.skip_container(start),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Result<Key<'t>> {
        let start = self.position();
        let key = self.lexer.key()?;
        self.text.spend(self.position() - start).map(|()| key)
    }

    /// Ends the container that starts at `start`.
    #[inline]
    pub fn close(&mut self, start: usize) -> Result<()> {
        self.lexer.close()?;
        self.last_closed = Some(start);
        Ok(())
    }

    #[inline]
    fn position(&self) -> usize {
        self.base + self.lexer.offset()
    }

    fn skip_container(&mut self, start: usize) -> Result<()> {
        *self = self.text.cursor_at(self.text.container(start)?.end);
        Ok(())
    }

    /// A cursor after the token in `slot`, where that starts, and the token.
    fn follow(&self, mut slot: u64) -> Result<(Self, usize, Token<'t>)> {
        loop {
            let start = self.text.index()?.slots.get(slot as usize - 1);
            let start = *start.ok_or(UncertainReference)?;
            let mut target = self.text.cursor_at(start);
            let token = target.lexer.token()?;
            self.text.spend(ENTRY_COST + target.position() - start)?;
            match token {
                Token::SameObject(earlier) => slot = earlier,
                _ => return Ok((target, start, token)),
            }
        }
    }
}

impl Reader<'_, '_> {
    /// A string, or the case of a PHP enum.
    #[inline]
    pub fn text(&self) -> Option<&[u8]> {
        match &self.token {
            Token::Scalar(Scalar::String(bytes)) => Some(bytes),
            Token::Enum(name) => name.rsplit(|&byte| byte == b':').next(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::Value;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Record {
        a: i64,
        #[serde(deserialize_with = "or_none", default)]
        b: Option<Vec<f64>>,
        c: Option<String>,
    }

    fn or_none<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> std::result::Result<Option<Vec<f64>>, D::Error> {
        Ok(Vec::deserialize(from).ok())
    }

    #[test]
    fn reading_in_one_pass_agrees_with_parsing_first() {
        let record = r#"a:3:{s:1:"a";i:10;s:1:"b";a:2:{i:0;d:1.5;i:1;i:2;}s:1:"c";s:1:"x";}"#;
        let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let mut text = format!("a:3:{{i:0;{record}i:1;{record}i:2;{record}}}").into_bytes();
            for _ in 0..random.usize(1..4) {
                let (at, byte) =
                    (random.usize(..text.len()), random.choice(*b"01239abcdiR+{};").unwrap());
                match random.u8(..6) {
                    0 => _ = text.remove(at),
                    1 => text.insert(at, byte),
                    _ => text[at] = byte,
                }
            }
            let raw = Raw::unchecked(text.into());
            let plain =
                raw.document().and_then(|it| Ok(Raw::unchecked(it.root().serialize()?.into())));
            assert_eq!(
                raw.decode::<Value>().map(drop),
                plain.as_ref().map(drop).map_err(Clone::clone),
                "{raw:?}"
            );
            let Ok(plain) = plain else {
                assert!(raw.decode::<Vec<Record>>().is_err(), "{raw:?}");
                continue;
            };
            assert_eq!(raw.decode::<Vec<Record>>(), plain.decode(), "{raw:?}");
            assert_eq!(Raw::encode(&plain.decode::<Value>().unwrap()), Ok(plain));
            valid += 1;
        }
        assert!(valid > 1000, "{valid}");
    }
}
