//! The mistakes that ports to other languages commonly make.

use lockstep_model::commands::Command::{Add, Cas, Delete, Increment, Set};
use lockstep_model::commands::{FALSE, NULL};
use lockstep_model::frame::Framing::V1;
use lockstep_model::frame::HEADER_BYTES;
use lockstep_model::stock::StockRequest;
use lockstep_php::{Document, Key, Scalar};

use super::data::scalar;
use super::{Fault, replace_first, sequential};
use crate::connection::Event::Read;
use crate::connection::Hook::{Event, Step, Value};

pub(super) const FAULTS: &[Fault] = &[
    sequential(
        "increment-creates-key",
        "increment takes a missing key for 0",
        Step(|step| {
            if matches!(step.command, Increment { .. }) && step.entry.value == NULL {
                step.run_on(b"i:0;");
            }
        }),
    ),
    sequential(
        "null-counts-as-present",
        "add fails on a key that was set to null",
        Step(|step| match step.command {
            Add { .. } if !step.entry.memo.is_empty() => {
                (step.reply, step.write) = (FALSE.into(), None)
            }
            Delete => step.entry.memo.clear(),
            _ if step.write.is_some() => step.entry.memo = vec![1],
            _ => {}
        }),
    ),
    sequential(
        "length-in-characters",
        "a string is answered with its length in characters",
        Step(|step| {
            if let Some(Scalar::String(bytes)) = scalar(&step.reply)
                && let Ok(text) = str::from_utf8(&bytes)
            {
                step.reply = format!("s:{}:\"{text}\";", text.chars().count()).into();
            }
        }),
    ),
    sequential(
        "digest-of-text-as-sent",
        "cas takes its digest over the bytes that were sent",
        Step(|step| {
            if matches!(step.command, Cas { .. }) && !step.entry.memo.is_empty() {
                step.run_on(&step.entry.memo.clone());
            }
            if step.write.is_some() {
                let is_stored = matches!(step.command, Set { .. } | Add { .. } | Cas { .. });
                let sent = StockRequest::parse(&step.connection.payload).filter(|_| is_stored);
                step.entry.memo = sent.map(|request| request.value.to_vec()).unwrap_or_default();
            }
        }),
    ),
    sequential(
        "short-read",
        "a payload is whatever one read brings",
        Event(|connection, event| {
            let (input, mut start) = (&mut connection.input, 0);
            while let (Read(_), Some(length @ HEADER_BYTES..)) =
                (&event, V1.claimed_length(&input[start..]))
            {
                let left = input.len() - start;
                if length > left {
                    let header = V1.header(left - HEADER_BYTES);
                    let is_begun = left > HEADER_BYTES && length <= V1.max_request_bytes();
                    return input[start..]
                        .iter_mut()
                        .zip(header)
                        .filter(|_| is_begun)
                        .for_each(|(old, new)| *old = new);
                }
                start += length;
            }
        }),
    ),
    sequential(
        "nearly-a-list-sorted",
        "an array with the keys from 0 up is kept as a list, whatever their order",
        Value(|value| {
            let Some(document) =
                (value.len() < 1000).then(|| Document::parse(value).ok()).flatten()
            else {
                return;
            };
            let entry = |index: usize| {
                let mut entries = document.root().entries();
                let (_, found) = entries.find(|(key, _)| **key == Key::Int(index as i64))?;
                Some([format!("i:{index};").into(), found.scalar()?.serialize()].concat())
            };
            let count = document.root().entries().len();
            if let (b'a', Some(entries)) =
                (value[0], (0..count).map(entry).collect::<Option<Vec<_>>>())
            {
                *value = [format!("a:{count}:{{").as_bytes(), &entries.concat(), b"}"].concat();
            }
        }),
    ),
    sequential(
        "float-kept-in-32-bits",
        "a fraction that fits 32 bits is printed with the digits of that width",
        Value(|value| {
            if let Some(Scalar::Float(float)) = scalar(value)
                && f64::from(float as f32) == float
                && float.abs() < 1.0
            {
                *value =
                    Scalar::Float((float as f32).to_string().parse().unwrap_or(float)).serialize();
            }
        }),
    ),
    sequential(
        "word-none-is-null",
        "the string \"None\" is taken for null",
        Value(|value| replace_first(value, b"s:4:\"None\";", NULL)),
    ),
];
