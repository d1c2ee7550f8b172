//! The lines between Lockstep and a client's adapter. docs/judge-a-client.md describes them.

use anyhow::{Context, Result, ensure};
use lockstep_model::commands::{FALSE, md5_hex};
use lockstep_model::stock::{self, CAS_VALUE_SLOT, VALUE_SLOT};
use lockstep_php::Document;

use crate::text::split_word;

pub const GREETING: &str = "lockstep-client 1";

/// Each method of a client, and how many arguments it takes.
const METHODS: [(&str, usize); 6] =
    [("get", 1), ("delete", 1), ("set", 2), ("add", 2), ("increment", 2), ("cas", 3)];
const USAGE: &str = "expected `get KEY`, `delete KEY`, `set KEY VALUE`, `add KEY VALUE`, `increment KEY STEP` or `cas KEY OLD NEW`";

/// One method of a client. Each argument is canonical serialized text, and the first is the key.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub name: &'static str,
    pub arguments: Vec<Vec<u8>>,
}

/// What the adapter writes for one line.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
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
fn canonical(text: &[u8]) -> Result<Vec<u8>> {
    renumbered(text, 1).context("not a serialized value")
}

impl Call {
    pub fn arity(name: &str) -> Option<usize> {
        METHODS.into_iter().find(|(known, _)| *known == name).map(|(_, count)| count)
    }

    pub fn new(name: &str, arguments: &[Vec<u8>]) -> Result<Self> {
        let arguments = arguments.iter().map(|text| canonical(text)).collect::<Result<Vec<_>>>()?;
        let (name, _) =
            METHODS.into_iter().find(|it| *it == (name, arguments.len())).context(USAGE)?;
        ensure!(
            name != "increment" || b"id".contains(&arguments[1][0]),
            "a step is an integer or a float"
        );
        ensure!(b"is".contains(&arguments[0][0]), "a key is an integer or a string");
        Ok(Call { name, arguments })
    }

    pub fn line(&self) -> String {
        format!(
            "{} {}\n",
            self.name,
            Vec::from_iter(self.arguments.iter().map(hex::encode)).join(" ")
        )
    }

    pub fn parse(line: &str) -> Result<Self> {
        let (name, rest) = split_word(line);
        let arguments = rest.split_whitespace().map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        Call::new(name, &arguments)
    }

    /// The payload that the stock clients send for it.
    pub fn stock_request(&self) -> Vec<u8> {
        let placed = |value: &[u8], slot| renumbered(value, slot).expect("it is canonical");
        match (self.name, &self.arguments[..]) {
            ("get", [key]) => stock::get(key),
            ("set", [key, value]) => stock::set(key, &placed(value, VALUE_SLOT)),
            ("add", [key, value]) => stock::add(key, &placed(value, VALUE_SLOT)),
            ("increment", [key, step]) => stock::increment(key, step),
            ("cas", [key, old, new]) => {
                stock::cas(key, md5_hex(old).as_bytes(), &placed(new, CAS_VALUE_SLOT))
            }
            (_, arguments) => stock::delete(&arguments[0]),
        }
    }

    /// What the client must make of `reply`.
    pub fn answer_to(&self, reply: &[u8]) -> Answer {
        match self.name {
            "set" | "delete" => Answer::Ok,
            "add" | "cas" => Answer::Flag(reply != FALSE),
            "increment" if reply == FALSE => Answer::Flag(false),
            _ => Answer::Value(reply.to_vec()),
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

    pub fn line(&self) -> String {
        match self {
            Answer::Ok => "ok".to_owned(),
            Answer::Flag(flag) => flag.to_string(),
            Answer::Value(text) => format!("value {}", hex::encode(text)),
            Answer::Error(message) => format!("error {message}"),
            Answer::Unsupported => "unsupported".to_owned(),
        }
    }
}
