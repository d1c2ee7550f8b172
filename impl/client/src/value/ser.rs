//! Serde types as the text that PHP's `serialize` would give.

use std::fmt::Display;

use lockstep_php::{Key, Lexer, Scalar, Token};
use serde::ser::{self, Serialize};

use super::{MAX_DEPTH, ToPhp, ValueError};

type Result<T = ()> = std::result::Result<T, ValueError>;

/// A struct renamed to `O:App\User` is written as an object of that class.
const OBJECT_PREFIX: &str = "O:";

impl<T: Serialize + ?Sized> ToPhp for T {
    fn write_php(&self, _first_slot: u64, out: &mut Vec<u8>) -> Result {
        self.serialize(Writer { out, depth: 0 })
    }
}

impl ser::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

struct Writer<'o> {
    out: &'o mut Vec<u8>,
    depth: usize,
}

impl<'o> Writer<'o> {
    fn scalar(self, scalar: Scalar<'_>) -> Result {
        scalar.write(self.out);
        Ok(())
    }

    fn int(self, int: impl TryInto<i64> + Display + Copy) -> Result {
        let too_large =
            |_| ValueError::new(format_args!("{int} does not fit PHP's 64-bit integers"));
        self.scalar(Scalar::Int(int.try_into().map_err(too_large)?))
    }

    fn open(self, class: Option<&'static str>, claimed: usize) -> Container<'o> {
        let start = self.out.len();
        opening(class, claimed).write(self.out);
        let opening = start..self.out.len();
        let Self { out, depth } = self;
        Container { out, depth, class, opening, claimed, count: 0, in_variant: false }
    }

    /// Opens `[variant => [...]]`.
    fn open_variant(self, variant: &str, claimed: usize) -> Container<'o> {
        Token::Array(1).write(self.out);
        Key::from_bytes(variant.as_bytes()).write(self.out);
        Container { in_variant: true, ..Self { depth: self.depth + 1, ..self }.open(None, claimed) }
    }
}

fn opening(class: Option<&str>, count: usize) -> Token<'_> {
    let count = count as u64;
    class.map_or(Token::Array(count), |class| Token::Object { class: class.as_bytes(), count })
}

macro_rules! integers {
    ($($method:ident $int:ty),*) => {$(
        fn $method(self, int: $int) -> Result {
            self.int(int)
        }
    )*};
}

impl<'o> ser::Serializer for Writer<'o> {
    type Ok = ();
    type Error = ValueError;
    type SerializeSeq = Container<'o>;
    type SerializeTuple = Container<'o>;
    type SerializeTupleStruct = Container<'o>;
    type SerializeTupleVariant = Container<'o>;
    type SerializeMap = Container<'o>;
    type SerializeStruct = Container<'o>;
    type SerializeStructVariant = Container<'o>;

    integers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    integers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64);
    integers!(serialize_i128 i128, serialize_u128 u128);

    fn serialize_bool(self, flag: bool) -> Result {
        self.scalar(Scalar::Bool(flag))
    }

    fn serialize_f32(self, float: f32) -> Result {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Result {
        self.scalar(Scalar::Float(float))
    }

    fn serialize_char(self, char: char) -> Result {
        self.serialize_str(char.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.scalar(Scalar::string(bytes))
    }

    fn serialize_none(self) -> Result {
        self.scalar(Scalar::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result {
        self.scalar(Scalar::Null)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        self.scalar(Scalar::Null)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        let mut array = self.open(None, 1);
        array.field(variant, value)?;
        array.close()
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Container<'o>> {
        Ok(self.open(None, length.unwrap_or(0)))
    }

    fn serialize_tuple(self, length: usize) -> Result<Container<'o>> {
        Ok(self.open(None, length))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Container<'o>> {
        Ok(self.open(None, length))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        length: usize,
    ) -> Result<Container<'o>> {
        Ok(self.open_variant(variant, length))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Container<'o>> {
        self.serialize_seq(length)
    }

    fn serialize_struct(self, name: &'static str, length: usize) -> Result<Container<'o>> {
        Ok(self.open(name.strip_prefix(OBJECT_PREFIX), length))
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        length: usize,
    ) -> Result<Container<'o>> {
        Ok(self.open_variant(variant, length))
    }
}

/// An array or an object that is being written.
struct Container<'o> {
    out: &'o mut Vec<u8>,
    depth: usize,
    class: Option<&'static str>,
    /// Where the count stands, to be corrected if serde did not know it beforehand.
    opening: std::ops::Range<usize>,
    claimed: usize,
    count: usize,
    in_variant: bool,
}

impl Container<'_> {
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        if self.depth >= MAX_DEPTH {
            return Err(ValueError::too_deep());
        }
        self.count += 1;
        value.serialize(Writer { out: self.out, depth: self.depth + 1 })
    }

    fn entry<T: Serialize + ?Sized>(&mut self, key: Key<'_>, value: &T) -> Result {
        key.write(self.out);
        self.value(value).map_err(|error| error.inside(&key))
    }

    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.entry(Key::Int(self.count as i64), value)
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result {
        match self.class {
            Some(_) => self.entry(Key::String(name.as_bytes().into()), value),
            None => self.entry(Key::from_bytes(name.as_bytes()), value),
        }
    }

    fn close(self) -> Result {
        if self.count != self.claimed {
            let mut corrected = Vec::new();
            opening(self.class, self.count).write(&mut corrected);
            self.out.splice(self.opening, corrected);
        }
        self.out.extend_from_slice(if self.in_variant { b"}}" } else { b"}" });
        Ok(())
    }
}

macro_rules! containers {
    ($($kind:ident::$method:ident($($name:ident)?) => $write:ident),*) => {$(
        impl ser::$kind for Container<'_> {
            type Ok = ();
            type Error = ValueError;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result {
                self.$write($($name,)? value)
            }

            fn end(self) -> Result {
                self.close()
            }
        }
    )*};
}

containers!(
    SerializeSeq::serialize_element() => element,
    SerializeTuple::serialize_element() => element,
    SerializeTupleStruct::serialize_field() => element,
    SerializeTupleVariant::serialize_field() => element,
    SerializeStruct::serialize_field(name) => field,
    SerializeStructVariant::serialize_field(name) => field
);

impl ser::SerializeMap for Container<'_> {
    type Ok = ();
    type Error = ValueError;

    /// Writes the key as a value, then turns `"5"` into `5` as PHP would.
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        let start = self.out.len();
        key.serialize(Writer { out: self.out, depth: self.depth + 1 })?;
        let unusable = |_| ValueError::new("an array key must be an integer or a string");
        let Key::String(name) = Lexer::new(&self.out[start..]).key().map_err(unusable)? else {
            return Ok(());
        };
        if let Key::Int(int) = Key::from_bytes(name) {
            self.out.truncate(start);
            Key::Int(int).write(self.out);
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.value(value)
    }

    fn end(self) -> Result {
        self.close()
    }
}
