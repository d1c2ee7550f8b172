//! Random calls on random keys and values, with replies that are cut or lost.

use std::collections::HashMap;

use fastrand::Rng;
use lockstep_model::commands::NULL;
use lockstep_model::stock;
use lockstep_php::{Document, Scalar};

use super::protocol::Call;
use super::script::{Script, Setup, Step, Trick};
use crate::namespace::Namespace;
use crate::run::Generator;

const CALLS: usize = 300;
const KEYS: usize = 24;
/// Keys that Redis, memcached, a file system or a language's own objects treat specially.
const SPECIAL_KEYS: [&str; 24] = [
    "{user1}:a",
    "{user1}:b",
    "a{b}c",
    "{}",
    "a*",
    "a?",
    "a b",
    " a",
    "a\r\n",
    "A",
    "a",
    "a:b",
    "a/b",
    "../a",
    "a.b",
    "a%20",
    "__proto__",
    "constructor",
    "_cache",
    "null",
    "true",
    "1.0",
    "1e3",
    "e\u{301}",
];

pub type History = crate::run::History<Move, Setup>;

/// A call, and what its server does with it.
#[derive(Clone, PartialEq)]
pub struct Move(Call, Option<Trick>);

/// With `has_closes`, a server now and then closes in the middle of a reply.
pub fn generator(has_closes: bool) -> Generator<History> {
    let draw = move |seed: u64, round: usize, _| {
        let mut draw =
            Draw(Rng::with_seed(seed ^ (2 * round as u64 + u64::from(has_closes)) << 32));
        let (keys, mut written) = (Vec::from_fn(KEYS, |_| draw.key()), HashMap::new());
        let moves = Vec::from_fn(CALLS, |_| {
            let key = &keys[draw.0.usize(..KEYS)];
            let call = draw.call(key, written.entry(key).or_insert(NULL.to_vec()));
            match (draw.0.u8(..8), draw.0.usize(..24)) {
                (0, offset) if has_closes => Move(call, Some(Trick::Close(offset))),
                (2, ..6) if has_closes => Move(call, Some(Trick::Reset)),
                (1, offset) => Move(call, Some(Trick::Cut(offset))),
                _ => Move(call, None),
            }
        });
        Some(History { moves, setting: Setup { servers: draw.0.usize(1..=6), ..Setup::default() } })
    };
    Generator { draw: Box::new(draw), rounds: 4 }
}

pub fn script(history: &History) -> Script {
    let mut steps = Vec::new();
    for (Move(call, trick), number) in history.moves.iter().zip(1..) {
        steps.extend(trick.clone().map(|trick| (number, Step::Trick(trick))));
        steps.push((number, Step::Calls { calls: vec![call.clone()], may_fail: false }));
        // The call after a close may be the one that finds it out.
        if matches!(trick, Some(Trick::Close(_) | Trick::Reset)) {
            let get = Call { name: "get", arguments: call.arguments[..1].to_vec() };
            steps.push((number, Step::Calls { calls: vec![get], may_fail: true }));
        }
    }
    Script { namespace: Namespace::fresh(), setup: history.setting, steps }
}

impl Move {
    /// With no trick, or with one argument replaced by a plain one or by a part of itself.
    pub fn simpler(&self) -> Vec<Move> {
        let mut forms = vec![Move(self.0.clone(), None)];
        for (index, argument) in self.0.arguments.iter().enumerate() {
            let parts = [b"i:1;".to_vec()].into_iter().chain(parts_of(argument));
            for part in parts.filter(|part| part.len() < argument.len()) {
                let mut arguments = self.0.arguments.clone();
                arguments[index] = part;
                forms.extend(
                    Call::new(self.0.name, &arguments).map(|call| Move(call, self.1.clone())),
                );
            }
        }
        forms
    }
}

/// The halves of a string, or the entries of an array.
fn parts_of(value: &[u8]) -> Vec<Vec<u8>> {
    let document = Document::parse(value).expect("it is canonical");
    let Some(Scalar::String(bytes)) = document.root().scalar() else {
        return document.root().entries().filter_map(|(_, it)| it.serialize().ok()).collect();
    };
    let text = String::from_utf8_lossy(bytes);
    let halves = text.split_at(text.floor_char_boundary(text.len() / 2));
    vec![stock::string(halves.0), stock::string(halves.1)]
}

struct Draw(Rng);

impl Draw {
    /// `last` is what was last written to `key`, so that a `cas` often succeeds.
    fn call(&mut self, key: &[u8], last: &mut Vec<u8>) -> Call {
        let (key, value) = (key.to_vec(), self.value(0));
        let mut replace = |value: &[u8]| std::mem::replace(last, value.to_vec());
        let (name, arguments) = match self.0.u8(..10) {
            0..3 => ("get", vec![key]),
            3 => ("delete", vec![key]),
            4 => ("add", vec![key, value]),
            5 => ("increment", vec![key, self.number().serialize()]),
            6 | 7 => ("cas", vec![key, replace(&value), value]),
            _ => {
                replace(&value);
                ("set", vec![key, value])
            }
        };
        Call::new(name, &arguments).expect("the arguments are well formed")
    }

    fn key(&mut self) -> Vec<u8> {
        match self.0.u8(..6) {
            0 => Scalar::Int(self.integer()).serialize(),
            1 => Scalar::string(self.integer().to_string().as_bytes()).serialize(),
            2 => stock::string(SPECIAL_KEYS[self.0.usize(..SPECIAL_KEYS.len())]),
            _ => self.string(6),
        }
    }

    fn integer(&mut self) -> i64 {
        self.0.i64(..) >> self.0.u32(..64)
    }

    fn number(&mut self) -> Scalar<'static> {
        let digits = self.0.u32(1..=17);
        let decimal = format!("{}e{}", self.0.i64(..) % 10i64.pow(digits), self.0.i32(-25..12));
        match decimal.parse::<f64>() {
            Ok(float) if self.0.u8(..8) == 0 => Scalar::Float((float as f32).into()),
            Ok(float) if self.0.bool() => Scalar::Float(float),
            _ => Scalar::Int(self.integer()),
        }
    }

    /// UTF-8, so that a client with no other strings can take part, of up to 2^`bits` pieces.
    fn string(&mut self, bits: u32) -> Vec<u8> {
        const PIECES: [&str; 16] =
            ["a", "Z", "0", "7", " ", "\"", ";", "}", ":", "\\", "\0", "\n", "é", "я", "🦀", "N;"];
        let longest = 1usize << self.0.u32(..=bits);
        let text: String =
            (0..self.0.usize(..=longest)).map(|_| PIECES[self.0.usize(..16)]).collect();
        Scalar::string(text.as_bytes()).serialize()
    }

    fn value(&mut self, depth: u32) -> Vec<u8> {
        match self.0.u8(..if depth < 3 { 10 } else { 7 }) {
            0 => [Scalar::Null, Scalar::Bool(false), Scalar::Bool(true)][self.0.usize(..3)]
                .serialize(),
            1..4 => self.number().serialize(),
            4..7 => self.string(if depth == 0 { 16 } else { 5 }),
            _ => {
                let (count, is_list) = (self.0.i64(0..6), self.0.bool());
                let (mut text, mut indices) =
                    (format!("a:{count}:{{").into_bytes(), Vec::from_iter(0..count));
                if self.0.bool() {
                    self.0.shuffle(&mut indices);
                }
                for index in indices {
                    text.extend(if is_list { Scalar::Int(index).serialize() } else { self.key() });
                    text.extend(self.value(depth + 1));
                }
                text.push(b'}');
                text
            }
        }
    }
}
