//! An owned tree, for programs that build and inspect values. Only [`Entries`] can nest, and it
//! clones, compares, prints and drops with an explicit stack, so no depth overflows the call stack.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::{fmt, mem, slice};

use lockstep_php::{Key, Lexer, MAX_DEPTH, Scalar, Token};

use super::cursor::SHORTEST_ENTRY;
use super::names::Names;
use super::{FromPhp, Raw, ToPhp, ValueError, raw};
use crate::ToKey;

/// Any PHP value.
///
/// References are kept, never expanded. Each names a *slot*: the values of a tree count from 1 in
/// the order in which they are written, all but [`Value::Reference`]. Adding or removing an entry
/// therefore moves the slots after it.
///
/// ```
/// use lockstep_client::{Raw, Value};
///
/// let text = "a:2:{i:0;O:4:\"User\":1:{s:6:\"\0*\0age\";i:41;}i:1;r:2;}";
/// let pair: Value = Raw::new(text)?.decode()?;
/// assert_eq!(pair.get(1), Some(&Value::SameObject(2)));
/// assert_eq!(pair.slot(2).and_then(|user| user.get("age")), Some(&Value::Int(41)));
/// assert_eq!(Raw::encode(&Value::list([1, 2]))?.as_bytes(), b"a:2:{i:0;i:1;i:1;i:2;}");
/// # Ok::<(), lockstep_client::ValueError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Default)]
#[allow(missing_docs, reason = "PHP's own names")]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Vec<u8>),
    Array(Entries),
    /// Names are as PHP writes them: `\0*\0name` if protected, `\0Class\0name` if private.
    Object {
        class: Vec<u8>,
        properties: Entries,
    },
    /// `Class:Case`.
    Enum(Vec<u8>),
    /// An object that wrote its own body through `Serializable`.
    Custom {
        class: Vec<u8>,
        body: Vec<u8>,
    },
    /// The same object as in an earlier slot.
    SameObject(u64),
    /// A PHP reference (`&`) to an earlier slot.
    Reference(u64),
}

type Entry = (Key<'static>, Value);

/// The entries of an array or the properties of an object, in order. Use it as a `Vec`.
#[derive(Default)]
pub struct Entries(Vec<Entry>);

/// A property's name without the `\0*\0` or `\0Class\0` that marks it protected or private.
pub(super) fn plain_property_name(name: &[u8]) -> &[u8] {
    match name {
        [0, rest @ ..] => rest.splitn(2, |&byte| byte == 0).nth(1).unwrap_or(name),
        _ => name,
    }
}

impl ToPhp for Value {
    fn write_php(&self, first_slot: u64, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let start = out.len();
        self.write(out);
        if let Some(Cow::Borrowed(_)) = raw::scanned(&out[start..], first_slot) {
            return Ok(());
        }
        // A tree can hold what PHP would not: a key twice, a reference to nothing.
        let text = Raw::unchecked(out.split_off(start).into());
        Ok(text.document()?.root().write(first_slot, out)?)
    }
}

impl FromPhp for Value {
    /// Keys and references stay as they are spelled, so the tree is written back the same.
    fn from_php(raw: &Raw) -> Result<Self, ValueError> {
        Builder::read(raw).map_err(|cause| raw.check().err().unwrap_or(cause))
    }
}

impl Value {
    /// An array with the keys 0, 1, 2 and so on.
    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::Array((0..).map(Key::Int).zip(items.into_iter().map(Into::into)).collect())
    }

    /// An array with these keys. As in PHP, `"5"` is the integer 5.
    pub fn map(items: impl IntoIterator<Item = (impl Into<Vec<u8>>, impl Into<Value>)>) -> Self {
        let entries =
            items.into_iter().map(|(key, item)| (Key::from_bytes(key.into()), item.into()));
        Self::Array(entries.collect())
    }

    /// An array's entry, or an object's property of any visibility.
    pub fn get(&self, key: impl ToKey) -> Option<&Value> {
        let name = &*key.to_key().into_bytes();
        let is_object = matches!(self, Self::Object { .. });
        // The last, since a subclass's property follows the private one that it hides.
        let found = self.entries()?.iter().rfind(|(key, _)| match key {
            Key::String(key) => **key == *name || is_object && plain_property_name(key) == name,
            Key::Int(_) => *key == Key::from_bytes(name),
        });
        found.map(|(_, value)| value)
    }

    /// The value that a reference names, when `self` is the outermost value. `None` also after a
    /// [`Value::Custom`], whose body takes a number of slots that only its class knows.
    pub fn slot(&self, slot: u64) -> Option<&Value> {
        let inner = Walk::new(self.entries().unwrap_or_default()).flatten().map(|(_, value)| value);
        let numbered = [self].into_iter().chain(inner).filter(|v| !matches!(v, Self::Reference(_)));
        let (value, number) = (numbered.zip(1..))
            .find(|&(value, number)| number == slot || matches!(value, Self::Custom { .. }))?;
        (number == slot).then_some(value)
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.token().write(out);
        let Some(entries) = self.entries() else { return };
        for step in Walk::new(entries) {
            match step {
                Some((key, value)) => {
                    key.write(out);
                    value.token().write(out);
                }
                None => out.push(b'}'),
            }
        }
    }

    fn entries(&self) -> Option<&[Entry]> {
        match self {
            Self::Array(entries) | Self::Object { properties: entries, .. } => Some(entries),
            _ => None,
        }
    }

    fn entries_mut(&mut self) -> Option<&mut Vec<Entry>> {
        match self {
            Self::Array(entries) | Self::Object { properties: entries, .. } => Some(entries),
            _ => None,
        }
    }

    fn token(&self) -> Token<'_> {
        match self {
            Self::Null => Token::Scalar(Scalar::Null),
            Self::Bool(flag) => Token::Scalar(Scalar::Bool(*flag)),
            Self::Int(int) => Token::Scalar(Scalar::Int(*int)),
            Self::Float(float) => Token::Scalar(Scalar::Float(*float)),
            Self::String(bytes) => Token::Scalar(Scalar::string(bytes)),
            Self::Array(entries) => Token::Array(entries.len() as u64),
            Self::Object { class, properties } => {
                Token::Object { class, count: properties.len() as u64 }
            }
            Self::Enum(name) => Token::Enum(name),
            Self::Custom { class, body } => Token::Custom { class, body },
            Self::SameObject(slot) => Token::SameObject(*slot),
            Self::Reference(slot) => Token::Reference(*slot),
        }
    }

    /// Containers come out empty.
    #[inline(always)]
    fn from_token(token: Token<'_>) -> Self {
        match token {
            Token::Scalar(Scalar::Null) => Self::Null,
            Token::Scalar(Scalar::Bool(flag)) => Self::Bool(flag),
            Token::Scalar(Scalar::Int(int)) => Self::Int(int),
            Token::Scalar(Scalar::Float(float)) => Self::Float(float),
            Token::Scalar(Scalar::String(bytes)) => Self::String(bytes.into_owned()),
            Token::Array(_) => Self::Array(Entries::default()),
            Token::Object { class, .. } => {
                Self::Object { class: class.into(), properties: Entries::default() }
            }
            Token::Enum(name) => Self::Enum(name.into()),
            Token::Custom { class, body } => {
                Self::Custom { class: class.into(), body: body.into() }
            }
            Token::SameObject(slot) => Self::SameObject(slot),
            Token::Reference(slot) => Self::Reference(slot),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, i64 => Int, f64 => Float);
value_from!(&str => String, String => String, &[u8] => String, Vec<u8> => String);

/// Every entry at any depth, in written order, with a `None` where a container ends.
struct Walk<'v>(Vec<slice::Iter<'v, Entry>>);

impl<'v> Walk<'v> {
    fn new(entries: &'v [Entry]) -> Self {
        Self(vec![entries.iter()])
    }

    fn tokens(self) -> impl Iterator<Item = Option<(&'v Key<'static>, Token<'v>)>> {
        self.map(|step| step.map(|(key, value)| (key, value.token())))
    }
}

impl<'v> Iterator for Walk<'v> {
    type Item = Option<&'v Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.0.last_mut()?.next();
        match step {
            Some((_, value)) => self.0.extend(value.entries().map(<[Entry]>::iter)),
            None => drop(self.0.pop()),
        }
        Some(step)
    }
}

/// The inverse of a [`Walk`].
#[derive(Default)]
struct Builder {
    entries: Vec<Entry>,
    /// The entries of each enclosing container. The last of each is the one that is open.
    outer: Vec<Vec<Entry>>,
    names: Names,
}

impl Builder {
    /// Reads `raw` in one pass, unless it holds what only the full parser can judge.
    fn read(raw: &Raw) -> Result<Value, ValueError> {
        let (mut lexer, mut tree, mut key) =
            (Lexer::new(raw.as_bytes()), Builder::default(), Key::Int(0));
        // Counts are only claims, and the text has room for no more entries than this.
        let mut room = (raw.as_bytes().len() / SHORTEST_ENTRY) as u64;
        let (mut remaining, mut enclosing, mut needs_judge) = (0, Vec::new(), false);
        loop {
            let token = lexer.token()?;
            needs_judge |= matches!(token, Token::Reference(_) | Token::SameObject(_));
            if let Some(count) = token.entry_count() {
                room = room.checked_sub(count).ok_or_else(|| ValueError::new("truncated"))?;
                enclosing.push(mem::replace(&mut remaining, count));
                (enclosing.len() <= MAX_DEPTH || token == Token::Array(0))
                    .ok_or_else(|| ValueError::new("too deep"))?;
            }
            tree.add(&key, token);
            while remaining == 0 {
                let Some(outer) = enclosing.pop() else {
                    if needs_judge || lexer.offset() < raw.as_bytes().len() {
                        raw.check()?;
                    }
                    return Ok(tree.entries.pop().map(|(_, root)| root).unwrap_or_default());
                };
                remaining = outer;
                lexer.close()?;
                tree.close();
            }
            remaining -= 1;
            key = lexer.key()?;
        }
    }

    #[inline(always)]
    fn add(&mut self, key: &Key<'_>, token: Token<'_>) {
        let key = match key {
            Key::Int(int) => Key::Int(*int),
            Key::String(bytes) => {
                let sibling = self.outer.last().and_then(|outer| outer.iter().nth_back(1));
                let twin =
                    sibling.and_then(|(_, record)| record.entries()?.get(self.entries.len()));
                Key::String(self.names.keep(bytes, twin.map(|(key, _)| key)))
            }
        };
        let count = token.entry_count();
        self.entries.push((key, Value::from_token(token)));
        if let Some(count) = count {
            self.outer.push(mem::replace(&mut self.entries, Vec::with_capacity(count as usize)));
        }
    }

    #[inline]
    fn close(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let inner = mem::replace(&mut self.entries, outer);
        if let Some(entries) = self.entries.last_mut().and_then(|(_, open)| open.entries_mut()) {
            *entries = inner;
        }
    }
}

impl Clone for Entries {
    fn clone(&self) -> Self {
        let mut tree = Builder::default();
        for step in Walk::new(self).tokens() {
            match step {
                Some((key, token)) => tree.add(key, token),
                None => tree.close(),
            }
        }
        Self(tree.entries)
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        Walk::new(self).tokens().eq(Walk::new(other).tokens())
    }
}

impl fmt::Debug for Entries {
    /// As serialized text.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        for (key, value) in self.iter() {
            key.write(&mut text);
            value.write(&mut text);
        }
        write!(f, "{{{}}}", text.escape_ascii())
    }
}

impl Drop for Entries {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            clear(&mut self.0, 16);
        }
    }
}

/// Empties `entries`, by recursion for so many `levels`, and below those by moving entries up.
fn clear(entries: &mut Vec<Entry>, levels: usize) {
    while let Some((_, value)) = entries.last_mut() {
        let mut inner = value.entries_mut().map(mem::take).unwrap_or_default();
        entries.truncate(entries.len() - 1);
        match levels {
            _ if inner.is_empty() => {}
            0 => entries.append(&mut inner),
            _ => clear(&mut inner, levels - 1),
        }
    }
}

impl Deref for Entries {
    type Target = Vec<Entry>;

    fn deref(&self) -> &Vec<Entry> {
        &self.0
    }
}

impl DerefMut for Entries {
    fn deref_mut(&mut self) -> &mut Vec<Entry> {
        &mut self.0
    }
}

impl FromIterator<Entry> for Entries {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl IntoIterator for Entries {
    type Item = Entry;
    type IntoIter = std::vec::IntoIter<Entry>;

    fn into_iter(mut self) -> Self::IntoIter {
        mem::take(&mut self.0).into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &[u8]) -> Result<Value, ValueError> {
        Raw::unchecked(text.to_vec().into()).decode()
    }

    fn text_of(value: &Value) -> Vec<u8> {
        Raw::encode(value).unwrap().as_bytes().to_vec()
    }

    #[test]
    fn every_kind_of_value_is_written_back_as_it_came() {
        let text = b"a:9:{i:0;N;s:1:\"b\";b:1;i:-1;d:1.0E-5;i:2;s:1:\"\xff\";i:3;a:0:{}i:4;O:1:\"A\":2:{s:4:\"\0A\0x\";r:7;i:0;i:5;}i:5;R:4;i:6;E:3:\"S:H\";i:7;C:1:\"L\":2:{N;}}";
        let value = parse(text).unwrap();
        assert_eq!(text_of(&value), text);
        assert_eq!(text_of(&value.clone()), text);
        assert_eq!(value.get("4").unwrap().get("x"), Some(&Value::SameObject(7)));
        assert_eq!(value.slot(4), Some(&Value::Float(0.00001)));
        assert_eq!(value.slot(10), Some(&Value::Enum("S:H".into())));
        assert_eq!((value.slot(0), value.get("c")), (None, None));
    }

    #[test]
    fn slots_after_a_custom_body_are_unknown() {
        let value = parse(b"a:2:{i:0;C:1:\"L\":2:{N;}i:1;i:1;}").unwrap();
        assert!(matches!(value.slot(2), Some(Value::Custom { .. })));
        assert_eq!(value.slot(3), None);
    }

    #[test]
    fn trees_differ_by_key_value_and_shape() {
        let tree = Value::list([Value::list([1]), 2.into()]);
        assert_eq!(tree, Value::map([("0", Value::list([1])), ("1", 2.into())]));
        assert_ne!(tree, Value::map([("0", Value::list([1])), ("2", 2.into())]));
        assert_ne!(tree, Value::list([Value::list([3]), 2.into()]));
        assert_ne!(tree, Value::list([Value::list([1, 2])]));
        assert_eq!(format!("{tree:?}"), "Array({i:0;a:1:{i:0;i:1;}i:1;i:2;})");
    }

    #[test]
    fn what_php_refuses_is_refused() {
        let problem = |text: &[u8]| parse(text).unwrap_err().to_string();
        assert!(problem(b"a:1:{i:0;R:5;}").contains("reference"));
        assert!(problem(b"a:999999999:{i:0;N;").contains("truncated"));
    }

    #[test]
    fn depth_needs_no_stack() {
        let work = || {
            let text = ["a:1:{i:0;".repeat(MAX_DEPTH), "N;".into(), "}".repeat(MAX_DEPTH)].concat();
            let value = parse(text.as_bytes()).unwrap();
            assert!(value.clone() == value && text_of(&value) == text.as_bytes());
            assert!(format!("{value:?}").len() > text.len());
        };
        std::thread::Builder::new().stack_size(64 << 10).spawn(work).unwrap().join().unwrap();
    }
}
