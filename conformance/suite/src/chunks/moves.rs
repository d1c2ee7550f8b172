//! The moves of a generated history. They name rows by position, so that they still make sense when others are dropped.

use fastrand::Rng;
use lockstep_model::chunks::{self as model, MAX_CHUNK_SIZE, Metadata, Rows};

use super::protocol::{Call, Via};
use super::step::clear_row;
use crate::run::Generator;
use crate::text::fill;

/// Close neighbours, none inside another's namespace. The fourth is the tuple `("a")`.
const KEYS: [&[u8]; 7] = [b"k", b"k\x01", b"kk", b"\x02a\0", b"k\xff", b"K", b"j\xff"];
const UNITS: [&[u8]; 6] =
    [b"\0", b"\xff", b"0", b" \r\n", "é".as_bytes(), b"FDBCK1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"];

pub type History = crate::run::History<Move, Family>;

/// What the histories of one case are made of.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Family {
    Calls,
    /// Also raw changes to rows, which only an atomic write or a delete follows.
    Tampering,
    /// Also the rows of crashed writers, and swaps over all of it.
    Leftovers,
}

#[derive(Clone, PartialEq)]
pub struct Move {
    pub key: &'static [u8],
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Set {
        length: usize,
        chunk_size: i64,
        via: Via,
        content: Content,
    },
    Delete,
    /// A plain value on the base key itself.
    Plain,
    /// An empty value of a late generation, as a long run of swaps leaves it.
    Age(u32),
    /// Changes the row at this position in the namespace.
    Tamper(Tampering, usize),
    /// What a writer leaves that dies before its swap: chunks `first..end`, so many generations ahead.
    Crash {
        ahead: u32,
        first: u32,
        end: u32,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Fill(usize),
    Repeat(&'static [u8]),
    /// Each chunk is all zeros, all ones, or one of two patterns, by two bits of this.
    Blocks(u16),
}

#[derive(Clone, Copy, PartialEq)]
enum Tampering {
    Remove,
    Shorten,
    Lengthen,
    FlipBit(usize),
    /// Adds a row just after it.
    Insert,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn generator(family: Family) -> Generator<History> {
    let draw = move |seed: u64, round: usize, _| {
        let random = &mut Rng::with_seed(seed ^ (3 * round as u64 + family as u64) << 32);
        let keys = Vec::from_fn(pick(random, &[1, 1, 2, 4]), |_| pick(random, &KEYS));
        let (is_large, length) = (random.u8(..8) == 0, random.usize(2..14));
        let next = |_| Move { key: pick(random, &keys), kind: kind(random, family, is_large) };
        Some(History { moves: Vec::from_fn(length, next), setting: family })
    };
    Generator { draw: Box::new(draw), rounds: 150 }
}

fn kind(random: &mut Rng, family: Family, is_large: bool) -> Kind {
    match random.u8(..20) {
        0 | 1 => Kind::Delete,
        2 => Kind::Plain,
        3 => Kind::Age(pick(random, &[254, 255, 65_535, 0xff_ffff, 0x7fff_ffff, u32::MAX - 1])),
        4..8 if family == Family::Leftovers => {
            let first = pick(random, &[0, 0, 0, 2]);
            Kind::Crash {
                ahead: pick(random, &[1, 1, 1, 2, 3]),
                first,
                end: first + random.u32(1..6),
            }
        }
        4..10 if family >= Family::Tampering => {
            let flip = Tampering::FlipBit(random.usize(..176));
            use Tampering::{Insert, Lengthen, Remove, Shorten};
            let tampering = pick(random, &[Remove, Shorten, Lengthen, Insert, flip, flip]);
            Kind::Tamper(tampering, random.usize(..6))
        }
        _ => set(random, is_large),
    }
}

fn set(random: &mut Rng, is_large: bool) -> Kind {
    let (any_large, any_small) = (random.usize(1..=MAX_CHUNK_SIZE), random.usize(1..300));
    let (size, chunks) = if is_large {
        (
            pick(random, &[MAX_CHUNK_SIZE, MAX_CHUNK_SIZE - 1, 80_000, 65_536, 10_000, any_large]),
            random.usize(..5),
        )
    } else {
        (
            pick(random, &[1, 2, 3, 22, any_small]),
            pick(random, &[0, 1, 1, 2, 2, 3, 3, 4, 5, 10, 11, 256]),
        )
    };
    let length =
        (size * chunks).saturating_add_signed(pick(random, &[0, 0, 1, -1, size.cast_signed() / 2]));
    let chunk_size = if random.u8(..25) == 0 {
        pick(random, &[0, -1, 100_001, 1 << 32 | 1])
    } else {
        size as i64
    };
    let content = match random.u8(..4) {
        0 => Content::Repeat(pick(random, &UNITS)),
        1 => Content::Blocks(random.u16(..)),
        _ => Content::Fill(random.usize(..251)),
    };
    Kind::Set {
        length,
        chunk_size,
        via: pick(random, &[Via::Atomic, Via::Transaction, Via::Swap, Via::Swap]),
        content,
    }
}

impl Move {
    pub fn simpler(&self) -> Vec<Move> {
        let kinds = match self.kind {
            Kind::Set { length, chunk_size, via, content } => [chunk_size, (chunk_size + 1) / 2]
                .map(|chunk_size| Kind::Set { length: length / 2, chunk_size, via, content }),
            Kind::Crash { ahead, first, end } if first + 1 < end => {
                [(first + 1, end), (first, end - 1)].map(|(first, end)| Kind::Crash {
                    ahead,
                    first,
                    end,
                })
            }
            _ => return Vec::new(),
        };
        kinds.map(|kind| Move { key: self.key, kind }).into()
    }

    /// Whether its calls depend on which rows the key has.
    pub fn names_rows(&self) -> bool {
        matches!(self.kind, Kind::Crash { .. } | Kind::Tamper(..))
    }

    /// The calls that make this move on `key`, in a database that holds `rows`.
    pub fn calls(&self, key: &[u8], rows: &Rows) -> Vec<Call> {
        let put = |key: Vec<u8>, value: &[u8]| Call::Put { key, value: value.to_vec() };
        match self.kind {
            Kind::Set { length, chunk_size, via, content } => {
                let value = match content {
                    Content::Fill(seed) => fill(length, seed),
                    Content::Repeat(unit) => unit.iter().copied().cycle().take(length).collect(),
                    Content::Blocks(kinds) => {
                        let size = chunk_size.clamp(1, MAX_CHUNK_SIZE as i64) as usize;
                        let blocks =
                            [vec![0; size], vec![0xff; size], fill(size, 0), fill(size, 1)];
                        let block =
                            |index: usize| &blocks[usize::from(kinds >> (index % 8 * 2) & 3)];
                        (0..).flat_map(block).copied().take(length).collect()
                    }
                };
                vec![Call::Set { key: key.to_vec(), value, chunk_size, via }]
            }
            Kind::Delete => vec![Call::Delete { key: key.to_vec() }],
            Kind::Plain => vec![put(key.to_vec(), b"plain")],
            Kind::Age(generation) => {
                let record = Metadata { total_length: 0, chunk_count: 0, generation }.record();
                vec![Call::Delete { key: key.to_vec() }, put(model::metadata_key(key), &record)]
            }
            Kind::Crash { ahead, first, end } => {
                let generation =
                    model::active_generation(rows, key).unwrap_or(0).wrapping_add(ahead);
                (first..end)
                    .map(|index| put(model::chunk_key(key, generation, index), b"left"))
                    .collect()
            }
            Kind::Tamper(tampering, position) => {
                let Some((row, value)) = rows.range(model::namespace(key)).cycle().nth(position)
                else {
                    return Vec::new();
                };
                vec![tamper(tampering, row.clone(), value.clone())]
            }
        }
    }
}

fn tamper(tampering: Tampering, mut key: Vec<u8>, mut value: Vec<u8>) -> Call {
    match tampering {
        Tampering::Lengthen if value.len() < MAX_CHUNK_SIZE => value.push(b'+'),
        Tampering::FlipBit(bit) if !value.is_empty() => {
            let at = bit / 8 % value.len();
            value[at] ^= 1 << (bit % 8);
        }
        Tampering::Shorten => _ = value.pop(),
        Tampering::Insert => key.push(b'+'),
        _ => return clear_row(key),
    }
    Call::Put { key, value }
}
