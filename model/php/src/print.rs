//! Canonical text from a graph, with references numbered as `serialize` numbers them.

use std::ops::Range;

use crate::graph::{Graph, Node, Shape};
use crate::{Scalar, Token, UncertainReference, opaque};

pub(crate) fn write(
    graph: &Graph<'_>,
    root: u32,
    first_slot: u64,
    out: &mut Vec<u8>,
) -> Result<(), UncertainReference> {
    let usage = || vec![Usage::default(); if graph.has_sharing { graph.nodes.len() } else { 0 }];
    let mut printer = Printer {
        graph,
        out,
        unwritten: 0..0,
        cells: usage(),
        containers: usage(),
        open: Vec::new(),
        next_slot: first_slot,
        first_custom_slot: u64::MAX,
    };
    if graph.has_sharing {
        printer.count_holders(root);
    }
    if root == 0 {
        printer.out.reserve(graph.length);
    }
    printer.run(root)
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// PHP's reference count: the entries that hold a cell, or the cells that hold a container.
    holders: u32,
    /// An array that is being written, and that would be cut if it came round again.
    guarded: bool,
    /// Where it was first written, or 0.
    slot: u64,
}

struct OpenContainer {
    container: u32,
    /// The entry to write next, or 0.
    entry: u32,
    guards: bool,
    /// PHP takes what is inside to be reachable more than once.
    shared: bool,
}

struct Printer<'p, 'a> {
    graph: &'p Graph<'a>,
    out: &'p mut Vec<u8>,
    /// Input that comes next in the output. Plain tokens that stand together are copied at once.
    unwritten: Range<usize>,
    /// Both are empty where nothing is shared.
    cells: Vec<Usage>,
    containers: Vec<Usage>,
    open: Vec<OpenContainer>,
    next_slot: u64,
    first_custom_slot: u64,
}

impl Printer<'_, '_> {
    /// Counts only what the root reaches: a reference whose other holders are gone is a plain value.
    fn count_holders(&mut self, root: u32) {
        let mut pending = vec![root];
        while let Some(cell) = pending.pop() {
            let Some(container) = self.graph.container(cell) else { continue };
            self.containers[container as usize].holders += 1;
            if self.containers[container as usize].holders == 1 {
                for child in self.graph.entries(container).map(|entry| self.graph[entry].cell) {
                    self.cells[child as usize].holders += 1;
                    if self.cells[child as usize].holders == 1
                        && self.graph[child].shape != Shape::Scalar
                    {
                        pending.push(child);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn copy(&mut self, start: u32, end: u32) {
        if self.unwritten.end != start as usize {
            self.out();
            self.unwritten.start = start as usize;
        }
        self.unwritten.end = end as usize;
    }

    /// The output, with all that comes before in it.
    #[inline]
    fn out(&mut self) -> &mut Vec<u8> {
        self.out.extend_from_slice(&self.graph.input[self.unwritten.clone()]);
        self.unwritten.start = self.unwritten.end;
        self.out
    }

    #[inline(always)]
    fn token(&mut self, node: u32) {
        match self.graph[node] {
            Node { is_token_plain: true, token_start, token_end, .. } => {
                self.copy(token_start, token_end)
            }
            _ => self.graph.token(node).write(self.out()),
        }
    }

    fn run(&mut self, root: u32) -> Result<(), UncertainReference> {
        self.value(root, false)?;
        while let Some(open) = self.open.last_mut() {
            let OpenContainer { container, entry, guards, .. } = *open;
            if entry != 0 {
                let Node { key_start, token_start, next, cell, is_key_plain, .. } =
                    self.graph[entry];
                open.entry = next;
                match is_key_plain {
                    true => self.copy(key_start, token_start),
                    false => self.graph.key(container, entry).write(self.out()),
                }
                self.value(
                    cell,
                    self.cells.get(cell as usize).is_some_and(|cell| cell.holders > 1),
                )?;
                continue;
            }
            if let Some(usage) = self.containers.get_mut(container as usize).filter(|_| guards) {
                usage.guarded = false;
            }
            match self.graph.input.get(self.unwritten.end) {
                Some(b'}') => self.unwritten.end += 1,
                _ => self.out().push(b'}'),
            }
            self.open.pop();
        }
        self.out();
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, cell: u32, is_reference: bool) -> Result<(), UncertainReference> {
        if self.graph[cell].shape == Shape::Scalar && !is_reference {
            self.token(cell);
            self.next_slot += 1;
            return Ok(());
        }
        self.any_value(cell, is_reference)
    }

    fn any_value(&mut self, cell: u32, is_reference: bool) -> Result<(), UncertainReference> {
        let container = self.graph.container(cell);
        let inside_shared = self.open.last().is_some_and(|parent| parent.shared);
        let tracked = match container.filter(|it| self.graph[*it].shape != Shape::Array) {
            Some(object) => self.containers.get_mut(object as usize).filter(|usage| {
                // PHP does not remember an object with one holder. An enum's class is a second, and
                // so is the table of what has been written.
                let is_enum = self.graph[object].shape == Shape::Enum;
                usage.holders > 1 || is_enum || usage.slot != 0 || is_reference || inside_shared
            }),
            None => is_reference.then(|| &mut self.cells[cell as usize]),
        };
        match tracked {
            Some(&mut Usage { slot: slot @ 1.., .. }) => return self.reference(slot, is_reference),
            Some(usage) => usage.slot = self.next_slot,
            None => {}
        }
        match container {
            Some(container) => self.container(container, is_reference, inside_shared)?,
            None if self.graph[cell].shape == Shape::Scalar => self.token(cell),
            None => return Err(UncertainReference),
        }
        self.next_slot += 1;
        Ok(())
    }

    fn reference(&mut self, slot: u64, is_reference: bool) -> Result<(), UncertainReference> {
        if slot > self.first_custom_slot {
            return Err(UncertainReference);
        }
        if is_reference {
            Token::Reference(slot).write(self.out());
        } else {
            Token::SameObject(slot).write(self.out());
            self.next_slot += 1;
        }
        Ok(())
    }

    fn container(
        &mut self,
        container: u32,
        is_reference: bool,
        inside_shared: bool,
    ) -> Result<(), UncertainReference> {
        let (entry, parent) =
            (self.graph.first_entry(container), self.open.last().map(|it| it.container));
        match self.graph[container].shape {
            Shape::Array => {
                let mut unshared = Usage::default();
                let usage = self.containers.get_mut(container as usize).unwrap_or(&mut unshared);
                let guards = parent.is_some() && !is_reference;
                // A cycle that no longer runs through a reference has no spelling, so PHP cuts it.
                if guards && (usage.guarded || parent == Some(container)) {
                    Scalar::Null.write(self.out());
                    return Ok(());
                }
                usage.guarded |= guards;
                let shared = parent.is_some() && (inside_shared || usage.holders > 1);
                self.open.push(OpenContainer { container, entry, guards, shared });
            }
            Shape::Object | Shape::StdClass => {
                self.open.push(OpenContainer { container, entry, guards: false, shared: true });
            }
            Shape::Custom => {
                if matches!(self.graph.token(container), Token::Custom { body, .. } if opaque::may_hold_reference(body))
                {
                    return Err(UncertainReference);
                }
                self.first_custom_slot = self.first_custom_slot.min(self.next_slot);
            }
            _ => {}
        }
        self.token(container);
        Ok(())
    }
}
