//! Serialized text as a graph. It lives in one flat table of places in the text, and is walked with
//! explicit stacks, so no depth of nesting can overflow the call stack, and a reference is an index,
//! never a copy.

use std::sync::OnceLock;

use crate::graph::Graph;
use crate::{Key, ParseError, Scalar, Token, UncertainReference, opaque, parse, print};

/// A parsed value, as `unserialize` would have built it.
#[derive(Debug)]
pub struct Document<'a> {
    graph: Graph<'a>,
    root: Option<Scalar<'a>>,
    /// For each node. Most containers are only ever printed, so their entries are read on demand.
    entries: OnceLock<Box<[Entries<'a>]>>,
}

type Entries<'a> = OnceLock<Box<[Entry<'a>]>>;

#[derive(Debug)]
struct Entry<'a> {
    key: Key<'a>,
    cell: u32,
    scalar: Option<Scalar<'a>>,
}

/// One value of a [`Document`].
#[derive(Debug, Clone, Copy)]
pub struct ValueRef<'d, 'a> {
    document: &'d Document<'a>,
    cell: u32,
    scalar: Option<&'d Scalar<'a>>,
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
        let graph = parse::parse(input)?;
        Ok(Document { root: graph.scalar(0), graph, entries: OnceLock::new() })
    }

    /// The outermost value.
    pub fn root(&self) -> ValueRef<'_, 'a> {
        ValueRef { document: self, cell: 0, scalar: self.root.as_ref() }
    }

    /// The bytes that followed the value.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        &self.graph.input[self.graph.length..]
    }

    fn entries(&self, container: u32) -> &[Entry<'a>] {
        let graph = &self.graph;
        let entry = |entry: u32| {
            let cell = graph[entry].cell;
            Entry { key: graph.key(container, entry), cell, scalar: graph.scalar(cell) }
        };
        let all =
            self.entries.get_or_init(|| graph.nodes.iter().map(|_| OnceLock::new()).collect());
        all[container as usize].get_or_init(|| graph.entries(container).map(entry).collect())
    }
}

impl<'d, 'a> ValueRef<'d, 'a> {
    /// What this value is.
    pub fn kind(self) -> Kind<'d, 'a> {
        let graph = &self.document.graph;
        match (self.scalar, graph.container(self.cell).map(|container| graph.token(container))) {
            (Some(scalar), _) => Kind::Scalar(scalar),
            (_, Some(Token::Array(_))) => Kind::Array,
            (_, Some(Token::Object { class, .. })) => Kind::Object(class),
            _ => Kind::Opaque,
        }
    }

    /// This value, if it is a scalar.
    pub fn scalar(self) -> Option<&'d Scalar<'a>> {
        self.scalar
    }

    /// An array's entries or an object's properties, in order. Following them may lead round a cycle.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (&'d Key<'a>, ValueRef<'d, 'a>)> {
        let document = self.document;
        let entries =
            document.graph.container(self.cell).map_or(&[][..], |it| document.entries(it));
        entries.iter().map(move |Entry { key, cell, scalar }| {
            (key, ValueRef { document, cell: *cell, scalar: scalar.as_ref() })
        })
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
        print::write(&self.document.graph, self.cell, first_slot, out)
            .or_else(|UncertainReference| {
                out.truncate(start);
                opaque::write_shifted(&self.document.graph, self.cell, first_slot, out)
            })
            .inspect_err(|UncertainReference| out.truncate(start))
    }
}
