//! Steps as the lines of a vector, for saved failures and for reports.

use std::collections::HashMap;

use lockstep_model::commands::{NULL, md5_hex};
use lockstep_model::frame::take_payloads;
use lockstep_model::stock::StockRequest;

use super::script::{Action, Expectation};
use crate::namespace::Namespace;
use crate::run::{Role, Shown, Turn};
use crate::text::{describe, describe_word, php_call, php_literal};

const LONGEST_NAMED_VALUE: usize = 120;

/// Prints the steps of one script, in order.
pub struct Printer<'n> {
    namespace: &'n Namespace,
    /// The short values seen so far, by digest, so that a `cas` can say which one it expects.
    digests: HashMap<Vec<u8>, Vec<u8>>,
}

impl<'n> Printer<'n> {
    pub fn new(namespace: &'n Namespace) -> Self {
        Printer { namespace, digests: [(md5_hex(NULL).into(), NULL.to_vec())].into() }
    }

    /// The line for `action`. An `either` gives only its opening line.
    pub fn line(&mut self, action: &Action) -> String {
        let line = match action {
            Action::On(name) => format!("on {}", self.text(name.as_bytes())),
            Action::Send(payload) => self.request_line(payload),
            Action::Write(bytes) => format!("write {}", self.stream(bytes)),
            Action::Cut(offsets, bytes) if offsets.len() + 1 == bytes.len() => {
                format!("cut every {}", self.stream(bytes))
            }
            Action::Cut(offsets, bytes) => {
                let offsets = Vec::from_iter(offsets.iter().map(usize::to_string));
                format!("cut {} {}", offsets.join(","), self.stream(bytes))
            }
            Action::Pause(time) => format!("pause {}", time.as_millis()),
            Action::HalfClose => "half-close".to_owned(),
            Action::Disconnect => "disconnect".to_owned(),
            Action::Expect(Expectation::Reply(payload)) => format!("reply {}", self.value(payload)),
            Action::Expect(Expectation::Closed) => "closed".to_owned(),
            Action::Expect(Expectation::Refused) => "refused".to_owned(),
            Action::Expect(Expectation::Quiet) => "quiet".to_owned(),
            Action::Either(_) => "either".to_owned(),
        };
        line.trim_end().to_owned()
    }

    /// The same, for a report.
    pub fn turn(&mut self, action: &Action) -> Turn {
        let (role, php) = match action {
            Action::Send(payload) => return Turn(Role::Request, self.request(payload)),
            Action::Expect(Expectation::Reply(it)) => {
                (Role::Reply, php_literal(it, self.namespace))
            }
            Action::Expect(_) => (Role::Reply, None),
            Action::On(_) => (Role::Remark, None),
            _ => (Role::Request, None),
        };
        Turn(role, Shown::cut(self.line(action), php))
    }

    /// A request for a report, with the call of a PHP client that sends it.
    pub fn request(&mut self, payload: &[u8]) -> Shown {
        let call = |StockRequest { name, key, md5, value }| {
            let old = if name == "cas" { &self.digests.get(&*md5)?[..] } else { b"" };
            php_call(
                name,
                [key, old, value].into_iter().filter(|it| !it.is_empty()),
                self.namespace,
            )
        };
        let php = StockRequest::parse(payload).and_then(call);
        Shown::cut(self.request_line(payload), php.or_else(|| php_literal(payload, self.namespace)))
    }

    fn request_line(&mut self, payload: &[u8]) -> String {
        let Some(StockRequest { name, key, md5, value }) = StockRequest::parse(payload) else {
            return format!("send {}", self.text(payload));
        };
        let named = self.digests.get(&*md5).map(|value| format!("<md5 {}>", self.text(value)));
        let md5 = named.unwrap_or_else(|| describe_word(&md5, self.namespace));
        let words = [name.to_owned(), describe_word(key, self.namespace), md5, self.value(value)];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }

    fn text(&self, bytes: &[u8]) -> String {
        describe(bytes, self.namespace)
    }

    fn value(&mut self, bytes: &[u8]) -> String {
        let text = self.text(bytes);
        if text.len() <= LONGEST_NAMED_VALUE {
            self.digests.insert(md5_hex(bytes).into(), bytes.to_vec());
        }
        text
    }

    fn stream(&self, mut bytes: &[u8]) -> String {
        let frames = take_payloads(&mut bytes).map(|it| format!("<frame {}>", self.text(it)));
        frames.collect::<String>() + &self.text(bytes)
    }
}
