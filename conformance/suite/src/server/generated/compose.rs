//! Symbolic requests as payloads, given what the model says is stored.

use std::collections::{HashMap, VecDeque};

use lockstep_model::commands::{NULL, md5_hex};
use lockstep_model::stock::string;
use lockstep_php::{Document, Scalar, Token};

use super::history::{Guess, Offence, Operation, Spelling};
use super::values::ValueSpec;
use crate::server::script::Action;

/// How many of a key's values are remembered, its current one included.
pub const REMEMBERED_VALUES: usize = 4;

/// The values that keys have held, newest first.
#[derive(Debug, Default)]
pub struct Memory {
    past: HashMap<Vec<u8>, VecDeque<Vec<u8>>>,
    fresh_values: i64,
}

/// A key, serialized and as the model names it.
#[derive(Debug, Clone)]
pub struct BoundKey {
    pub text: Vec<u8>,
    pub name: Vec<u8>,
}

impl BoundKey {
    /// From its serialized form.
    pub fn new(text: Vec<u8>) -> Self {
        let name = Document::parse(&text)
            .ok()
            .and_then(|key| Some(key.root().scalar()?.to_key().into_bytes().into_owned()));
        BoundKey { name: name.expect("generated keys are scalars"), text }
    }
}

type Fields = Vec<(&'static str, Vec<u8>)>;

impl Memory {
    /// Notes that `key` now holds `value`.
    pub fn note(&mut self, key: Vec<u8>, value: &[u8]) {
        let past = self.past.entry(key).or_default();
        if past.front().is_none_or(|latest| latest != value) {
            past.truncate(REMEMBERED_VALUES - 1);
            past.push_front(value.to_vec());
        }
    }

    /// Every key that was ever noted.
    pub fn into_keys(self) -> Vec<Vec<u8>> {
        self.past.into_keys().collect()
    }

    fn held(&self, key: &BoundKey, changes_ago: usize) -> &[u8] {
        self.past.get(&key.name).and_then(|past| past.get(changes_ago)).map_or(NULL, Vec::as_slice)
    }

    /// The payload of `operation` on `key`. `others` are the keys that it may refer to.
    pub fn payload(
        &mut self,
        key: &BoundKey,
        others: &[BoundKey],
        operation: &Operation,
        spelling: Spelling,
    ) -> Vec<u8> {
        let value = match operation {
            Operation::Set(value) | Operation::Add(value) | Operation::Cas(_, value) => Some(value),
            _ => None,
        };
        let mut fields = vec![("cmd", string(operation.name())), ("key", key.text.clone())];
        match operation {
            Operation::Increment(step) => fields.push(("step", step.clone())),
            Operation::Cas(guess, _) => {
                fields.insert(1, ("md5", string(self.digest(key, others, *guess))))
            }
            _ => {}
        }
        fields.extend(value.map(|_| ("value", Vec::new())));
        respell(&mut fields, spelling);
        if let Some((spec, place)) =
            value.zip(fields.iter().rposition(|(name, _)| *name == "value"))
        {
            // The envelope is slot 1, and each field before the value is a scalar.
            fields[place].1 = self
                .value(key, others, spec, place as u64 + 2, || envelope(&fields, spelling).len());
        }
        envelope(&fields, spelling)
    }

    fn digest(&self, key: &BoundKey, others: &[BoundKey], guess: Guess) -> String {
        let right = || md5_hex(self.held(key, 0));
        match guess {
            Guess::Current => right(),
            Guess::Missing => md5_hex(NULL),
            Guess::Earlier(changes_ago) => md5_hex(self.held(key, changes_ago)),
            Guess::OtherKey(index) => md5_hex(self.held(&others[index % others.len()], 0)),
            Guess::NearValue(fraction) => md5_hex(&near(self.held(key, 0), fraction)),
            Guess::NearDigest(place) => right()
                .char_indices()
                .map(|(at, digit)| {
                    if at != place {
                        digit
                    } else if digit == '0' {
                        '1'
                    } else {
                        '0'
                    }
                })
                .collect(),
            Guess::UpperCase => right().to_uppercase(),
            Guess::Truncated(length) => right()[..length].to_owned(),
        }
    }

    fn value(
        &mut self,
        key: &BoundKey,
        others: &[BoundKey],
        spec: &ValueSpec,
        slot: u64,
        envelope_bytes: impl Fn() -> usize,
    ) -> Vec<u8> {
        let canonical = match spec {
            ValueSpec::Lenient(text) => return text.clone(),
            ValueSpec::Fresh => {
                self.fresh_values += 1;
                return Scalar::Int(self.fresh_values).serialize();
            }
            ValueSpec::Canonical(text) => text.clone(),
            ValueSpec::Bulk(bulk) => bulk.text(envelope_bytes()),
            ValueSpec::Earlier(changes_ago) => self.held(key, *changes_ago).to_vec(),
            ValueSpec::OtherKey(index) => self.held(&others[index % others.len()], 0).to_vec(),
            ValueSpec::Near(fraction) => near(self.held(key, 0), *fraction),
        };
        if !matches!(canonical[0], b'a' | b'O') {
            return canonical;
        }
        let (value, mut text) = (Document::parse(&canonical).expect("it is valid"), Vec::new());
        value.root().write(slot, &mut text).map(|()| text).expect("its references are certain")
    }
}

/// A value much like `value`: a string with one byte changed, or a number of another type.
fn near(value: &[u8], fraction: u16) -> Vec<u8> {
    let document = Document::parse(value).ok();
    match document.as_ref().and_then(|document| document.root().scalar()) {
        Some(Scalar::String(bytes)) if !bytes.is_empty() => {
            let mut changed = bytes.to_vec();
            changed[(bytes.len() * usize::from(fraction) / usize::from(u16::MAX))
                .min(bytes.len() - 1)] ^= 0x20;
            Scalar::string(&changed).serialize()
        }
        Some(Scalar::Int(int)) if fraction.is_multiple_of(2) => {
            Scalar::Float(*int as f64).serialize()
        }
        Some(Scalar::Null | Scalar::String(_)) => Scalar::Bool(false).serialize(),
        Some(other) => Scalar::string(&other.to_text()).serialize(),
        None => b"a:0:{}".to_vec(),
    }
}

fn respell(fields: &mut Fields, spelling: Spelling) {
    let count = fields.len();
    match spelling {
        Spelling::Rotated(by) => fields.rotate_left(by % count),
        Spelling::ExtraFields => {
            let extra = [("ttl", "i:1;"), ("value", "i:77;"), ("step", "i:77;"), ("md5", "N;")]
                .map(|(name, text)| (name, text.into()));
            let absent: Fields = extra
                .into_iter()
                .filter(|(name, _)| fields.iter().all(|(present, _)| present != name))
                .collect();
            fields.splice(1..1, absent);
        }
        Spelling::Duplicated(index) => fields.insert(0, (fields[index % count].0, b"N;".to_vec())),
        Spelling::Incomplete => drop(
            fields
                .iter()
                .position(|(name, _)| !matches!(*name, "cmd" | "key"))
                .map(|place| fields.remove(place)),
        ),
        Spelling::Stock | Spelling::Escaped | Spelling::Trailing => {}
    }
}

fn envelope(fields: &Fields, spelling: Spelling) -> Vec<u8> {
    let mut payload =
        Vec::with_capacity(64 + fields.iter().map(|(_, text)| text.len()).sum::<usize>());
    Token::Array(fields.len() as u64).write(&mut payload);
    for (name, text) in fields {
        match spelling {
            Spelling::Escaped => payload.extend(
                format!("S:{}:\"\\{:02x}{}\";", name.len(), name.as_bytes()[0], &name[1..]).bytes(),
            ),
            _ => Scalar::string(name.as_bytes()).write(&mut payload),
        }
        payload.extend_from_slice(text);
    }
    payload.extend_from_slice(if spelling == Spelling::Trailing { b"}i:1;}" } else { b"}" });
    payload
}

/// The step that commits `offence` against `key`.
pub fn offending(key: &BoundKey, offence: &Offence) -> Action {
    let mut fields =
        vec![("cmd", string("set")), ("key", key.text.clone()), ("value", string("refused"))];
    match offence {
        Offence::Header(length) => return Action::Write(length.to_be_bytes().to_vec()),
        Offence::Command(name) => fields[0].1 = string(name),
        Offence::Lacks(field) => fields.retain(|(name, _)| name != field),
        Offence::Value(text) => fields[2].1 = text.as_bytes().to_vec(),
        Offence::CutShort(_) => {}
    }
    let mut payload = envelope(&fields, Spelling::Stock);
    if let Offence::CutShort(offset) = offence {
        payload.truncate(offset.within(payload.len()));
    }
    Action::Send(payload)
}
