//! Between JSON and PHP's values.

use std::fmt;

use lockstep_client::{Key, Value};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

/// As deep as `serde_json` reads.
const MAX_DEPTH: usize = 127;

/// What `json_decode($text, true)` gives.
pub fn from_json(text: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(text).map(|Decoded(value)| value)
}

/// JSON that [`from_json`] reads back as `value`, if there is any.
pub fn to_json(value: &Value, is_pretty: bool) -> Option<String> {
    let value = Encoded(value, 0);
    if is_pretty { serde_json::to_string_pretty(&value) } else { serde_json::to_string(&value) }
        .ok()
}

struct Encoded<'v>(&'v Value, usize);

impl serde::Serialize for Encoded<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let text =
            |bytes: &[u8]| String::from_utf8(bytes.into()).map_err(serde::ser::Error::custom);
        match self.0 {
            Value::Null => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Int(int) => out.serialize_i64(*int),
            Value::Float(float) if float.is_finite() => out.serialize_f64(*float),
            Value::String(bytes) => out.serialize_str(&text(bytes)?),
            Value::Array(entries) if self.1 < MAX_DEPTH => {
                let values = entries.iter().map(|(_, value)| Encoded(value, self.1 + 1));
                if entries.iter().zip(0..).all(|((key, _), index)| *key == Key::Int(index)) {
                    return out.collect_seq(values);
                }
                let keys = entries.iter().map(|(key, _)| text(&key.clone().into_bytes()));
                out.collect_map(keys.collect::<Result<Vec<_>, _>>()?.into_iter().zip(values))
            }
            _ => Err(serde::ser::Error::custom("JSON has no such value")),
        }
    }
}

/// `serde_json`'s own tree would sort the keys.
struct Decoded(Value);

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Visitor).map(Decoded)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_u64<E>(self, int: u64) -> Result<Value, E> {
        Ok(i64::try_from(int).map_or(Value::Float(int as f64), Value::Int))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(float.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element::<Decoded>().transpose());
        items.map(|item| Ok(item?.0)).collect::<Result<Vec<_>, _>>().map(Value::list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry::<String, Decoded>().transpose());
        entries
            .map(|it| it.map(|(key, item)| (key, item.0)))
            .collect::<Result<Vec<_>, _>>()
            .map(Value::map)
    }
}
