//! Playing one case: its servers on one side of the client, and the adapter on the other.

use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_model::frame::Framing;
use lockstep_model::request::interpret;
use lockstep_model::v2::may_refuse;

use super::protocol::{Answer, Call};
use super::rules::CallRules;
use super::script::{Script, Setup, Step};
use super::servers::{Misframing, Order, Servers};
use super::transcript::{Entry, show_answer};
use crate::interrupt;
use crate::run::{Failure, Judged, Turn, Verdict};
use crate::server::REFUSED_BY_2X;
use crate::server::greeting::other_framing;
use crate::target::{AdapterProcess, NO_ANSWER};

const UNSUPPORTED: &str = "the adapter answered `unsupported`";
/// For what is on its way over loopback. Too short a wait can miss a fault, but raises no alarm.
const SETTLE: Duration = Duration::from_millis(30);
const IDLE_MILLISECONDS: u32 = 100;
/// How long past its interval a ping may come.
const PING_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Play<'p> {
    adapter: &'p mut AdapterProcess,
    script: &'p Script,
    framing: Framing,
    timeout: Duration,
    servers: Servers,
    pub rules: CallRules<'p>,
    /// How many calls were judged.
    pub operations: u64,
    /// That of the step being played, or 0.
    pub line: usize,
    /// The adapter crashed, hung or broke its protocol.
    pub is_broken: bool,
}

impl<'p> Play<'p> {
    pub fn new(
        adapter: &'p mut AdapterProcess,
        script: &'p Script,
        framing: Framing,
        timeout: Duration,
    ) -> Result<Self> {
        let servers = Servers::new(script.setup.servers, script.setup.down, framing)?;
        let rules = CallRules::new(&script.namespace, script.setup.servers);
        Ok(Play {
            adapter,
            script,
            framing,
            timeout,
            servers,
            rules,
            operations: 0,
            line: 0,
            is_broken: false,
        })
    }

    pub async fn whole(&mut self) -> Judged {
        let Setup { timeout, ping_interval, .. } = self.script.setup;
        let addresses: Vec<String> =
            self.servers.addresses.iter().map(ToString::to_string).collect();
        let open = format!("open {timeout} {ping_interval} {}\n", addresses.join(" "));
        self.tell(&open, "the client could not be made").await?;
        for (line, step) in &self.script.steps {
            self.line = *line;
            self.step(step).await?;
        }
        // A client may send a write again in the background.
        self.settle().await
    }

    pub fn exchange(&self) -> Vec<Turn> {
        Turn::last_of(&self.servers.shared.borrow().transcript, |it| {
            it.turn(&self.script.namespace)
        })
    }

    pub fn speaks_other_framing(&self) -> bool {
        self.servers.shared.borrow().misframing == Some(Misframing::OtherFraming)
    }

    async fn step(&mut self, step: &Step) -> Judged {
        match step {
            Step::Elsewhere(call) => {
                self.servers.shared.borrow_mut().storage.serve(&interpret(&call.stock_request()));
            }
            Step::Trick(trick) => self.servers.shared.borrow_mut().trick = Some(trick.clone()),
            Step::Calls { calls, may_fail } => self.calls(calls, *may_fail).await?,
            Step::Release => self.order(Order::Release).await?,
            Step::HangUp => self.order(Order::HangUp).await?,
            Step::Up => self
                .servers
                .bring_up()
                .map_err(|error| Verdict::Unknown(format!("not run: {error}")))?,
            Step::Connections(most) => {
                self.settle().await?;
                let count = self.servers.shared.borrow().connections;
                if count > *most {
                    let failure = Failure::new("the client has opened too many connections");
                    return Err(failure
                        .expected(format!("at most {most}"))
                        .actual(count.to_string())
                        .into());
                }
            }
            Step::Pinged => self.await_ping(self.script.setup.ping_interval).await?,
        }
        Ok(())
    }

    async fn calls(&mut self, calls: &[Call], may_fail: bool) -> Judged {
        let is_sabotaged = {
            let mut shared = self.servers.shared.borrow_mut();
            shared.awaited = self.rules.expect(calls);
            shared.transcript.extend(calls.iter().cloned().map(Entry::Call));
            shared.trick.as_ref().is_some_and(|trick| trick.is_harmful())
        };
        let together = (calls.len() > 1).then(|| format!("together {}\n", calls.len()));
        let mut lines: String = together.into_iter().chain(calls.iter().map(Call::line)).collect();
        let mut answers = Vec::new();
        for _ in calls {
            let answer = self.ask(&std::mem::take(&mut lines)).await;
            let entry = answer.as_ref().ok().cloned().map(Entry::Answer);
            self.servers.shared.borrow_mut().transcript.extend(entry);
            // A wrong request explains a hang or a crash better than they do.
            self.judge_requests()?;
            answers.push(answer?);
        }
        // A call that failed before it met its trick has no excuse.
        let has_met_trick = self.servers.shared.borrow_mut().trick.take().is_none();
        let may_fail = may_fail || is_sabotaged && has_met_trick;
        if let Err(first) = self.judge_results(calls, &answers, may_fail) {
            // A result can overtake its request, and the failure is clearer with both.
            self.settle().await?;
            return self.judge_results(calls, &answers, may_fail).and(Err(first));
        }
        self.operations += calls.len() as u64;
        Ok(())
    }

    fn judge_results(&self, calls: &[Call], answers: &[Answer], may_fail: bool) -> Judged {
        let shared = self.servers.shared.borrow();
        let is_refusal = |(call, answer): (&Call, &Answer)| {
            let stored = shared.arrivals.last().and_then(|arrival| arrival.reply.as_deref());
            let mut values = call.arguments.iter().map(Vec::as_slice).chain(stored);
            matches!(answer, Answer::Error(_)) && values.any(may_refuse)
        };
        if self.framing == Framing::V2 && calls.iter().zip(answers).any(is_refusal) {
            return Err(Verdict::Allowed(REFUSED_BY_2X.to_owned()));
        }
        self.rules.results(answers, &shared.arrivals, may_fail)
    }

    async fn await_ping(&mut self, interval: u32) -> Judged {
        let patience = Duration::from_secs(interval.into()) + PING_GRACE;
        let started = Instant::now();
        {
            let shared = &mut *self.servers.shared.borrow_mut();
            shared.unpinged = shared.arrivals.iter().map(|arrival| arrival.server).collect();
        }
        while !self.servers.shared.borrow().unpinged.is_empty() {
            if started.elapsed() > patience {
                let summary = format!("no ping in {patience:?}, with an interval of {interval}s");
                let servers = format!("{:?}", self.servers.shared.borrow().unpinged);
                return Err(Failure::new(summary).detail("to server", servers).into());
            }
            self.tell(&format!("idle {IDLE_MILLISECONDS}\n"), "the idle client failed").await?;
        }
        Ok(())
    }

    async fn order(&mut self, order: Order) -> Judged {
        self.servers.order(order);
        self.settle().await
    }

    async fn settle(&mut self) -> Judged {
        tokio::time::sleep(SETTLE).await;
        self.judge_requests()
    }

    fn judge_requests(&mut self) -> Judged {
        let shared = self.servers.shared.borrow();
        self.rules.requests(&shared.arrivals)?;
        let summary = match &shared.misframing {
            None => return Ok(()),
            Some(Misframing::OtherFraming) => other_framing(self.framing.other()),
            Some(Misframing::Ping) => {
                "the ping's length counts its header, so a 2.x server takes 4 bytes of the next request for part of it".to_owned()
            }
            Some(Misframing::Length(length)) => format!("the client sent {length}"),
            Some(Misframing::Flood) => "the client sends requests without end".to_owned(),
        };
        Err(Failure::new(summary).into())
    }

    /// Sends a line whose answer is `ok`.
    async fn tell(&mut self, line: &str, otherwise: &str) -> Judged {
        let answer = self.ask(line).await;
        self.judge_requests()?;
        match answer? {
            Answer::Ok => Ok(()),
            other => Err(Failure::new(otherwise)
                .actual(show_answer(&other, &self.script.namespace))
                .into()),
        }
    }

    async fn ask(&mut self, lines: &str) -> Judged<Answer> {
        let interrupted = async {
            while !interrupt::requested() {
                tokio::time::sleep(SETTLE).await;
            }
        };
        let failure = tokio::select! {
            biased;
            () = interrupted => return Err(Verdict::CutShort),
            answer = self.adapter.exchange(lines.as_bytes(), Answer::parse) => match answer {
                Ok(Answer::Unsupported) => {
                    let failure = Failure { is_unsupported: true, ..Failure::new(UNSUPPORTED) };
                    return Err(failure.answering("unsupported".to_owned()).into());
                }
                Ok(answer) => return Ok(answer),
                Err(cause) => Failure::new(format!("{cause:#}")),
            },
            () = tokio::time::sleep(self.timeout) => Failure { is_hang: true, ..Failure::new(NO_ANSWER) },
        };
        self.is_broken = true;
        Err(failure.into())
    }
}
