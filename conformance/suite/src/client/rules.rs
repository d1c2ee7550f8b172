//! The rules that hold for every call, whatever the case.
//!
//! A request is judged by what it means to the reference model, so a client may write it in any way
//! that the servers accept. It may also repeat a read, or a write that was refused.

use lockstep_model::commands::Command;
use lockstep_model::request::{Request, interpret};

use super::protocol::{Answer, Call};
use super::script::Trick;
use super::servers::Arrival;
use super::transcript::show_answer;
use crate::namespace::Namespace;
use crate::run::{Failure, Judged, Shown};
use crate::server::mistakes;
use crate::server::print::Printer;
use crate::text::describe;

/// A call, and the arrivals that were its request.
#[derive(Debug)]
struct Made {
    call: Call,
    stock: Vec<u8>,
    request: Request,
    arrivals: Vec<usize>,
}

/// The calls of one case.
#[derive(Debug)]
pub(super) struct CallRules<'n> {
    namespace: &'n Namespace,
    servers: usize,
    made: Vec<Made>,
    /// Where the current calls start in `made`.
    current: usize,
    /// How many arrivals have been judged.
    seen: usize,
    /// The latest harmless request that no current call stands for.
    stray: Option<usize>,
    /// A request that was right, but not written as the stock clients write it.
    pub unusual_request: Option<String>,
}

fn is_write(request: &Request) -> bool {
    matches!(request, Request::Command { command, .. } if *command != Command::Get)
}

/// An unknown command changes nothing, and a client may use one to find the end of a pipeline.
fn is_harmless(request: &Request) -> bool {
    match request {
        Request::Refused(reply) => !reply.ends_with(br#""bad request";"#),
        Request::Failed => false,
        other => !is_write(other),
    }
}

impl<'n> CallRules<'n> {
    pub fn new(namespace: &'n Namespace, servers: usize) -> Self {
        CallRules {
            namespace,
            servers,
            made: Vec::new(),
            current: 0,
            seen: 0,
            stray: None,
            unusual_request: None,
        }
    }

    /// Starts on the next calls, and gives the requests that they stand for.
    pub fn expect(&mut self, calls: &[Call]) -> Vec<Request> {
        (self.current, self.stray) = (self.made.len(), None);
        self.made.extend(calls.iter().map(|call| {
            let stock = call.stock_request();
            Made { call: call.clone(), request: interpret(&stock), stock, arrivals: Vec::new() }
        }));
        self.made[self.current..].iter().map(|made| made.request.clone()).collect()
    }

    /// Judges the requests that have arrived since the last time.
    pub fn requests(&mut self, arrivals: &[Arrival]) -> Judged {
        let fresh = std::mem::replace(&mut self.seen, arrivals.len())..arrivals.len();
        fresh.into_iter().try_for_each(|index| self.request(index, arrivals))
    }

    fn request(&mut self, index: usize, arrivals: &[Arrival]) -> Judged {
        let arrival = &arrivals[index];
        let carried_out =
            |made: &Made| made.arrivals.iter().filter(|&&at| arrivals[at].reply.is_some()).count();
        // A write may still arrive after its call has failed.
        let first = if is_write(&arrival.request) { 0 } else { self.current };
        let owners = self.made[first..].iter_mut().filter(|made| made.request == arrival.request);
        let Some(made) = owners.rev().min_by_key(|made| carried_out(made)) else {
            self.stray = Some(index);
            return if is_harmless(&arrival.request) {
                Ok(())
            } else {
                self.wrong_request(arrival)
            };
        };
        made.arrivals.push(index);
        if arrival.payload != made.stock {
            self.unusual_request
                .get_or_insert_with(|| Shown::bytes(&arrival.payload, self.namespace).text);
        }
        let name = made.call.name;
        if is_write(&made.request) && carried_out(made) > 1 {
            return Err(Failure::new(format!(
                "one `{name}` was sent twice, and carried out twice"
            ))
            .into());
        }
        let Request::Command { key, .. } = &made.request else { return Ok(()) };
        let (crc, servers) = (crc32fast::hash(key), self.servers);
        let due = crc as usize % servers;
        if arrival.server == due {
            return Ok(());
        }
        let expected =
            format!("server {due}, counted from 0: the key's crc32 is {crc}, modulo {servers}");
        let failure = Failure::new(format!("`{name}` went to the wrong server")).expected(expected);
        Err(failure.actual(format!("server {}", arrival.server)).into())
    }

    fn wrong_request(&self, Arrival { payload, .. }: &Arrival) -> Judged {
        let (current, keys) = (&self.made[self.current..], self.namespace);
        let Some(Made { call, stock, .. }) = current.iter().find(|it| it.arrivals.is_empty())
        else {
            let failure = Failure::new("a request that no call asked for");
            return Err(failure.actual(Printer::new(keys).request(payload)).into());
        };
        let failure = Failure::new(format!("wrong request for `{}`", call.name));
        let failure =
            failure.expected(Shown::bytes(stock, keys)).actual(Shown::bytes(payload, keys));
        let failure = Failure { mistake: mistakes::of_reply(stock, payload), ..failure };
        Err(failure
            .answering(describe(payload, keys))
            .parting("differs", [stock, payload], keys)
            .into())
    }

    /// Judges what the current calls gave, once their requests have been judged.
    pub fn results(&self, answers: &[Answer], arrivals: &[Arrival], may_fail: bool) -> Judged {
        let mut results = self.made[self.current..].iter().zip(answers);
        results.try_for_each(|(made, answer)| self.result(made, answer, arrivals, may_fail))
    }

    fn result(&self, made: &Made, answer: &Answer, arrivals: &[Arrival], may_fail: bool) -> Judged {
        let own = || made.arrivals.iter().map(|&index| &arrivals[index]);
        let answer_in = |arrival: &Arrival| {
            let reply = arrival.reply.as_ref().filter(|_| arrival.is_answered);
            reply.map(|reply| made.call.answer_to(reply))
        };
        let is_error = matches!(answer, Answer::Error(_));
        if is_error && may_fail || own().filter_map(answer_in).any(|due| due == *answer) {
            return Ok(());
        }
        if let (Some(stray), None) = (self.stray, own().next()) {
            return self.wrong_request(&arrivals[stray]);
        }
        let (name, due) = (made.call.name, own().filter_map(answer_in).next_back());
        let is_late_reply = |arrival: &Arrival| {
            matches!(arrival.trick, Some(Trick::Late(_)))
                && arrival.request != made.request
                && answer_in(arrival).as_ref() == Some(answer)
        };
        let summary = match (&due, own().next_back().map(|arrival| &arrival.trick)) {
            _ if is_error => format!("`{name}` failed, although its server did nothing wrong"),
            _ if arrivals.iter().any(is_late_reply) => {
                format!(
                    "`{name}` returned another key's reply, which came after its call timed out"
                )
            }
            (Some(_), _) => format!("wrong result of `{name}`"),
            (None, None) => format!("`{name}` returned before any request reached a server"),
            (None, Some(Some(Trick::Refuse(message)))) => {
                format!(
                    "`{name}` took `{}` for a result",
                    Shown::bytes(message, self.namespace).text
                )
            }
            (None, Some(_)) => format!("`{name}` returned a result, although no valid reply came"),
        };
        let expected = match &due {
            Some(due) => show_answer(due, self.namespace),
            None if own().next().is_none() => "a request".into(),
            None => "an error".into(),
        };
        let failure =
            Failure::new(summary).expected(expected).actual(show_answer(answer, self.namespace));
        // A message may hold a port, which differs in each run.
        let failure = failure.answering(if is_error {
            "an error".to_owned()
        } else {
            show_answer(answer, self.namespace).text
        });
        Err(match (&due, answer) {
            (Some(Answer::Value(due)), Answer::Value(came)) => {
                failure.parting("differs", [due, came], self.namespace)
            }
            _ => failure,
        }
        .into())
    }
}
