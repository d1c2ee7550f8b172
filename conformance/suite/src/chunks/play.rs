//! Running steps one after the other, and explaining the first that goes wrong.

use lockstep_model::chunks::Rows;

use super::library::Caller;
use super::print::Printer;
use super::protocol::{Answer, Call};
use super::step::{Allowed, Step, due_rows};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::run::{Failure, Judged, Role, Shown, Turn, Verdict};

const SHOWN_ROWS: usize = 4;

pub(super) struct Play<'p> {
    caller: &'p mut Caller,
    namespace: &'p Namespace,
    /// The calls so far but those for rows, each with its answer if that is known.
    pub transcript: Vec<(Call, Option<Answer>)>,
}

impl<'p> Play<'p> {
    pub fn new(caller: &'p mut Caller, namespace: &'p Namespace) -> Self {
        Self { caller, namespace, transcript: Vec::new() }
    }

    pub async fn step(&mut self, step: &Step) -> Judged {
        let (answer, last) = (self.call(step).await?, self.last_value(step));
        let allowed = step
            .allowed
            .iter()
            .map(|it| last.as_ref().filter(|_| *it == Allowed::Last).unwrap_or(it));
        let allowed = Vec::from_iter(allowed);
        if !allowed.iter().any(|allowed| allowed.admits(&answer, self.namespace)) {
            return Err(self.failed(step, self.explain(&step.call, &allowed, &answer)));
        }
        let is_shown = !matches!(step.call, Call::Rows { .. });
        self.transcript.extend(is_shown.then(|| (step.call.clone(), Some(answer))));
        Ok(())
    }

    /// Makes the call of `step`, and leaves its answer to be judged.
    pub async fn call(&mut self, step: &Step) -> Judged<Answer> {
        (!interrupt::requested()).ok_or(Verdict::CutShort)?;
        match self.caller.call(&step.call).await.map_err(|failure| self.failed(step, *failure))? {
            Answer::Unknown(_) => {
                Err(Verdict::Unknown("the database lost the result of a commit".to_owned()))
            }
            Answer::Unsupported => Err(Verdict::Skipped(
                "left out, as the adapter does not offer `set-both`".to_owned(),
            )),
            answer => Ok(answer),
        }
    }

    /// What [`Allowed::Last`] stands for, if `step` has it.
    fn last_value(&self, step: &Step) -> Option<Allowed> {
        let (Call::Get { key: read, .. }, true) =
            (&step.call, step.allowed.contains(&Allowed::Last))
        else {
            return None;
        };
        let left = self.transcript.iter().rev().find_map(|entry| match entry {
            (Call::Set { key, value, .. }, Some(Answer::Ok)) if key == read => {
                Some(Answer::Value(value.clone()))
            }
            (Call::SetBoth { keys, value }, Some(Answer::Ok)) if keys.contains(read) => {
                Some(Answer::Value(value.clone()))
            }
            (Call::Delete { key }, Some(Answer::Ok)) if key == read => Some(Answer::Missing),
            _ => None,
        });
        Some(Allowed::Exactly(left.unwrap_or(Answer::Missing)))
    }

    fn failed(&self, step: &Step, failure: Failure) -> Verdict {
        let (printer, mut turns) = (Printer(self.namespace), Vec::new());
        for (call, answer) in &self.transcript {
            turns.extend([Ok(call)].into_iter().chain(answer.as_ref().map(Err)));
        }
        turns.push(Ok(&step.call));
        let exchange = Turn::last_of(&turns, |turn| match turn {
            Ok(call) => Turn(Role::Request, Shown::cut(printer.call(call), None)),
            Err(answer) => Turn(Role::Reply, Shown::cut(printer.answer(answer), None)),
        });
        Failure { exchange, line: step.line, ..failure }.into()
    }

    fn explain(&self, call: &Call, allowed: &[&Allowed], answer: &Answer) -> Failure {
        let printer = Printer(self.namespace);
        let mut failure = Failure::new(match (call, answer) {
            (Call::Rows { .. }, Answer::Rows(_)) => "the stored rows are wrong",
            (Call::Get { .. }, Answer::Corrupted(_)) => "the value reads as corrupted",
            (Call::Get { .. }, _) if allowed == [&Allowed::Corrupted] => {
                "the corruption goes unnoticed"
            }
            (Call::Get { .. }, _) => "the read gives the wrong result",
            (_, Answer::Ok) => "the call is accepted",
            _ => "the call is refused wrongly",
        });
        if let ([Allowed::Rows(rows, swapped)], Answer::Rows(actual)) = (allowed, answer) {
            return explain_rows(failure, printer, &due_rows(rows, swapped, actual), actual);
        }
        for allowed in allowed {
            failure = failure.expected(Shown::cut(printer.allowed(allowed), None));
        }
        let failure = failure.actual(Shown::cut(printer.answer(answer), None));
        // What follows a colon is a message, which is never judged.
        let failure = failure.answering(printer.answer(answer).split(": ").take(1).collect());
        match (allowed, answer) {
            ([Allowed::Exactly(Answer::Value(due)), ..], Answer::Value(came)) => {
                failure.parting("differs", [due, came], self.namespace)
            }
            _ => failure,
        }
    }
}

fn explain_rows(mut failure: Failure, printer: Printer<'_>, due: &Rows, actual: &Rows) -> Failure {
    for (label, rows, others) in [("lacks", due, actual), ("has", actual, due)] {
        let mut odd = rows.iter().filter(|(key, value)| others.get(*key) != Some(value));
        for (key, value) in odd.by_ref().take(SHOWN_ROWS) {
            failure =
                failure.detail(label, Shown::cut(printer.pair(key, value), None).after("row"));
        }
        if let more @ 1.. = odd.count() {
            failure = failure.detail(label, format!("{more} more rows"));
        }
    }
    failure
}
