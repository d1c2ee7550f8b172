//! Serde's view of a PHP value.

use std::collections::HashMap;
use std::fmt::Display;

use lockstep_php::{Key, Scalar, Token};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Unexpected, Visitor};
use serde::forward_to_deserialize_any;

use super::cursor::{Reader, Text};
use super::tree::plain_property_name;
use super::{FromPhp, Raw, ValueError};
use crate::ToKey;

type Result<T> = std::result::Result<T, ValueError>;

impl<T: DeserializeOwned> FromPhp for T {
    fn from_php(raw: &Raw) -> Result<Self> {
        Text::read(raw, |reader| T::deserialize(reader))
    }
}

impl de::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        // Serde quotes the offending string, which may be megabytes long. What it expected is last.
        const ENDS: usize = 120;
        let mut message = message.to_string();
        if message.len() > 3 * ENDS {
            let cut =
                message.floor_char_boundary(ENDS)..message.ceil_char_boundary(message.len() - ENDS);
            message.replace_range(cut, "...");
        }
        Self::new(message)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown variant {variant:?}, expected one of {expected:?}"))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown field {field:?}, expected one of {expected:?}"))
    }
}

impl<'c, 't> Reader<'c, 't> {
    /// Hands the entries to `visit`, which must take them all.
    #[inline]
    fn entries<T>(
        self,
        fields: &'static [&'static str],
        visit: impl FnOnce(&mut Entries<'c, 't>) -> Result<T>,
    ) -> Result<T> {
        let count = self.token.entry_count().unwrap_or(0) as usize;
        let mut entries =
            Entries { parent: self, fields, count, taken: 0, key: Key::Int(0), owners: None };
        let value = visit(&mut entries)?;
        if entries.taken < count {
            return Err(ValueError::invalid_length(count, &"fewer entries"));
        }
        entries.parent.cursor.close(entries.parent.start).map(|()| value)
    }
}

fn visit_text<'de, V: Visitor<'de>>(bytes: &[u8], visitor: V) -> Result<V::Value> {
    match str::from_utf8(bytes) {
        Ok(text) => visitor.visit_str(text),
        Err(_) => visitor.visit_bytes(bytes),
    }
}

fn visit_unit_variant<'de, V: Visitor<'de>>(name: &[u8], visitor: V) -> Result<V::Value> {
    visitor.visit_enum(StrDeserializer::new(&String::from_utf8_lossy(name)))
}

impl<'de> de::Deserializer<'de> for Reader<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Scalar(Scalar::Null) => visitor.visit_unit(),
            Token::Scalar(Scalar::Bool(flag)) => visitor.visit_bool(flag),
            Token::Scalar(Scalar::Int(int)) => visitor.visit_i64(int),
            Token::Scalar(Scalar::Float(float)) => visitor.visit_f64(float),
            Token::Array(_) if self.cursor.text.container(self.start)?.is_list => {
                self.deserialize_seq(visitor)
            }
            Token::Array(_) | Token::Object { .. } => self.deserialize_map(visitor),
            _ => match self.text() {
                Some(text) => visit_text(text, visitor),
                None => Err(ValueError::invalid_type(
                    Unexpected::Other("a Serializable object, which only its class can read"),
                    &visitor,
                )),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Scalar(Scalar::Null) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.text() {
            Some(bytes) => visitor.visit_bytes(bytes),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.token {
            Token::Array(_) => self.entries(&[], |entries| visitor.visit_seq(entries)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.token.entry_count() {
            Some(_) => self.entries(fields, |entries| visitor.visit_map(entries)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.text() {
            Some(name) => visit_unit_variant(name, visitor),
            None if self.token == Token::Array(1) => {
                self.entries(&[], |entries| visitor.visit_enum(MapAccessDeserializer::new(entries)))
            }
            None => self.deserialize_any(visitor),
        }
    }

    /// Nothing is followed, so a struct can skip the property that closes a cycle.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string unit unit_struct
        tuple_struct identifier
    }
}

struct Entries<'c, 't> {
    parent: Reader<'c, 't>,
    fields: &'static [&'static str],
    count: usize,
    taken: usize,
    /// The key last read.
    key: Key<'t>,
    /// For each plain name, the last property that has it: a subclass may reuse the name of a
    /// private property. Made at the first private one.
    owners: Option<HashMap<Vec<u8>, usize>>,
}

impl Entries<'_, '_> {
    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        let has_more = self.taken < self.count;
        if has_more {
            self.key = self.parent.cursor.key()?;
            self.taken += 1;
        }
        Ok(has_more)
    }

    #[inline]
    fn value<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let value =
            self.parent.cursor.value(self.parent.depth + 1, |reader| seed.deserialize(reader));
        value.map_err(|error| error.inside(&self.key))
    }

    /// An array's key, or the name that PHP code uses for a property, unless the struct asks for
    /// the full name or a later property hides this one.
    fn name(&mut self) -> Result<Key<'_>> {
        let name = match &self.key {
            Key::String(name) if !matches!(self.parent.token, Token::Array(_)) => name,
            key => return Ok(key.to_key()),
        };
        let plain = plain_property_name(name);
        if plain.len() == name.len() || self.fields.iter().any(|field| field.as_bytes() == &**name)
        {
            return Ok(self.key.to_key());
        }
        if self.owners.is_none() && !name.starts_with(b"\0*\0") {
            let (mut ahead, mut owners) = (self.parent.cursor.clone(), HashMap::new());
            for position in self.taken..self.count {
                ahead.skip_value()?;
                owners.insert(plain_property_name(&ahead.key()?.into_bytes()).to_vec(), position);
            }
            self.owners = Some(owners);
        }
        let owner = self.owners.as_ref().and_then(|owners| owners.get(plain));
        let is_hidden = owner.is_some_and(|&position| position >= self.taken);
        Ok(if is_hidden { self.key.to_key() } else { plain.to_key() })
    }
}

impl<'de> de::SeqAccess<'de> for Entries<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let index = self.taken as i64;
        match self.advance()? {
            false => Ok(None),
            true if self.key == Key::Int(index) => self.value(seed).map(Some),
            true => Err(ValueError::new("a list has the keys 0, 1, 2... (read it as a map)")
                .inside(&self.key)),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some((self.count - self.taken).min(self.parent.cursor.text.most_entries()))
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = ValueError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.advance()? {
            return Ok(None);
        }
        // A field that is found by its bytes is known to be UTF-8.
        if let Key::String(key) = &self.key
            && let Some(field) =
                self.fields.get(self.taken - 1).filter(|it| it.as_bytes() == &**key)
        {
            let field = seed.deserialize(StrDeserializer::<ValueError>::new(field));
            return field.map(Some).map_err(|error| error.inside(&self.key));
        }
        self.parent.cursor.text.require_canonical()?;
        let name = self.name()?;
        seed.deserialize(KeyReader(name)).map(Some).map_err(|error| error.inside(&self.key))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.value(seed)
    }

    fn size_hint(&self) -> Option<usize> {
        Some((self.count - self.taken).min(self.parent.cursor.text.most_entries()))
    }
}

/// PHP does not tell the key `"5"` from the key `5`, so either reads as text or as a number.
struct KeyReader<'d>(Key<'d>);

macro_rules! forward_to {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for KeyReader<'_> {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Key::Int(int) => visitor.visit_i64(int),
            Key::String(name) => visit_text(&name, visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Key::Int(int) => visitor.visit_i64(int),
            Key::String(name) => KeyReader(Key::from_bytes(name)).deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visit_text(&self.0.into_bytes(), visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bytes(&self.0.into_bytes())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        visit_unit_variant(&self.0.into_bytes(), visitor)
    }

    forward_to!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128);
    forward_to!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward_to!(deserialize_i64: deserialize_u128);
    forward_to!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    forward_to!(deserialize_bytes: deserialize_byte_buf);

    forward_to_deserialize_any! {
        bool f32 f64 option unit unit_struct seq tuple tuple_struct map struct ignored_any
    }
}
