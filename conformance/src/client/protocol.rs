//! The lines between Lockstep and a client's adapter. docs/client-adapters.md describes them.

use anyhow::{Context, Result, bail, ensure};
use lockstep_model::commands::{FALSE, md5_hex};
use lockstep_php::{Document, Scalar};
use lockstep_wire::encode::{self, CAS_VALUE_SLOT, VALUE_SLOT};

use crate::source::split_word;
use crate::wire::script::encoded;

pub(super) const GREETING: &str = "lockstep-client 1";

/// One method of a client. Each argument is canonical serialized text.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Call {
    Get { key: Vec<u8> },
    Set { key: Vec<u8>, value: Vec<u8> },
    Add { key: Vec<u8>, value: Vec<u8> },
    Increment { key: Vec<u8>, step: Vec<u8> },
    Cas { key: Vec<u8>, old: Vec<u8>, new: Vec<u8> },
    Delete { key: Vec<u8> },
}

/// What the adapter writes for one line.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Answer {
    Ok,
    Flag(bool),
    Value(Vec<u8>),
    Error(String),
    Unsupported,
}

/// `text` as `serialize` would write it, as the value in `slot` of something larger.
fn renumbered(text: &[u8], slot: u64) -> Result<Vec<u8>> {
    let (document, mut out) = (Document::parse(text)?, Vec::new());
    ensure!(document.trailing_bytes().is_empty(), "more follows the value");
    document.root().write(slot, &mut out)?;
    Ok(out)
}

/// `text` as `serialize` would write it.
pub(super) fn canonical(text: &[u8]) -> Result<Vec<u8>> {
    renumbered(text, 1).context("not a serialized value")
}

impl Call {
    pub fn new(name: &str, arguments: &[Vec<u8>]) -> Result<Self> {
        let arguments = arguments.iter().map(|text| canonical(text)).collect::<Result<Vec<_>>>()?;
        let at = |index: usize| arguments[index].clone();
        let starts = |index: usize, types: &[u8]| types.contains(&arguments[index][0]);
        let call = match (name, arguments.len()) {
            ("get", 1) => Call::Get { key: at(0) },
            ("delete", 1) => Call::Delete { key: at(0) },
            ("set", 2) => Call::Set { key: at(0), value: at(1) },
            ("add", 2) => Call::Add { key: at(0), value: at(1) },
            ("increment", 2) => {
                ensure!(starts(1, b"id"), "a step is an integer or a float");
                Call::Increment { key: at(0), step: at(1) }
            }
            ("cas", 3) => Call::Cas { key: at(0), old: at(1), new: at(2) },
            _ => bail!(
                "expected `get KEY`, `delete KEY`, `set KEY VALUE`, `add KEY VALUE`, `increment KEY STEP` or `cas KEY OLD NEW`"
            ),
        };
        ensure!(starts(0, b"is"), "a key is an integer or a string");
        Ok(call)
    }

    /// Its name and its arguments.
    pub fn words(&self) -> (&'static str, Vec<&[u8]>) {
        match self {
            Call::Get { key } => ("get", vec![key]),
            Call::Delete { key } => ("delete", vec![key]),
            Call::Set { key, value } => ("set", vec![key, value]),
            Call::Add { key, value } => ("add", vec![key, value]),
            Call::Increment { key, step } => ("increment", vec![key, step]),
            Call::Cas { key, old, new } => ("cas", vec![key, old, new]),
        }
    }

    pub fn name(&self) -> &'static str {
        self.words().0
    }

    pub fn line(&self) -> String {
        let (name, arguments) = self.words();
        arguments.iter().fold(name.to_owned(), |line, text| line + " " + &hex::encode(text)) + "\n"
    }

    pub fn parse(line: &str) -> Result<Self> {
        let (name, rest) = split_word(line);
        let arguments = rest.split_whitespace().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        Call::new(name, &arguments)
    }

    /// The payload that the stock clients send for it.
    pub fn stock_request(&self) -> Vec<u8> {
        let placed = |value: &[u8], slot| renumbered(value, slot).expect("it is canonical");
        encoded(|out| match self {
            Call::Get { key } => encode::get(key, out),
            Call::Delete { key } => encode::delete(key, out),
            Call::Set { key, value } => encode::set(key, &placed(value, VALUE_SLOT), out),
            Call::Add { key, value } => encode::add(key, &placed(value, VALUE_SLOT), out),
            Call::Increment { key, step } => encode::increment(key, step, out),
            Call::Cas { key, old, new } => {
                let digest = Scalar::string(md5_hex(old).as_bytes()).serialize();
                encode::cas(key, &digest, &placed(new, CAS_VALUE_SLOT), out)
            }
        })
    }

    /// What the client must make of `reply`.
    pub fn answer_to(&self, reply: &[u8]) -> Answer {
        match self {
            Call::Set { .. } | Call::Delete { .. } => Answer::Ok,
            Call::Add { .. } | Call::Cas { .. } => Answer::Flag(reply != FALSE),
            Call::Increment { .. } if reply == FALSE => Answer::Flag(false),
            Call::Increment { .. } | Call::Get { .. } => Answer::Value(reply.to_vec()),
        }
    }
}

impl Answer {
    /// A value comes out canonical: how an adapter spells it says nothing about its client.
    pub fn parse(line: &str) -> Option<Self> {
        Some(match split_word(line) {
            ("ok", "") => Answer::Ok,
            ("true", "") => Answer::Flag(true),
            ("false", "") => Answer::Flag(false),
            ("value", text) => {
                let text = hex::decode(text).ok()?;
                Answer::Value(canonical(&text).unwrap_or(text))
            }
            ("error", message) => Answer::Error(message.to_owned()),
            ("unsupported", _) => Answer::Unsupported,
            _ => return None,
        })
    }

    /// Its line, with a value spelled by `spell`.
    pub fn spelled(&self, spell: impl FnOnce(&[u8]) -> String) -> String {
        match self {
            Answer::Ok => "ok".to_owned(),
            Answer::Flag(flag) => flag.to_string(),
            Answer::Value(text) => format!("value {}", spell(text)),
            Answer::Error(message) => format!("error {message}"),
            Answer::Unsupported => "unsupported".to_owned(),
        }
    }
}
