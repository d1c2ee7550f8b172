//! Where each key and value stands in a text, and how they are joined.

use std::ops::Index;

use crate::{Key, Lexer, Scalar, Token};

pub(crate) const STD_CLASS: &[u8] = b"stdClass";
const LEXED: &str = "the parser has read it";

#[derive(Debug)]
pub(crate) struct Graph<'a> {
    pub input: &'a [u8],
    /// In the order of the text. The first is the outermost value.
    pub nodes: Vec<Node>,
    /// A key or an enum case is spelled twice, which `serialize` never does.
    pub has_duplicates: bool,
    /// Some entry or enum names a value that stands elsewhere.
    pub has_sharing: bool,
    /// The slot of the first `C:` object, beyond which the numbering is unknown.
    pub first_custom_slot: u64,
    pub length: usize,
}

/// A key and the token after it. It can play three parts: an *entry* of a container, a *cell*, which
/// is a PHP variable, and a *container*. Entries joined by `R:` share a cell, and cells joined by
/// `r:` share a container.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Node {
    pub key_start: u32,
    pub token_start: u32,
    pub token_end: u32,
    pub slot: u32,
    /// The next entry of its container, or 0.
    pub next: u32,
    /// What its entry holds. After a duplicate key that is the later value.
    pub cell: u32,
    /// How many entries a container has, or the container that a [`Shape::Alias`] names.
    pub extent: u32,
    pub shape: Shape,
    /// `serialize` would write it as it stands.
    pub is_key_plain: bool,
    pub is_token_plain: bool,
    pub is_key_repeated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Scalar,
    Array,
    Object,
    StdClass,
    Enum,
    Custom,
    /// An object that stands earlier.
    Alias,
    /// `R:`, or a reference into or past a `C:` body.
    Unresolved,
}

impl Index<u32> for Graph<'_> {
    type Output = Node;

    #[inline(always)]
    fn index(&self, node: u32) -> &Node {
        &self.nodes[node as usize]
    }
}

impl<'a> Graph<'a> {
    /// The array, object or enum that `cell` holds.
    #[inline]
    pub fn container(&self, cell: u32) -> Option<u32> {
        match self[cell].shape {
            Shape::Scalar | Shape::Unresolved => None,
            Shape::Alias => Some(self[cell].extent),
            _ => Some(cell),
        }
    }

    /// Its first entry, or 0.
    #[inline]
    pub fn first_entry(&self, container: u32) -> u32 {
        if self[container].extent > 0 { container + 1 } else { 0 }
    }

    #[inline]
    pub fn entries(&self, container: u32) -> impl Iterator<Item = u32> {
        let unless_last = |entry: u32| (entry != 0).then_some(entry);
        std::iter::successors(unless_last(self.first_entry(container)), move |entry| {
            unless_last(self[*entry].next)
        })
    }

    /// The token of a scalar or a container, as `serialize` would have it.
    #[inline]
    pub fn token(&self, node: u32) -> Token<'a> {
        let Node { token_start, extent, shape, .. } = self[node];
        match Lexer::new(&self.input[token_start as usize..]).token().expect(LEXED) {
            Token::Array(_) => Token::Array(extent.into()),
            Token::Object { class, .. } => {
                let class = if shape == Shape::StdClass { STD_CLASS } else { class };
                Token::Object { class, count: extent.into() }
            }
            token => token,
        }
    }

    pub fn scalar(&self, cell: u32) -> Option<Scalar<'a>> {
        match (self[cell].shape == Shape::Scalar).then(|| self.token(cell))? {
            Token::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn spelled_key(&self, entry: u32) -> Key<'a> {
        Lexer::new(&self.input[self[entry].key_start as usize..]).key().expect(LEXED)
    }

    /// The key as PHP keeps it in this kind of container.
    pub fn key(&self, container: u32, entry: u32) -> Key<'a> {
        match (self[container].shape, self.spelled_key(entry)) {
            (Shape::Array, Key::String(bytes)) => Key::from_bytes(bytes),
            (Shape::Array, key) => key,
            // `__serialize` cannot return a key twice, so that is a plain property, and those are strings.
            (Shape::Object, key) if !self[entry].is_key_repeated => key,
            (_, key) => Key::String(key.into_bytes()),
        }
    }
}
