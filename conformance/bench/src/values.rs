//! The values that workloads store, serialized and hashed before any clock runs.

use fastrand::Rng;
use lockstep_model::commands::md5_hex;
use lockstep_php::{Key, Scalar, Token};

pub(super) const LIST_ENTRIES: usize = 1000;
/// The first id in the first version of the list.
pub(super) const FIRST_ID: usize = 100_000;

pub(super) struct Value {
    pub text: Vec<u8>,
    /// The `md5` field that replaces this value.
    pub digest: Vec<u8>,
}

impl From<Vec<u8>> for Value {
    fn from(text: Vec<u8>) -> Self {
        Value { digest: Scalar::string(md5_hex(&text).as_bytes()).serialize(), text }
    }
}

pub(super) type Values = Vec<Value>;

/// The same in every run.
fn some(count: usize, mut make: impl FnMut(&mut Rng) -> Vec<u8>) -> Values {
    let mut rng = Rng::with_seed(count as u64);
    Vec::from_fn(count, |_| make(&mut rng).into())
}

fn string(rng: &mut Rng, bytes: usize) -> Scalar<'static> {
    Scalar::String((0..bytes).map(|_| rng.alphanumeric() as u8).collect())
}

fn list(count: usize, mut entry: impl FnMut(usize, &mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    Token::Array(count as u64).write(&mut out);
    for index in 0..count {
        Key::Int(index as i64).write(&mut out);
        entry(index, &mut out);
    }
    out.push(b'}');
    out
}

/// Records of the first `fields` of an integer, a short string, a float and a bool: 97 bytes with all.
fn table(rng: &mut Rng, count: usize, fields: usize) -> Vec<u8> {
    list(count, |_, out| {
        let name_bytes = rng.usize(6..=14);
        let record = [
            ("id", Scalar::Int(rng.i64(1..1_000_000))),
            ("name", string(rng, name_bytes)),
            ("score", Scalar::Float(f64::from(rng.u32(..100_000)) / 100.0)),
            ("active", Scalar::Bool(rng.bool())),
        ];
        Token::Array(fields as u64).write(out);
        for (name, value) in &record[..fields] {
            Scalar::string(name.as_bytes()).write(out);
            value.write(out);
        }
        out.push(b'}');
    })
}

pub(super) fn strings(count: usize, bytes: usize) -> Values {
    some(count, |rng| string(rng, bytes).serialize())
}

pub(super) fn records(count: usize, fields: usize) -> Values {
    some(8, |rng| table(rng, count, fields))
}

/// 60% scalars, 30% arrays of 0.1 to 2 kB, 9% of 3 to 35 kB, 1% of 350 kB.
pub(super) fn application() -> Values {
    let mut position = 0;
    some(200, |rng| {
        position += 1;
        let records = match position % 100 {
            0..30 => return Scalar::Int(rng.i64(..) >> 32).serialize(),
            30..60 => return string(rng, position % 50 + 8).serialize(),
            60..90 => rng.usize(1..=20),
            90..99 => rng.usize(30..=360),
            _ => 3600,
        };
        table(rng, records, 4)
    })
}

/// A ring of lists. Each is the one before with its oldest id dropped and a new one appended.
pub(super) fn list_versions() -> Values {
    const VERSIONS: usize = 256;
    let id = |position: usize| Scalar::Int((FIRST_ID + position % VERSIONS) as i64);
    (0..VERSIONS)
        .map(|first| list(LIST_ENTRIES, |index, out| id(first + index).write(out)).into())
        .collect()
}
