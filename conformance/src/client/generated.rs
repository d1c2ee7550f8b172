//! Random calls on random keys and values, with replies that are cut or lost.

use std::collections::HashMap;

use fastrand::Rng;
use lockstep_model::commands::NULL;
use lockstep_php::Scalar;

use super::protocol::Call;
use super::stage::Trick;
use super::vector::{Script, Setup, Step};

const CALLS: usize = 600;
const KEYS: usize = 24;

/// With `is_stormy`, a server now and then closes in the middle of a reply.
pub(super) fn script(seed: u64, is_stormy: bool) -> Script {
    let mut draw = Draw(Rng::with_seed(seed ^ u64::from(is_stormy)));
    let keys = Vec::from_fn(KEYS, |_| draw.key());
    let (mut written, mut steps) = (HashMap::new(), Vec::new());
    let one = |call: Call, may_fail: bool| Step::Calls { calls: vec![call], may_fail };
    for _ in 0..CALLS {
        let key = keys[draw.0.usize(..KEYS)].clone();
        let call = draw.call(&key, written.entry(key.clone()).or_insert(NULL.to_vec()));
        let offset = draw.0.usize(..24);
        match draw.0.u8(..8) {
            0 if is_stormy => steps.extend([
                Step::Trick(Trick::Close(offset)),
                one(call, false),
                one(Call::Get { key }, true),
            ]),
            1 => steps.extend([Step::Trick(Trick::Cut(offset)), one(call, false)]),
            _ => steps.push(one(call, false)),
        }
    }
    let setup = Setup { servers: draw.0.usize(1..=6), ..Setup::default() };
    Script { setup, steps: steps.into_iter().map(|step| (0, step)).collect() }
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
            _ => self.string(6),
        }
    }

    fn integer(&mut self) -> i64 {
        self.0.i64(..) >> self.0.u32(..64)
    }

    fn number(&mut self) -> Scalar<'static> {
        let digits = self.0.u32(1..=17);
        let decimal = format!("{}e{}", self.0.i64(..) % 10i64.pow(digits), self.0.i32(-25..12));
        match decimal.parse() {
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
                let mut text = format!("a:{count}:{{").into_bytes();
                for index in 0..count {
                    text.extend(if is_list { Scalar::Int(index).serialize() } else { self.key() });
                    text.extend(self.value(depth + 1));
                }
                text.push(b'}');
                text
            }
        }
    }
}
