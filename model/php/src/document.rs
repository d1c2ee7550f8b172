//! Serialized text as a graph. Everything lives in flat tables and is walked with explicit stacks,
//! so no depth of nesting can overflow the call stack, and a reference is an index, never a copy.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};

use crate::{
    Key, Lexer, MAX_DEPTH, ParseError, Problem, Scalar, Token, UncertainReference, opaque, print,
};

pub(crate) const STD_CLASS: &[u8] = b"stdClass";
const RESERVED_ENTRIES: u64 = 16;

/// A parsed value, as `unserialize` would have built it.
#[derive(Debug)]
pub struct Document<'a> {
    pub(crate) input: &'a [u8],
    /// One for each PHP variable. Entries joined by `R:` share a cell.
    pub(crate) cells: Vec<Cell<'a>>,
    /// One for each array and object. Cells joined by `r:` share a container.
    pub(crate) containers: Vec<Container<'a>>,
    /// A key or an enum case is spelled twice, which `serialize` never does.
    pub(crate) has_duplicates: bool,
    /// Some entry or enum names a value that stands elsewhere.
    pub(crate) has_sharing: bool,
    /// The slot of the first `C:` object, beyond which the numbering is unknown.
    pub(crate) first_custom_slot: u64,
    length: usize,
}

#[derive(Debug)]
pub(crate) struct Cell<'a> {
    pub content: Content<'a>,
    pub offset: usize,
    pub slot: u64,
}

#[derive(Debug)]
pub(crate) enum Content<'a> {
    Scalar(Scalar<'a>),
    Container(usize),
    /// A reference into or past a `C:` body.
    Unresolved,
}

#[derive(Debug)]
pub(crate) struct Container<'a> {
    /// The opening token. Its count is the claimed one, before duplicates were merged.
    pub token: Token<'a>,
    /// Keys and their cells.
    pub entries: Vec<(Key<'a>, usize)>,
}

impl Container<'_> {
    pub fn is_array(&self) -> bool {
        matches!(self.token, Token::Array(_))
    }
}

/// One value of a [`Document`].
#[derive(Debug, Clone, Copy)]
pub struct ValueRef<'d, 'a> {
    document: &'d Document<'a>,
    cell: usize,
}

/// What a [`ValueRef`] is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind<'d, 'a> {
    /// Null, a bool, a number or a string.
    Scalar(&'d Scalar<'a>),
    /// An array.
    Array,
    /// An object with properties, and its class.
    Object(&'a [u8]),
    /// An enum, a `C:` object, or something that only a `C:` body's class could find.
    Opaque,
}

impl<'a> Document<'a> {
    /// Parses the value that `input` starts with. Like PHP, it ignores any bytes after that.
    pub fn parse(input: &'a [u8]) -> Result<Self, ParseError> {
        let document = Document {
            input,
            cells: Vec::with_capacity(8),
            containers: Vec::new(),
            has_duplicates: false,
            has_sharing: false,
            first_custom_slot: u64::MAX,
            length: 0,
        };
        let (open, slots) = (Vec::new(), Vec::with_capacity(8));
        Parser {
            document,
            lexer: Lexer::new(input),
            open,
            slots,
            hidden_slots: 0,
            enums: HashMap::new(),
        }
        .run()
    }

    /// The outermost value.
    pub fn root(&self) -> ValueRef<'_, 'a> {
        ValueRef { document: self, cell: 0 }
    }

    /// The bytes that followed the value.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        &self.input[self.length..]
    }
}

impl<'d, 'a> ValueRef<'d, 'a> {
    /// What this value is.
    pub fn kind(self) -> Kind<'d, 'a> {
        match &self.document.cells[self.cell].content {
            Content::Scalar(scalar) => Kind::Scalar(scalar),
            Content::Container(container) => match self.document.containers[*container].token {
                Token::Array(_) => Kind::Array,
                Token::Object { class, .. } => Kind::Object(class),
                _ => Kind::Opaque,
            },
            Content::Unresolved => Kind::Opaque,
        }
    }

    /// This value, if it is a scalar.
    pub fn scalar(self) -> Option<&'d Scalar<'a>> {
        match self.kind() {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// An array's entries or an object's properties, in order. Following them may lead round a cycle.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (&'d Key<'a>, ValueRef<'d, 'a>)> {
        let entries: &[(Key<'a>, usize)] = match self.document.cells[self.cell].content {
            Content::Container(container) => &self.document.containers[container].entries,
            _ => &[],
        };
        entries.iter().map(move |(key, cell)| (key, ValueRef { cell: *cell, ..self }))
    }

    /// The entry or property that `$this[$name]` or `$this->$name` finds.
    pub fn field(self, name: &str) -> Option<ValueRef<'d, 'a>> {
        let spellings = [Key::from_bytes(name.as_bytes()), Key::String(name.as_bytes().into())];
        self.entries().find(|(key, _)| spellings.contains(key)).map(|(_, value)| value)
    }

    /// What `serialize` returns for this value, once the rest of the document is gone.
    pub fn serialize(self) -> Result<Vec<u8>, UncertainReference> {
        let mut out = Vec::new();
        self.write(1, &mut out).map(|()| out)
    }

    /// Appends this value as part of a larger text, in which it takes slot `first_slot` (from 1).
    /// On an error `out` is left as it was.
    pub fn write(self, first_slot: u64, out: &mut Vec<u8>) -> Result<(), UncertainReference> {
        let start = out.len();
        print::write(self.document, self.cell, first_slot, out)
            .or_else(|UncertainReference| {
                out.truncate(start);
                opaque::write_shifted(self.document, self.cell, first_slot, out)
            })
            .inspect_err(|UncertainReference| out.truncate(start))
    }
}

/// A slot names a place, not a value: after a duplicate key, both slots find the later value.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Entry { container: usize, index: usize },
}

struct OpenContainer<'a> {
    container: usize,
    remaining: u64,
    /// Keys so far are rising integers, so one that rises further is new.
    keys_rise: bool,
    /// Built only once a search through the entries would be slow.
    positions: Option<HashMap<Key<'a>, usize>>,
}

struct Parser<'a> {
    document: Document<'a>,
    lexer: Lexer<'a>,
    open: Vec<OpenContainer<'a>>,
    slots: Vec<Place>,
    /// The most slots that the `C:` bodies so far could hold.
    hidden_slots: u64,
    /// A case of an enum is one object, however often it is spelled out.
    enums: HashMap<&'a [u8], usize>,
}

impl<'a> Parser<'a> {
    fn run(mut self) -> Result<Document<'a>, ParseError> {
        self.value(Place::Root)?;
        while let Some(open) = self.open.last_mut() {
            if open.remaining == 0 {
                self.lexer.close()?;
                self.open.pop();
                continue;
            }
            open.remaining -= 1;
            let container = &mut self.document.containers[open.container];
            let known = container.entries.len();
            let index = open.enter(container, self.lexer.key()?);
            self.document.has_duplicates |= index < known;
            let place = Place::Entry { container: open.container, index };
            self.value(place)?;
        }
        self.document.length = self.lexer.offset();
        Ok(self.document)
    }

    #[inline(always)]
    fn value(&mut self, place: Place) -> Result<(), ParseError> {
        let offset = self.lexer.offset();
        let error = |problem: Problem| ParseError { offset, problem };
        let content = match self.lexer.token()? {
            Token::Scalar(scalar) => Content::Scalar(scalar),
            Token::Reference(slot) => {
                let cell = self.resolve(slot, place).map_err(error)?;
                let cell = cell.unwrap_or_else(|| self.push_cell(Content::Unresolved, offset));
                self.fill(place, cell);
                return Ok(());
            }
            Token::SameObject(slot) => self.same_object(slot, place).map_err(error)?,
            token => Content::Container(self.container(token).map_err(error)?),
        };
        let cell = self.push_cell(content, offset);
        self.slots.push(place);
        self.fill(place, cell);
        Ok(())
    }

    fn next_slot(&self) -> u64 {
        self.slots.len() as u64 + 1
    }

    fn push_cell(&mut self, content: Content<'a>, offset: usize) -> usize {
        self.document.cells.push(Cell { content, offset, slot: self.next_slot() });
        self.document.cells.len() - 1
    }

    fn fill(&mut self, place: Place, cell: usize) {
        if let Place::Entry { container, index } = place {
            self.document.containers[container].entries[index].1 = cell;
        }
    }

    /// The cell that `slot` names, or `None` where a `C:` body hides it.
    fn resolve(&mut self, slot: u64, from: Place) -> Result<Option<usize>, Problem> {
        self.document.has_sharing = true;
        if slot > self.document.first_custom_slot && slot < self.next_slot() + self.hidden_slots {
            return Ok(None);
        }
        let index = usize::try_from(slot.wrapping_sub(1)).ok();
        match index.and_then(|index| self.slots.get(index)).filter(|place| **place != from) {
            Some(Place::Root) => Ok(Some(0)),
            Some(Place::Entry { container, index }) => {
                Ok(Some(self.document.containers[*container].entries[*index].1))
            }
            None => Err(Problem::Reference),
        }
    }

    fn same_object(&mut self, slot: u64, from: Place) -> Result<Content<'a>, Problem> {
        match self.resolve(slot, from)?.map(|cell| &self.document.cells[cell].content) {
            None | Some(Content::Unresolved) => Ok(Content::Unresolved),
            Some(Content::Container(container))
                if !self.document.containers[*container].is_array() =>
            {
                Ok(Content::Container(*container))
            }
            Some(_) => Err(Problem::Reference),
        }
    }

    fn container(&mut self, mut token: Token<'a>) -> Result<usize, Problem> {
        let container = self.document.containers.len();
        match &mut token {
            Token::Enum(name) => {
                let first = *self.enums.entry(name).or_insert(container);
                if first != container {
                    self.document.has_sharing = true;
                    self.document.has_duplicates = true;
                    return Ok(first);
                }
            }
            Token::Custom { body, .. } => {
                self.document.first_custom_slot =
                    self.document.first_custom_slot.min(self.next_slot());
                self.hidden_slots += (body.len() / b"N;".len()) as u64;
            }
            Token::Object { class, .. } if class.eq_ignore_ascii_case(STD_CLASS) => {
                *class = STD_CLASS
            }
            _ => {}
        }
        let mut entries = Vec::new();
        if let Some(remaining) = token.entry_count() {
            // The count is only a claim.
            entries.reserve_exact(remaining.min(RESERVED_ENTRIES) as usize);
            if self.open.len() >= MAX_DEPTH && token != Token::Array(0) {
                return Err(Problem::Depth);
            }
            self.open.push(OpenContainer {
                container,
                remaining,
                keys_rise: true,
                positions: None,
            });
        }
        self.document.containers.push(Container { token, entries });
        Ok(container)
    }
}

impl<'a> OpenContainer<'a> {
    const LONGEST_SEARCH: usize = 12;

    /// The index of the entry for `spelled`, which is added unless the key came before.
    fn enter(&mut self, container: &mut Container<'a>, spelled: Key<'a>) -> usize {
        let identity = identity(&spelled);
        let is_array = container.is_array();
        let entries = &mut container.entries;
        if let Some(index) = self.earlier_position(entries, &identity) {
            // `__serialize` cannot return a key twice, so this is a plain property, and those are strings.
            if !is_array {
                entries[index].0 = Key::String(identity.into_bytes());
            }
            return index;
        }
        let key = match container.token {
            Token::Array(_) => identity,
            Token::Object { class: STD_CLASS, .. } => Key::String(spelled.into_bytes()),
            _ => spelled,
        };
        entries.push((key, 0));
        entries.len() - 1
    }

    fn earlier_position(&mut self, entries: &[(Key<'a>, usize)], key: &Key<'a>) -> Option<usize> {
        self.keys_rise &= match (entries.last(), key) {
            (None, Key::Int(_)) => true,
            (Some((Key::Int(last), _)), Key::Int(int)) => last < int,
            _ => false,
        };
        if self.keys_rise {
            return None;
        }
        if entries.len() <= Self::LONGEST_SEARCH {
            // Only an integer can be spelled in two ways.
            return entries.iter().position(|(earlier, _)| {
                earlier == key || (matches!(key, Key::Int(_)) && identity(earlier) == *key)
            });
        }
        let positions = self.positions.get_or_insert_default();
        let unindexed = entries.iter().enumerate().skip(positions.len());
        positions.extend(unindexed.map(|(index, (earlier, _))| (identity(earlier), index)));
        match positions.entry(key.clone()) {
            Entry::Occupied(earlier) => Some(*earlier.get()),
            Entry::Vacant(new) => {
                new.insert(entries.len());
                None
            }
        }
    }
}

/// One spelling for keys that name the same entry.
fn identity<'a>(key: &Key<'a>) -> Key<'a> {
    match key {
        Key::Int(int) => Key::Int(*int),
        Key::String(bytes) => Key::from_bytes(bytes.clone()),
    }
}
