//! Canonical text from a graph, with references numbered as `serialize` numbers them.

use crate::document::{Content, Document};
use crate::{Scalar, Token, UncertainReference, opaque};

pub(crate) fn write(
    document: &Document<'_>,
    root: usize,
    first_slot: u64,
    out: &mut Vec<u8>,
) -> Result<(), UncertainReference> {
    if let Content::Scalar(scalar) = &document.cells[root].content {
        scalar.write(out);
        return Ok(());
    }
    let mut printer = Printer {
        document,
        out,
        cells: vec![Usage::default(); if document.has_sharing { document.cells.len() } else { 0 }],
        containers: vec![Usage::default(); document.containers.len()],
        open: Vec::new(),
        next_slot: first_slot,
        first_custom_slot: u64::MAX,
    };
    if document.has_sharing {
        printer.count_holders(root);
    }
    printer.run(root)
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// PHP's reference count: the entries that hold a cell, or the cells that hold a container.
    holders: usize,
    /// Where it was first written.
    slot: Option<u64>,
    /// An array that is being written, and that would be cut if it came round again.
    guarded: bool,
}

struct OpenContainer {
    container: usize,
    written: usize,
    guards: bool,
    /// PHP takes what is inside to be reachable more than once.
    shared: bool,
}

struct Printer<'p, 'a> {
    document: &'p Document<'a>,
    out: &'p mut Vec<u8>,
    /// Empty where nothing is shared.
    cells: Vec<Usage>,
    containers: Vec<Usage>,
    open: Vec<OpenContainer>,
    next_slot: u64,
    first_custom_slot: u64,
}

impl Printer<'_, '_> {
    /// Counts only what the root reaches: a reference whose other holders are gone is a plain value.
    fn count_holders(&mut self, root: usize) {
        let mut pending = vec![root];
        while let Some(cell) = pending.pop() {
            let Content::Container(container) = self.document.cells[cell].content else { continue };
            self.containers[container].holders += 1;
            if self.containers[container].holders == 1 {
                for (_, child) in &self.document.containers[container].entries {
                    self.cells[*child].holders += 1;
                    if self.cells[*child].holders == 1 {
                        pending.push(*child);
                    }
                }
            }
        }
    }

    fn run(&mut self, root: usize) -> Result<(), UncertainReference> {
        self.value(root, false)?;
        while let Some(open) = self.open.last_mut() {
            if let Some((key, cell)) =
                self.document.containers[open.container].entries.get(open.written)
            {
                open.written += 1;
                key.write(self.out);
                self.value(*cell, self.cells.get(*cell).is_some_and(|cell| cell.holders > 1))?;
            } else {
                if open.guards {
                    self.containers[open.container].guarded = false;
                }
                self.out.push(b'}');
                self.open.pop();
            }
        }
        Ok(())
    }

    fn value(&mut self, cell: usize, is_reference: bool) -> Result<(), UncertainReference> {
        let content = &self.document.cells[cell].content;
        let inside_shared = self.open.last().is_some_and(|parent| parent.shared);
        let tracked = match *content {
            Content::Container(object) if !self.document.containers[object].is_array() => {
                // PHP does not remember an object with one holder. An enum's class is a second, and
                // so is the table of what has been written.
                let is_enum = matches!(self.document.containers[object].token, Token::Enum(_));
                let usage = &mut self.containers[object];
                let is_shared = usage.holders > 1 || is_enum || usage.slot.is_some();
                (is_shared || is_reference || inside_shared).then_some(usage)
            }
            _ => is_reference.then(|| &mut self.cells[cell]),
        };
        if let Some(usage) = tracked {
            if let Some(slot) = usage.slot {
                return self.reference(slot, is_reference);
            }
            usage.slot = Some(self.next_slot);
        }
        match content {
            Content::Scalar(scalar) => scalar.write(self.out),
            Content::Container(container) => {
                self.container(*container, is_reference, inside_shared)?
            }
            Content::Unresolved => return Err(UncertainReference),
        }
        self.next_slot += 1;
        Ok(())
    }

    fn reference(&mut self, slot: u64, is_reference: bool) -> Result<(), UncertainReference> {
        if slot > self.first_custom_slot {
            return Err(UncertainReference);
        }
        if is_reference {
            Token::Reference(slot).write(self.out);
        } else {
            Token::SameObject(slot).write(self.out);
            self.next_slot += 1;
        }
        Ok(())
    }

    fn container(
        &mut self,
        container: usize,
        is_reference: bool,
        inside_shared: bool,
    ) -> Result<(), UncertainReference> {
        let source = &self.document.containers[container];
        let count = source.entries.len() as u64;
        let parent = self.open.last().map(|parent| parent.container);
        match source.token {
            Token::Array(_) => {
                let usage = &mut self.containers[container];
                let guards = parent.is_some() && !is_reference;
                // A cycle that no longer runs through a reference has no spelling, so PHP cuts it.
                if guards && (usage.guarded || parent == Some(container)) {
                    Scalar::Null.write(self.out);
                    return Ok(());
                }
                usage.guarded |= guards;
                let shared = parent.is_some() && (inside_shared || usage.holders > 1);
                self.open.push(OpenContainer { container, written: 0, guards, shared });
                Token::Array(count).write(self.out);
            }
            Token::Object { class, .. } => {
                self.open.push(OpenContainer {
                    container,
                    written: 0,
                    guards: false,
                    shared: true,
                });
                Token::Object { class, count }.write(self.out);
            }
            Token::Custom { body, .. } if opaque::may_hold_reference(body) => {
                return Err(UncertainReference);
            }
            Token::Custom { .. } => {
                self.first_custom_slot = self.first_custom_slot.min(self.next_slot);
                source.token.write(self.out);
            }
            _ => source.token.write(self.out),
        }
        Ok(())
    }
}
