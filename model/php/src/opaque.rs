//! References in and around `C:` bodies.
//!
//! When `Serializable::serialize` calls `serialize`, the values in its body take slots of the outer
//! text, and only the class knows how many. Such references cannot be resolved, but they can be
//! moved: if the value is written in the order in which it was read, every slot shifts alike.

use std::borrow::Cow;

use crate::graph::Graph;
use crate::parse::parse;
use crate::{Lexer, Token, UncertainReference};

/// Each level reads its body again, so deeper ones are refused.
const MAX_NESTED_BODIES: usize = 16;

/// Whether `bytes` hold anything that looks like `r:5;` or `R:5;`.
pub(crate) fn may_hold_reference(bytes: &[u8]) -> bool {
    memchr::memchr2_iter(b'r', b'R', bytes).any(|at| {
        let ends_a_word = bytes[..at].last().is_some_and(u8::is_ascii_alphabetic);
        !ends_a_word && Lexer::new(&bytes[at..]).token().is_ok()
    })
}

pub(crate) fn write_shifted(
    graph: &Graph<'_>,
    cell: u32,
    first_slot: u64,
    out: &mut Vec<u8>,
) -> Result<(), UncertainReference> {
    let (from, start) = (graph[cell].slot.into(), graph[cell].token_start as usize);
    if graph.has_duplicates || from > graph.first_custom_slot {
        return Err(UncertainReference);
    }
    Shift { from, to: first_slot, bodies: 0 }
        .copy_value(&graph.input[start..], out)
        .map(drop)
        .ok_or(UncertainReference)
}

#[derive(Clone, Copy)]
struct Shift {
    from: u64,
    to: u64,
    /// How many `C:` bodies enclose the text.
    bodies: usize,
}

impl Shift {
    /// Copies the value that `input` starts with, and returns its length there.
    fn copy_value(self, input: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        let mut lexer = Lexer::new(input);
        // Keys and values still to come in each open container.
        let mut remaining: Vec<u64> = Vec::new();
        loop {
            let start = lexer.offset();
            let token = lexer.token().ok()?;
            let text = &input[start..lexer.offset()];
            match token {
                Token::Reference(slot) => Token::Reference(self.slot(slot)?).write(out),
                Token::SameObject(slot) => Token::SameObject(self.slot(slot)?).write(out),
                Token::Custom { class, body } => {
                    Token::Custom { class, body: &self.body(body)? }.write(out)
                }
                // A string in a body may be the result of another `serialize`, in the same numbering.
                _ if self.bodies > 0 && may_hold_reference(text) => return None,
                _ if self.bodies > 0 => out.extend_from_slice(text),
                _ => token.write(out),
            }
            if let Some(count) = token.entry_count() {
                remaining.push(count.checked_mul(2)?);
            }
            while remaining.pop_if(|left| *left == 0).is_some() {
                lexer.close().ok()?;
                out.push(b'}');
            }
            match remaining.last_mut() {
                Some(left) => *left -= 1,
                None => return Some(lexer.offset()),
            }
        }
    }

    fn slot(self, slot: u64) -> Option<u64> {
        slot.checked_sub(self.from)?.checked_add(self.to)
    }

    fn body(self, body: &[u8]) -> Option<Cow<'_, [u8]>> {
        if self.from == self.to || !may_hold_reference(body) {
            return Some(Cow::Borrowed(body));
        }
        // A body that makes sense alone may have been serialized earlier, and numbered from 1.
        let stands_alone = parse(body).is_ok_and(|alone| alone.first_custom_slot == u64::MAX);
        if stands_alone || self.bodies == MAX_NESTED_BODIES {
            return None;
        }
        let mut shifted = Vec::new();
        let length = Shift { bodies: self.bodies + 1, ..self }.copy_value(body, &mut shifted)?;
        (length == body.len()).then_some(Cow::Owned(shifted))
    }
}
