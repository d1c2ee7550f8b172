//! Playing one case: its servers on one side of the client, and the adapter on the other.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use lockstep_model::request::interpret;
use lockstep_wire::Framing;

use super::judge::{Judge, fail};
use super::protocol::{Answer, Call};
use super::stage::{Misframing, Order, Stage};
use super::transcript::{self, Entry, spell_answer};
use super::vector::{Script, Setup, Step};
use crate::adapter::AdapterProcess;
use crate::interrupt;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::wire::greeting::other_framing;
use crate::wire::v2::may_refuse;

/// For what is on its way over loopback. Too short a wait can miss a fault, but raises no alarm.
const SETTLE: Duration = Duration::from_millis(30);
const IDLE_MILLISECONDS: u32 = 100;
/// How long past its interval a ping may come.
const PING_GRACE: Duration = Duration::from_secs(3);

/// Why a case ended before its last step.
#[derive(Debug)]
pub(super) enum Stop {
    Failed(Box<Failure>),
    /// The adapter crashed or broke the protocol, and is of no more use.
    Broken(anyhow::Error),
    /// The adapter did not answer in time, and is of no more use.
    Hung,
    Unsupported,
    /// A 2.x client turned down a value that its server would refuse.
    Refused,
    Interrupted,
}

impl From<Box<Failure>> for Stop {
    fn from(failure: Box<Failure>) -> Self {
        Stop::Failed(failure)
    }
}

pub(super) struct Play<'p> {
    adapter: &'p mut AdapterProcess,
    namespace: &'p Namespace,
    framing: Framing,
    timeout: Duration,
    stage: Stage,
    pub judge: Judge<'p>,
    /// How many calls were judged.
    pub operations: u64,
    /// The line of the step being played, or 0.
    pub line: usize,
}

impl<'p> Play<'p> {
    pub fn new(
        adapter: &'p mut AdapterProcess,
        namespace: &'p Namespace,
        setup: Setup,
        framing: Framing,
        timeout: Duration,
    ) -> Result<Self> {
        let stage = Stage::new(setup.servers, setup.down, framing)?;
        let judge = Judge::new(namespace, setup.servers);
        Ok(Play { adapter, namespace, framing, timeout, stage, judge, operations: 0, line: 0 })
    }

    pub async fn whole(&mut self, script: &Script) -> Result<(), Stop> {
        let Setup { timeout, ping_interval, .. } = script.setup;
        let addresses: Vec<String> = self.stage.addresses.iter().map(ToString::to_string).collect();
        let open = format!("open {timeout} {ping_interval} {}\n", addresses.join(" "));
        self.tell(&open, "the client could not be made").await?;
        for (line, step) in &script.steps {
            self.line = *line;
            self.step(step, script.setup).await?;
        }
        // A client may send a write again in the background.
        self.settle().await
    }

    pub fn exchange(&self) -> Vec<String> {
        transcript::lines(&self.stage.scene.borrow().transcript, self.namespace)
    }

    pub fn speaks_other_framing(&self) -> bool {
        self.stage.scene.borrow().misframing == Some(Misframing::OtherFraming)
    }

    async fn step(&mut self, step: &Step, setup: Setup) -> Result<(), Stop> {
        match step {
            Step::Elsewhere(call) => {
                self.stage.scene.borrow_mut().storage.serve(&interpret(&call.stock_request()));
            }
            Step::Trick(trick) => self.stage.scene.borrow_mut().trick = Some(trick.clone()),
            Step::Calls { calls, may_fail } => self.calls(calls, *may_fail).await?,
            Step::Release => self.order(Order::Release).await?,
            Step::HangUp => self.order(Order::HangUp).await?,
            Step::Up => self.stage.bring_up().map_err(|error| Stop::Broken(error.into()))?,
            Step::Connections(most) => {
                self.settle().await?;
                let count = self.stage.scene.borrow().connections;
                if count > *most {
                    let details =
                        [("expected", format!("at most {most}")), ("actual", count.to_string())];
                    fail("the client has opened too many connections", &details)?;
                }
            }
            Step::Pinged => self.await_ping(setup.ping_interval).await?,
        }
        Ok(())
    }

    async fn calls(&mut self, calls: &[Call], may_fail: bool) -> Result<(), Stop> {
        let is_sabotaged = {
            let mut scene = self.stage.scene.borrow_mut();
            scene.awaited = self.judge.expect(calls);
            scene.transcript.extend(calls.iter().cloned().map(Entry::Call));
            scene.trick.as_ref().is_some_and(|trick| trick.is_harmful())
        };
        let together = (calls.len() > 1).then(|| format!("together {}\n", calls.len()));
        let mut lines: String = together.into_iter().chain(calls.iter().map(Call::line)).collect();
        let mut answers = Vec::new();
        for _ in calls {
            let answer = self.ask(&std::mem::take(&mut lines)).await;
            let entry = answer.as_ref().ok().cloned().map(Entry::Answer);
            self.stage.scene.borrow_mut().transcript.extend(entry);
            // A wrong request explains a hang or a crash better than they do.
            self.judge_requests()?;
            answers.push(answer?);
        }
        // A call that failed before it met its trick has no excuse.
        let has_met_trick = self.stage.scene.borrow_mut().trick.take().is_none();
        let may_fail = may_fail || is_sabotaged && has_met_trick;
        if let Err(first) = self.judge_results(calls, &answers, may_fail) {
            // A result can overtake its request, and the failure is clearer with both.
            self.settle().await?;
            return self.judge_results(calls, &answers, may_fail).and(Err(first));
        }
        self.operations += calls.len() as u64;
        Ok(())
    }

    fn judge_results(
        &self,
        calls: &[Call],
        answers: &[Answer],
        may_fail: bool,
    ) -> Result<(), Stop> {
        let scene = self.stage.scene.borrow();
        let is_refusal = |(call, answer): (&Call, &Answer)| {
            let stored = scene.arrivals.last().and_then(|arrival| arrival.reply.as_deref());
            let mut values = call.words().1.into_iter().chain(stored);
            matches!(answer, Answer::Error(_)) && values.any(may_refuse)
        };
        if self.framing == Framing::V2 && calls.iter().zip(answers).any(is_refusal) {
            return Err(Stop::Refused);
        }
        Ok(self.judge.results(answers, &scene.arrivals, may_fail)?)
    }

    async fn await_ping(&mut self, interval: u32) -> Result<(), Stop> {
        let patience = Duration::from_secs(interval.into()) + PING_GRACE;
        let (before, started) = (self.stage.scene.borrow().pings, Instant::now());
        while self.stage.scene.borrow().pings == before {
            if started.elapsed() > patience {
                let summary = format!("no ping in {patience:?}, with an interval of {interval}s");
                fail(summary, &[])?;
            }
            self.tell(&format!("idle {IDLE_MILLISECONDS}\n"), "the idle client failed").await?;
        }
        Ok(())
    }

    async fn order(&mut self, order: Order) -> Result<(), Stop> {
        self.stage.order(order);
        self.settle().await
    }

    async fn settle(&mut self) -> Result<(), Stop> {
        tokio::time::sleep(SETTLE).await;
        self.judge_requests()
    }

    fn judge_requests(&mut self) -> Result<(), Stop> {
        let scene = self.stage.scene.borrow();
        self.judge.requests(&scene.arrivals)?;
        let summary = match &scene.misframing {
            None => return Ok(()),
            Some(Misframing::OtherFraming) => other_framing(self.framing.other()),
            Some(Misframing::Ping) => {
                "the ping's length counts its header, so a 2.x server takes 4 bytes of the next request for part of it".to_owned()
            }
            Some(Misframing::Length(cause)) => format!("the client sent {cause}"),
            Some(Misframing::Flood) => "the client sends requests without end".to_owned(),
        };
        Ok(fail(summary, &[])?)
    }

    /// Sends a line whose answer is `ok`.
    async fn tell(&mut self, line: &str, otherwise: &str) -> Result<(), Stop> {
        let answer = self.ask(line).await;
        self.judge_requests()?;
        match answer? {
            Answer::Ok => Ok(()),
            other => Ok(fail(otherwise, &[("actual", spell_answer(&other, self.namespace))])?),
        }
    }

    async fn ask(&mut self, lines: &str) -> Result<Answer, Stop> {
        let interrupted = async {
            while !interrupt::requested() {
                tokio::time::sleep(SETTLE).await;
            }
        };
        tokio::select! {
            biased;
            () = interrupted => Err(Stop::Interrupted),
            answer = self.adapter.exchange(lines.as_bytes(), Answer::parse) => match answer {
                Ok(Answer::Unsupported) => Err(Stop::Unsupported),
                other => other.map_err(Stop::Broken),
            },
            () = tokio::time::sleep(self.timeout) => Err(Stop::Hung),
        }
    }
}

impl Stop {
    /// What is wrong with the adapter, if it is of no more use.
    pub fn breakage(&self, timeout: Duration) -> Option<anyhow::Error> {
        match self {
            Stop::Broken(cause) => Some(anyhow!("{cause:#}")),
            Stop::Hung => Some(anyhow!(
                "no answer from the adapter in {timeout:?}; raise --timeout if it is only slow"
            )),
            _ => None,
        }
    }
}
