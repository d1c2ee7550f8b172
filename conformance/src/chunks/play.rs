//! Running steps one after the other, and explaining the first that goes wrong.

use std::collections::HashMap;

use lockstep_model::chunks::Rows;

use super::library::Client;
use super::protocol::{Answer, Call};
use super::step::{Allowed, Speller, Step};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::suite::Verdict;
use crate::text::abbreviate;

const WIDTH: usize = 160;
const SHOWN_CALLS: usize = 16;
const SHOWN_ROWS: usize = 4;

/// The result of part of a case: an error is the verdict that ends it early.
pub(super) type Judged<T = ()> = Result<T, Verdict>;

pub(super) fn failed(failure: Failure) -> Verdict {
    Verdict::Failed(Box::new(failure))
}

pub(super) fn unless_interrupted() -> Judged {
    if interrupt::requested() {
        Err(Verdict::Unknown("not run: interrupted".to_owned()))
    } else {
        Ok(())
    }
}

pub(super) struct Play<'p, 'c> {
    pub client: &'p mut Client<'c>,
    pub namespace: &'p Namespace,
    /// The vector file, for a failure's location.
    pub file: Option<&'p str>,
    /// The calls so far that may have changed something.
    writes: Vec<Call>,
    acknowledged: HashMap<Vec<u8>, Answer>,
}

impl<'p, 'c> Play<'p, 'c> {
    pub fn new(client: &'p mut Client<'c>, namespace: &'p Namespace) -> Self {
        Self { client, namespace, file: None, writes: Vec::new(), acknowledged: HashMap::new() }
    }

    pub async fn step(&mut self, step: Step) -> Judged<Answer> {
        let answer = self.call(&step).await?;
        self.judge(step, answer)
    }

    /// The first half of [`Play::step`], for where the answer decides what is allowed.
    pub async fn call(&mut self, step: &Step) -> Judged<Answer> {
        unless_interrupted()?;
        match self.client.call(&step.call).await {
            Ok(Answer::Unknown(_)) => {
                Err(Verdict::Unknown("the database lost the result of a commit".to_owned()))
            }
            Ok(answer) => Ok(answer),
            Err(cause) => {
                let log = std::mem::take(&mut self.client.log);
                Err(failed(Failure { log, ..self.failure(format!("{cause:#}"), step) }))
            }
        }
    }

    pub fn judge(&mut self, mut step: Step, answer: Answer) -> Judged<Answer> {
        if let Call::Get { key, .. } = &step.call {
            for allowed in step.allowed.iter_mut().filter(|allowed| **allowed == Allowed::Last) {
                *allowed = Allowed::Exactly(
                    self.acknowledged.get(key).cloned().unwrap_or(Answer::Missing),
                );
            }
        }
        if !step.allowed.iter().any(|allowed| allowed.admits(&answer, self.namespace)) {
            return Err(failed(self.explain(&step, &answer)));
        }
        match (&step.call, &answer) {
            (Call::Set { key, value, .. }, Answer::Ok) => {
                _ = self.acknowledged.insert(key.clone(), Answer::Value(value.clone()))
            }
            (Call::Delete { key }, Answer::Ok) => _ = self.acknowledged.remove(key),
            (Call::Get { .. } | Call::Rows { .. }, _) => return Ok(answer),
            _ => {}
        }
        self.writes.push(step.call);
        Ok(answer)
    }

    /// Adds to the exchange a call that was made some other way.
    pub fn note(&mut self, call: Call) {
        self.writes.push(call);
    }

    fn failure(&self, summary: String, step: &Step) -> Failure {
        let hidden = self.writes.len().saturating_sub(SHOWN_CALLS);
        let calls = self.writes[hidden..].iter().chain([&step.call]);
        let spelled = calls.map(|call| abbreviate(&Speller(self.namespace).call(call), WIDTH));
        Failure {
            location: self.file.zip(step.line).map(|(file, line)| format!("{file}:{line}")),
            exchange: (hidden > 0)
                .then(|| format!("# {hidden} earlier calls"))
                .into_iter()
                .chain(spelled)
                .collect(),
            ..Failure::new(summary)
        }
    }

    fn explain(&self, step: &Step, answer: &Answer) -> Failure {
        let speller = Speller(self.namespace);
        let summary = match (&step.call, answer) {
            (Call::Rows { .. }, Answer::Rows(_)) => "the stored rows are wrong",
            (Call::Get { .. }, Answer::Corrupted(_)) => "the value reads as corrupted",
            (Call::Get { .. }, _) if step.allowed == [Allowed::Corrupted] => {
                "the corruption goes unnoticed"
            }
            (Call::Get { .. }, _) => "the read gives the wrong result",
            (_, Answer::Ok) => "the call is accepted",
            _ => "the call is refused wrongly",
        };
        let mut failure = self.failure(summary.to_owned(), step);
        if let ([Allowed::Exactly(Answer::Rows(expected))], Answer::Rows(actual)) =
            (&step.allowed[..], answer)
        {
            explain_rows(&mut failure, speller, expected, actual);
            return failure;
        }
        let expected: Vec<String> = step
            .allowed
            .iter()
            .map(|allowed| abbreviate(&speller.allowed(allowed), WIDTH))
            .collect();
        failure.detail("expected", expected.join(", or "));
        failure.detail("actual", abbreviate(&speller.answer(answer), 2 * WIDTH));
        if let ([Allowed::Exactly(Answer::Value(expected)), ..], Answer::Value(actual)) =
            (&step.allowed[..], answer)
        {
            let same =
                expected.iter().zip(actual).take_while(|(left, right)| left == right).count();
            failure.detail(
                "differs",
                format!("at byte {same}; expected {} bytes, got {}", expected.len(), actual.len()),
            );
        }
        failure
    }
}

fn explain_rows(failure: &mut Failure, speller: Speller<'_>, expected: &Rows, actual: &Rows) {
    for (label, rows, others) in [("lacks", expected, actual), ("has", actual, expected)] {
        let odd: Vec<_> =
            rows.iter().filter(|(key, value)| others.get(*key) != Some(value)).collect();
        for (key, value) in odd.iter().take(SHOWN_ROWS) {
            let [key, value] =
                [key, value].map(|bytes| abbreviate(&speller.bytes(bytes), WIDTH / 2));
            failure.detail(label, format!("row {key} {value}"));
        }
        if odd.len() > SHOWN_ROWS {
            failure.detail(label, format!("{} more rows", odd.len() - SHOWN_ROWS));
        }
    }
}
