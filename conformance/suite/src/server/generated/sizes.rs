//! Sizes on and around the boundaries that an implementation may have, and values of those sizes.

use lockstep_model::frame::HEADER_BYTES;
use lockstep_php::{Scalar, Token};
use proptest::num::usize::BinarySearch;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::TestRunner;

use crate::text::fill;

/// A value that is mostly its size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bulk {
    pub shape: Shape,
    pub size: usize,
    pub seed: u8,
}

/// What a [`Bulk`] is made of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// A string that makes this measure exactly the size.
    Binary(Measure),
    /// A string of one byte, so many times.
    Uniform,
    /// A string of so many bytes of two-byte UTF-8.
    Cyrillic,
    /// A string of so many digits, and so a number.
    Digits,
    /// An array with a string of that length in the middle.
    Wrapped,
    /// A list of so many integers.
    List,
    /// An array with so many string keys, not in order.
    Map,
    /// A list of so many objects, and a reference to the last.
    Objects,
    /// Arrays nested so deep.
    Nested,
}

/// Which length is made exact.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Measure {
    String,
    Value,
    ReplyFrame,
    Payload,
    RequestFrame,
}

/// Every measure.
pub const MEASURES: [Measure; 5] =
    [Measure::String, Measure::Value, Measure::ReplyFrame, Measure::Payload, Measure::RequestFrame];

impl Bulk {
    /// The canonical text, for a request whose payload has `envelope_bytes` besides it.
    pub fn text(self, envelope_bytes: usize) -> Vec<u8> {
        let Bulk { shape, size, seed } = self;
        let string = |bytes: &[u8]| Scalar::string(bytes).serialize();
        let array = |count: usize, entry: &dyn Fn(usize) -> String| {
            let mut text = Vec::new();
            Token::Array(count as u64).write(&mut text);
            (0..count).for_each(|index| text.extend_from_slice(entry(index).as_bytes()));
            text.push(b'}');
            text
        };
        match shape {
            Shape::Binary(measure) => {
                string(&fill(string_length(measure, size, envelope_bytes), seed.into()))
            }
            Shape::Uniform => string(&vec![[b'x', 0, 0xff, b' '][usize::from(seed % 4)]; size]),
            Shape::Cyrillic => string(("x".repeat(size % 2) + &"я".repeat(size / 2)).as_bytes()),
            Shape::Digits => string(("0".repeat(size) + &seed.to_string()).as_bytes()),
            Shape::Wrapped => {
                [b"a:3:{i:0;i:1;i:1;", &string(&fill(size, seed.into()))[..], b"i:2;d:0.5;}"]
                    .concat()
            }
            Shape::List => {
                array(size, &|index| format!("i:{index};i:{};", (index + usize::from(seed)) % 7))
            }
            Shape::Map => array(size, &|index| {
                format!("s:6:\"k{:05x}\";i:{seed};", (index * 40_503) % (1 << 20))
            }),
            Shape::Objects if size > 0 => array(size + 1, &|index| {
                if index < size {
                    format!("i:{index};O:1:\"A\":0:{{}}")
                } else {
                    format!("i:{index};r:{};", size + 1)
                }
            }),
            Shape::Objects | Shape::Nested => {
                format!("{}i:{seed};{}", "a:1:{i:0;".repeat(size), "}".repeat(size)).into_bytes()
            }
        }
    }
}

/// The longest string that keeps `measure` within `size`.
fn string_length(measure: Measure, size: usize, envelope_bytes: usize) -> usize {
    let value_bytes = size.saturating_sub(match measure {
        Measure::String => return size,
        Measure::Value => 0,
        Measure::ReplyFrame => HEADER_BYTES,
        Measure::Payload => envelope_bytes,
        Measure::RequestFrame => envelope_bytes + HEADER_BYTES,
    });
    (0..value_bytes)
        .rev()
        .find(|length| length + format!("s:{length}:\"\";").len() <= value_bytes)
        .unwrap_or(0)
}

/// Powers of two and of ten, multiples of FoundationDB's chunk and of common buffers, and the caps.
pub fn boundaries(most: usize) -> Vec<usize> {
    let others = [
        1460, 1500, 5000, 12_288, 24_576, 50_000, 65_483, 87_380, 196_608, 200_000, 250_000,
        300_000, 500_000, 8_000_000,
    ];
    let mut all: Vec<usize> = (3..24)
        .map(|bits| 1 << bits)
        .chain((1..8).map(|digits| 10usize.pow(digits)))
        .chain(others)
        .filter(|size| *size <= most)
        .collect();
    all.sort_unstable();
    all
}

/// A number that shrinks by bisection towards 0, however it was picked.
#[derive(Debug)]
pub struct Bisected<S>(pub S);

impl<S: Strategy<Value = usize>> Strategy for Bisected<S> {
    type Tree = BinarySearch;
    type Value = usize;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(BinarySearch::new(self.0.new_tree(runner)?.current()))
    }
}

/// A size of about `most` at most: near a boundary, or anywhere on a logarithmic scale.
pub fn around_boundaries(most: usize) -> BoxedStrategy<usize> {
    let near = (select(boundaries(most)), -2..=2isize)
        .prop_map(|(boundary, offset)| boundary.saturating_add_signed(offset));
    Bisected(prop_oneof![3 => near, 2 => (0.0..(most as f64).ln()).prop_map(|power| power.exp() as usize)]).boxed()
}

/// A value of one of `shapes`, with a size from `size`.
pub fn bulk(
    shapes: Vec<Shape>,
    size: impl Strategy<Value = usize> + 'static,
) -> BoxedStrategy<Bulk> {
    (select(shapes), size, 0..251u8)
        .prop_map(|(shape, size, seed)| Bulk { shape, size, seed })
        .boxed()
}

/// A string of about `most` bytes at most.
pub fn large_string(most: usize, is_live: bool) -> BoxedStrategy<Bulk> {
    let shapes = MEASURES.map(Shape::Binary).into_iter().chain([
        Shape::Uniform,
        Shape::Cyrillic,
        Shape::Digits,
        Shape::Wrapped,
    ]);
    // The guard counts an array at several times its text.
    let fits = move |bulk: Bulk| match bulk.shape {
        Shape::Wrapped if is_live => Bulk { size: bulk.size.min(most / 8), ..bulk },
        _ => bulk,
    };
    bulk(shapes.collect(), around_boundaries(most)).prop_map(fits).boxed()
}

#[cfg(test)]
mod tests {
    use lockstep_php::Document;

    use super::*;

    #[test]
    fn each_measure_is_met_exactly() {
        let length = |measure: Measure| {
            Bulk { shape: Shape::Binary(measure), size: 4096, seed: 0 }.text(80).len()
        };
        assert_eq!(MEASURES.map(length), [4106, 4096, 4092, 4016, 4012]);
    }

    #[test]
    fn every_shape_is_canonical() {
        for shape in [
            Shape::Uniform,
            Shape::Cyrillic,
            Shape::Digits,
            Shape::Wrapped,
            Shape::List,
            Shape::Map,
            Shape::Objects,
            Shape::Nested,
        ] {
            for size in [0, 1, 1001] {
                let text = Bulk { shape, size, seed: 3 }.text(0);
                assert_eq!(
                    Document::parse(&text).unwrap().root().serialize().unwrap(),
                    text,
                    "{shape:?}"
                );
            }
        }
    }
}
