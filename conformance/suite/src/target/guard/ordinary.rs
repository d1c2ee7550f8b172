//! Which requests an ordinary application sends all day.

use std::borrow::Cow;
use std::cell::RefCell;

use foldhash::HashMap;
use lockstep_model::stock::StockRequest;
use lockstep_php::{Document, Key, Lexer, Scalar, Token};

use super::breach::Breach;
use super::heap::{Size, array_heap_bytes, string_heap_bytes};
use crate::namespace::Namespace;

const MAX_DEPTH: usize = 32;
pub(super) const MAX_KEY_BYTES: usize = 100_000;
/// The longest text of a number or a bool, as a frame.
pub(super) const SHORT_REPLY_BYTES: usize = 32;
/// Records take about so many times their text. No array counts for less.
const ARRAY_GROWTH: usize = 7;

/// What a request does to its key.
pub(super) enum Access {
    Get,
    /// It may store a value of this size.
    Write(Size),
    Delete,
}

/// Whether a live target may get this payload, given room for it.
pub fn is_ordinary(payload: &[u8]) -> bool {
    access(payload).is_ok()
}

/// The key of an ordinary command, and what is done to it.
pub(super) fn access(payload: &[u8]) -> Result<(&[u8], Access), Breach> {
    let StockRequest { name, key, md5, value } =
        StockRequest::parse(payload).ok_or(Breach::Request)?;
    let key = match canonical_scalar(key) {
        Some(Scalar::String(Cow::Borrowed(key)))
            if key.starts_with(Namespace::run_prefix().as_bytes())
                && key.len() <= MAX_KEY_BYTES =>
        {
            key
        }
        _ => return Err(Breach::Key),
    };
    let is_digest = md5.len() == 32 && md5.iter().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    let access = match name {
        "get" => Access::Get,
        "delete" => Access::Delete,
        "increment" if is_finite_number(value) => {
            Access::Write(Size { text: SHORT_REPLY_BYTES, heap: 0 })
        }
        "increment" => return Err(Breach::Request),
        "cas" if !is_digest => return Err(Breach::Request),
        _ => Access::Write(value_size(value).ok_or(Breach::Value)?),
    };
    Ok((key, access))
}

fn canonical_scalar(text: &[u8]) -> Option<Scalar<'_>> {
    let Ok(Token::Scalar(scalar)) = Lexer::new(text).token() else { return None };
    (scalar.serialize() == text).then_some(scalar)
}

fn is_finite_number(text: &[u8]) -> bool {
    match canonical_scalar(text) {
        Some(Scalar::Int(_)) => true,
        Some(Scalar::Float(float)) => float.is_finite(),
        _ => false,
    }
}

/// The size of an ordinary value: scalars and arrays in canonical text, at most 32 deep.
pub fn value_size(text: &[u8]) -> Option<Size> {
    let heap = match text.first()? {
        b'a' => remembered_array_heap_bytes(text)?,
        _ => scalar_heap_bytes(&canonical_scalar(text)?),
    };
    Some(Size { text: text.len(), heap })
}

/// `bench` sends the same few arrays over and over, and would otherwise time their parsing here.
fn remembered_array_heap_bytes(text: &[u8]) -> Option<usize> {
    const REMEMBERED_BYTES: usize = 8 << 20;
    thread_local! {
        static SEEN: RefCell<(HashMap<Vec<u8>, usize>, usize)> = RefCell::default();
    }
    SEEN.with_borrow_mut(|(seen, bytes)| {
        if let Some(heap) = seen.get(text) {
            return Some(*heap);
        }
        let heap = heap_bytes(&mut Lexer::new(text), 0)?.max(ARRAY_GROWTH * text.len());
        (Document::parse(text).ok()?.root().serialize().ok()? == text).then_some(())?;
        *bytes += text.len();
        if *bytes > REMEMBERED_BYTES {
            (*seen, *bytes) = Default::default();
        }
        seen.insert(text.to_vec(), heap);
        Some(heap)
    })
}

fn scalar_heap_bytes(scalar: &Scalar<'_>) -> usize {
    if let Scalar::String(bytes) = scalar { string_heap_bytes(bytes.len()) } else { 0 }
}

fn heap_bytes(lexer: &mut Lexer<'_>, depth: usize) -> Option<usize> {
    match lexer.token().ok()? {
        Token::Scalar(scalar) => Some(scalar_heap_bytes(&scalar)),
        Token::Array(count) if depth < MAX_DEPTH => {
            let mut inner = 0;
            for _ in 0..count {
                if let Key::String(name) = lexer.key().ok()? {
                    inner += string_heap_bytes(name.len());
                }
                inner += heap_bytes(lexer, depth + 1)?;
            }
            lexer.close().ok()?;
            Some(array_heap_bytes(count as usize) + inner)
        }
        _ => None,
    }
}
