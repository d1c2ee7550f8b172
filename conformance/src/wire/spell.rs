//! Steps as the lines of a vector, for saved failures and for reports.

use std::borrow::Cow;
use std::collections::HashMap;

use lockstep_model::commands::{NULL, md5_hex};
use lockstep_php::{Lexer, Scalar, Token};
use lockstep_wire::{encode, frame};

use super::script::{Action, Expectation, encoded};
use crate::namespace::Namespace;
use crate::text::{describe, split_argument};

/// Spells the steps of one script, in order.
#[derive(Debug)]
pub struct Speller<'n> {
    namespace: &'n Namespace,
    /// The short values seen so far, by digest, so that a `cas` can say which one it expects.
    digests: HashMap<Vec<u8>, String>,
}

const LONGEST_NAMED_VALUE: usize = 120;

impl<'n> Speller<'n> {
    /// For a script whose keys are in `namespace`.
    pub fn new(namespace: &'n Namespace) -> Self {
        let mut speller = Speller { namespace, digests: HashMap::new() };
        speller.value(NULL);
        speller
    }

    /// The line for `action`. An `either` gives only its opening line.
    pub fn line(&mut self, action: &Action) -> String {
        let line = match action {
            Action::On(name) => format!("on {}", self.text(name.as_bytes())),
            Action::Send(payload) => self.request(payload),
            Action::Write(bytes) => format!("write {}", self.stream(bytes)),
            Action::Cut(offsets, bytes) if offsets.len() + 1 == bytes.len() => {
                format!("cut every {}", self.stream(bytes))
            }
            Action::Cut(offsets, bytes) => format!(
                "cut {} {}",
                offsets.iter().map(usize::to_string).collect::<Vec<String>>().join(","),
                self.stream(bytes)
            ),
            Action::Pause(time) => format!("pause {}", time.as_millis()),
            Action::Disconnect => "disconnect".to_owned(),
            Action::Expect(Expectation::Reply(payload)) => format!("reply {}", self.value(payload)),
            Action::Expect(Expectation::Closed) => "closed".to_owned(),
            Action::Expect(Expectation::Refused) => "refused".to_owned(),
            Action::Expect(Expectation::Quiet) => "quiet".to_owned(),
            Action::Either(_) => "either".to_owned(),
        };
        line.trim_end().to_owned()
    }

    /// The line that sends `payload`.
    pub fn request(&mut self, payload: &[u8]) -> String {
        self.stock_request(payload).unwrap_or_else(|| format!("send {}", self.text(payload)))
    }

    fn text(&self, bytes: &[u8]) -> String {
        describe(bytes, self.namespace)
    }

    fn value(&mut self, bytes: &[u8]) -> String {
        let text = self.text(bytes);
        if text.len() <= LONGEST_NAMED_VALUE {
            self.digests.insert(md5_hex(bytes).into(), format!("<md5 {text}>"));
        }
        text
    }

    fn stream(&self, mut bytes: &[u8]) -> String {
        let mut text = String::new();
        while let Ok(Some(payload)) = frame::take(&mut bytes, usize::MAX) {
            text += &format!("<frame {}>", self.text(payload));
        }
        text + &self.text(bytes)
    }

    /// The short form, if there is one.
    fn stock_request(&mut self, payload: &[u8]) -> Option<String> {
        let StockRequest { name, key, md5, value } = StockRequest::parse(payload)?;
        let md5 = self.digests.get(&*md5).cloned().unwrap_or_else(|| self.text(&md5));
        let words = [name.to_owned(), self.text(key), md5];
        if words.iter().any(|word| !split_argument(word).1.is_empty()) {
            return None;
        }
        Some(
            words
                .into_iter()
                .chain([self.value(value)])
                .filter(|word| !word.is_empty())
                .collect::<Vec<String>>()
                .join(" "),
        )
    }
}

/// The parts of a payload that is laid out as the stock clients do it. Those that it lacks are empty.
#[derive(Debug)]
#[allow(missing_docs, reason = "the protocol's own names")]
pub struct StockRequest<'p> {
    pub name: &'static str,
    pub key: &'p [u8],
    pub md5: Cow<'p, [u8]>,
    /// Or the step.
    pub value: &'p [u8],
}

impl<'p> StockRequest<'p> {
    /// The parts, if encoding them again gives exactly `payload`.
    pub fn parse(payload: &'p [u8]) -> Option<Self> {
        let mut lexer = Lexer::new(payload);
        lexer.token().ok()?;
        let mut field = || {
            lexer.key().ok()?;
            let start = lexer.offset();
            let Token::Scalar(scalar) = lexer.token().ok()? else { return None };
            Some((scalar, &payload[start..lexer.offset()]))
        };
        let text = |(scalar, _)| if let Scalar::String(text) = scalar { Some(text) } else { None };
        let name = field().and_then(text)?;
        let md5 = if *name == *b"cas" { field().and_then(text)? } else { Cow::default() };
        let (_, key) = field()?;
        let value = lexer
            .key()
            .ok()
            .and_then(|_| payload.get(lexer.offset()..payload.len() - 1))
            .unwrap_or_default();
        let (name, again) = match (&*name, value.is_empty()) {
            (b"get", true) => ("get", encoded(|out| encode::get(key, out))),
            (b"delete", true) => ("delete", encoded(|out| encode::delete(key, out))),
            (b"set", false) => ("set", encoded(|out| encode::set(key, value, out))),
            (b"add", false) => ("add", encoded(|out| encode::add(key, value, out))),
            (b"increment", false) => {
                ("increment", encoded(|out| encode::increment(key, value, out)))
            }
            (b"cas", false) if !md5.is_empty() => {
                let digest = Scalar::string(&md5).serialize();
                ("cas", encoded(|out| encode::cas(key, &digest, value, out)))
            }
            _ => return None,
        };
        (again == payload).then_some(StockRequest { name, key, md5, value })
    }
}
