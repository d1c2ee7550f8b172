//! From text to its [`Graph`], as `unserialize` reads it.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};

use crate::graph::{Graph, Node, STD_CLASS, Shape};
use crate::key::canonical_integer;
use crate::{Key, Lexer, MAX_DEPTH, ParseError, Problem, Scalar, Token};

/// Up to this many keys are compared pairwise rather than hashed.
const LONGEST_SEARCH: usize = 12;
const SHORTEST_ENTRY: usize = b"i:0;N;".len();
/// A guess, to spare the table most of its growing.
const USUAL_ENTRY: usize = 16;

/// The canonical text of a key. Keys that name the same entry have the same.
type Identity<'a> = Cow<'a, [u8]>;

struct OpenContainer<'a> {
    node: u32,
    shape: Shape,
    remaining: u64,
    /// The entry that was added last, or 0.
    last: u32,
    /// While keys are rising integers they cannot repeat, and none is remembered.
    rising_above: Option<i64>,
    /// Where its own start in `Parser::keys`.
    first_key: usize,
    /// Takes their place once a search through them would be slow.
    positions: Option<Box<HashMap<Identity<'a>, u32>>>,
}

struct Parser<'a> {
    graph: Graph<'a>,
    lexer: Lexer<'a>,
    /// The keys of the open containers, each with its entry.
    keys: Vec<(Identity<'a>, u32)>,
    /// A slot names an entry, not a value: after a duplicate key, both slots find the later value.
    slots: Vec<u32>,
    /// The most slots that the `C:` bodies so far could hold.
    hidden_slots: u64,
    /// A case of an enum is one object, however often it is spelled out.
    enums: HashMap<&'a [u8], u32>,
    /// For how many more keys a table may be sized ahead. A count is only a claim.
    credit: usize,
}

/// A value must end within its first 4 GiB, as it does in any frame.
pub(crate) fn parse(input: &[u8]) -> Result<Graph<'_>, ParseError> {
    let text = &input[..input.len().min(u32::MAX as usize)];
    let expected =
        if matches!(text, [b'a' | b'O', ..]) { (text.len() / USUAL_ENTRY).min(1 << 12) } else { 1 };
    let graph = Graph {
        input,
        nodes: Vec::with_capacity(expected),
        has_duplicates: false,
        has_sharing: false,
        first_custom_slot: u64::MAX,
        length: 0,
    };
    let (slots, credit) = (Vec::with_capacity(expected), text.len() / SHORTEST_ENTRY);
    let (keys, enums) = (Vec::new(), HashMap::new());
    Parser { graph, lexer: Lexer::new(text), keys, slots, hidden_slots: 0, enums, credit }.run()
}

/// Whether the number in an `i:`, `s:` or `a:` token is as `serialize` writes it. `head` is the
/// token without a string's content. A long number may have been cut down to size, so it is not.
#[inline(always)]
fn is_plain(token: &[u8], head: usize) -> bool {
    head <= 21
        && matches!(
            token,
            [b'i' | b's' | b'a', _, b'1'..=b'9', ..]
                | [b'i' | b's' | b'a', _, b'0', b';' | b':', ..]
                | [b'i', _, b'-', b'1'..=b'9', ..]
        )
}

/// Every decimal of up to 15 digits is its own shortest form. Those below 1 are left to the printer.
#[inline(always)]
fn is_plain_float(token: &[u8]) -> bool {
    let [b'1'..=b'9', rest @ .., b';'] = token[2..].trim_prefix(b"-") else { return false };
    let whole = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest.len() < 15
        && match &rest[whole..] {
            [] => true,
            [b'.', digits @ .., b'1'..=b'9'] => digits.iter().all(u8::is_ascii_digit),
            _ => false,
        }
}

/// Any other spelling of its two numbers would be longer.
#[inline]
fn is_plain_object(token: &[u8], class: &[u8], count: u64) -> bool {
    let digits = |number: u64| number.checked_ilog10().map(|power| power as usize + 1);
    let numbers = digits(class.len() as u64).zip(digits(count)).map(|(a, b)| a + b);
    numbers == Some(token.len() - class.len() - br#"O::""::{"#.len())
}

impl<'a> Parser<'a> {
    fn run(mut self) -> Result<Graph<'a>, ParseError> {
        let (mut innermost, mut outer) = (self.value(0, 0, true, 0)?, Vec::new());
        while let Some(open) = &mut innermost {
            if open.remaining == 0 {
                self.lexer.close()?;
                self.keys.truncate(open.first_key);
                innermost = outer.pop();
                continue;
            }
            open.remaining -= 1;
            let key_start = self.lexer.offset();
            let (entry, is_key_plain) = self.key(open, key_start)?;
            if let Some(inner) = self.value(entry, key_start, is_key_plain, outer.len() + 1)? {
                outer.push(std::mem::replace(open, inner));
            }
        }
        self.graph.length = self.lexer.offset();
        Ok(self.graph)
    }

    /// Reads a key. Gives its entry, which is the next node unless the key came before, and
    /// whether it is plain.
    #[inline(always)]
    fn key(
        &mut self,
        open: &mut OpenContainer<'a>,
        start: usize,
    ) -> Result<(u32, bool), ParseError> {
        let (key, new) = (self.lexer.key()?, self.graph.nodes.len() as u32);
        let text = &self.graph.input[start..self.lexer.offset()];
        let (is_identity, is_kept) = match &key {
            Key::Int(_) => (is_plain(text, text.len()), open.shape != Shape::StdClass),
            Key::String(name) => {
                (is_plain(text, text.len() - name.len()) && canonical_integer(name).is_none(), true)
            }
        };
        match (open.rising_above, key) {
            (Some(last), Key::Int(int)) if last < int => open.rising_above = Some(int),
            (_, key) => {
                let identity = if is_identity { text.into() } else { identity(key) };
                if let Some(earlier) = self.earlier_entry(open, identity, new) {
                    self.repeat(open.node, earlier);
                    return Ok((earlier, false));
                }
            }
        }
        if open.last != 0 {
            self.graph.nodes[open.last as usize].next = new;
        }
        open.last = new;
        Ok((new, is_identity && is_kept))
    }

    /// The entry that has this key already. Otherwise it is noted as that of `new`.
    #[inline(always)]
    fn earlier_entry(
        &mut self,
        open: &mut OpenContainer<'a>,
        key: Identity<'a>,
        new: u32,
    ) -> Option<u32> {
        if open.rising_above.take().is_some() && open.last != 0 {
            self.remember_rising_keys(open.node);
        }
        if open.positions.is_none() {
            let own = &self.keys[open.first_key..];
            if own.len() < LONGEST_SEARCH {
                let earlier =
                    own.iter().find(|(earlier, _)| *earlier == key).map(|(_, entry)| *entry);
                if earlier.is_none() {
                    self.keys.push((key, new));
                }
                return earlier;
            }
            let ahead = self.credit.min(open.remaining.try_into().unwrap_or(usize::MAX));
            self.credit -= ahead;
            let mut positions = HashMap::with_capacity(own.len() + 1 + ahead);
            positions.extend(self.keys.drain(open.first_key..));
            open.positions = Some(positions.into());
        }
        match open.positions.as_mut()?.entry(key) {
            Entry::Occupied(earlier) => Some(*earlier.get()),
            Entry::Vacant(place) => (place.insert(new), None).1,
        }
    }

    #[cold]
    fn remember_rising_keys(&mut self, container: u32) {
        let graph = &self.graph;
        let identity = |entry: u32| match graph[entry] {
            Node { is_key_plain: true, key_start, token_start, .. } => {
                graph.input[key_start as usize..token_start as usize].into()
            }
            _ => identity(graph.spelled_key(entry)),
        };
        self.keys.extend(graph.entries(container).map(|entry| (identity(entry), entry)));
    }

    #[cold]
    fn repeat(&mut self, container: u32, entry: u32) {
        self.graph.has_duplicates = true;
        let container = &mut self.graph.nodes[container as usize];
        (container.extent, container.is_token_plain) = (container.extent - 1, false);
        let entry = &mut self.graph.nodes[entry as usize];
        (entry.is_key_repeated, entry.is_key_plain) = (true, false);
    }

    /// Reads the value of `entry` into a new node. Gives the container that it opens, if any.
    #[inline(always)]
    fn value(
        &mut self,
        entry: u32,
        key_start: usize,
        is_key_plain: bool,
        depth: usize,
    ) -> Result<Option<OpenContainer<'a>>, ParseError> {
        let (offset, own) = (self.lexer.offset(), self.graph.nodes.len() as u32);
        let token = self.lexer.token()?;
        let text = &self.graph.input[offset..self.lexer.offset()];
        let error = |problem: Problem| ParseError { offset, problem };
        let (mut cell, mut takes_slot, count) = (own, true, token.entry_count());
        let claimed = count.map_or(0, |count| count.try_into().unwrap_or(u32::MAX));
        let (shape, extent, is_token_plain) = match &token {
            Token::Scalar(Scalar::Null | Scalar::Bool(_)) => (Shape::Scalar, 0, true),
            Token::Scalar(Scalar::String(bytes)) => {
                (Shape::Scalar, 0, is_plain(text, text.len() - bytes.len()))
            }
            Token::Scalar(Scalar::Float(_)) => (Shape::Scalar, 0, is_plain_float(text)),
            Token::Scalar(_) => (Shape::Scalar, 0, is_plain(text, text.len())),
            Token::Array(_) => (Shape::Array, claimed, is_plain(text, text.len())),
            &Token::Object { class, count } => {
                let is_std = class.eq_ignore_ascii_case(STD_CLASS);
                let is_plain =
                    is_plain_object(text, class, count) && (!is_std || class == STD_CLASS);
                (if is_std { Shape::StdClass } else { Shape::Object }, claimed, is_plain)
            }
            Token::Reference(slot) => {
                (cell, takes_slot) =
                    (self.resolve(*slot, entry).map_err(error)?.unwrap_or(own), false);
                (Shape::Unresolved, 0, false)
            }
            other => self
                .rare_value(other, own, entry)
                .map(|(shape, it)| (shape, it, false))
                .map_err(error)?,
        };
        self.graph.nodes.push(Node {
            key_start: key_start as u32,
            token_start: offset as u32,
            token_end: self.lexer.offset() as u32,
            slot: self.next_slot() as u32,
            next: 0,
            cell,
            extent,
            shape,
            is_key_plain,
            is_token_plain,
            is_key_repeated: false,
        });
        if entry != own {
            self.graph.nodes[entry as usize].cell = cell;
        }
        if takes_slot {
            self.slots.push(entry);
        }
        let Some(remaining) = count else { return Ok(None) };
        if depth >= MAX_DEPTH && token != Token::Array(0) {
            return Err(error(Problem::Depth));
        }
        let (rising_above, first_key) = (Some(i64::MIN), self.keys.len());
        Ok(Some(OpenContainer {
            node: own,
            shape,
            remaining,
            last: 0,
            rising_above,
            first_key,
            positions: None,
        }))
    }

    /// The shape and the extent of `r:`, an enum or a `C:` object.
    fn rare_value(
        &mut self,
        token: &Token<'a>,
        own: u32,
        entry: u32,
    ) -> Result<(Shape, u32), Problem> {
        match *token {
            Token::Enum(name) => {
                let first = *self.enums.entry(name).or_insert(own);
                self.graph.has_sharing |= first != own;
                self.graph.has_duplicates |= first != own;
                Ok(if first == own { (Shape::Enum, 0) } else { (Shape::Alias, first) })
            }
            Token::Custom { body, .. } => {
                self.graph.first_custom_slot = self.graph.first_custom_slot.min(self.next_slot());
                self.hidden_slots += (body.len() / b"N;".len()) as u64;
                Ok((Shape::Custom, 0))
            }
            Token::SameObject(slot) => {
                let cell = self.resolve(slot, entry)?;
                let Some(cell) = cell.filter(|cell| self.graph[*cell].shape != Shape::Unresolved)
                else {
                    return Ok((Shape::Unresolved, 0));
                };
                let object =
                    self.graph.container(cell).filter(|it| self.graph[*it].shape != Shape::Array);
                Ok((Shape::Alias, object.ok_or(Problem::Reference)?))
            }
            _ => unreachable!("the caller takes the others"),
        }
    }

    fn next_slot(&self) -> u64 {
        self.slots.len() as u64 + 1
    }

    /// The cell that `slot` names, or `None` where a `C:` body hides it.
    fn resolve(&mut self, slot: u64, from: u32) -> Result<Option<u32>, Problem> {
        self.graph.has_sharing = true;
        if slot > self.graph.first_custom_slot && slot < self.next_slot() + self.hidden_slots {
            return Ok(None);
        }
        let index = usize::try_from(slot.wrapping_sub(1)).ok();
        let entry = index.and_then(|index| self.slots.get(index)).filter(|entry| **entry != from);
        Ok(Some(self.graph[*entry.ok_or(Problem::Reference)?].cell))
    }
}

#[cold]
fn identity(key: Key<'_>) -> Identity<'static> {
    let mut text = Vec::new();
    match key {
        Key::String(bytes) => Key::from_bytes(bytes).write(&mut text),
        int => int.write(&mut text),
    }
    text.into()
}
