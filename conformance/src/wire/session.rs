//! Looking after a target from case to case: is it there, are its keys gone, did it survive.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_php::{Document, Scalar};
use lockstep_wire::{Framing, encode, frame};

use super::explain::{actual, explain};
use super::generated::search::Purpose;
use super::link::Link;
use super::play::{Endpoint, Outcome, Rules, Server, play};
use super::script::{Action, Event, Expectation, Step, encoded};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::target::Target;

/// A whole case may take this many times the timeout of one reply.
const CASE_TIMEOUTS: u32 = 12;
/// The timeout once a target has been seen to hang, or where it is known to.
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Shrinking a hang takes many attempts, so each waits only this share of the timeout.
const SHRINK_TIMEOUT_SHARE: u32 = 50;
const DELETES_AT_ONCE: usize = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// How to treat a target.
#[derive(Debug, Clone, clap::Args)]
pub struct SessionOptions {
    /// The target may be crashed and any of its keys overwritten, so run everything [implied for a launched target]
    #[arg(long)]
    pub disposable: bool,
    /// How long to wait for one reply. A whole case gets twelve times this
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_time)]
    pub timeout: Duration,
    /// 2.x for localzet Storage 2.x, whose length field leaves the header out, and which refuses objects
    #[arg(long, value_name = "1.x|2.x", default_value_t)]
    pub framing: Framing,
}

impl Default for SessionOptions {
    fn default() -> Self {
        SessionOptions { disposable: false, timeout: Duration::from_secs(5), framing: Framing::V1 }
    }
}

/// Reads `500ms`, `2m`, or a bare number of seconds.
pub fn parse_time(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let time = humantime::parse_duration(&if text.parse::<f64>().is_ok() {
        format!("{text}s")
    } else {
        text.to_owned()
    })?;
    anyhow::ensure!(
        !time.is_zero() && time <= YEAR,
        "the time must be more than zero and at most a year"
    );
    Ok(time)
}

/// What to tell a user whose target speaks `framing`, which they did not ask for.
pub fn other_framing(framing: Framing) -> String {
    let counts = if framing == Framing::V1 { "counts" } else { "leaves out" };
    format!(
        "the target's length field {counts} the header, as in localzet Storage {framing}; if that is intended, pass --framing {framing}"
    )
}

/// A target in use.
#[derive(Debug)]
pub struct Session<'t> {
    target: &'t mut Target,
    options: SessionOptions,
    probe: Vec<Step>,
    hangs: u32,
    restarts: u32,
    is_dead: bool,
}

/// A script that was played, and cleaned up after.
#[derive(Debug)]
pub struct Trial<'s> {
    /// What happened.
    pub outcome: Outcome<'s>,
    /// What the target did when its keys were to be removed, if it did not answer.
    pub aftermath: Option<Event>,
    /// What a launched target printed.
    pub log: Vec<String>,
}

impl Trial<'_> {
    /// The first thing that went wrong.
    pub fn event(&self) -> Option<&Event> {
        self.outcome
            .deviations
            .first()
            .map(|deviation| &deviation.event)
            .or(self.aftermath.as_ref())
    }

    /// That, in words. `file` holds the script, if any file does.
    pub fn failure(&self, namespace: &Namespace, file: Option<&str>) -> Option<Failure> {
        let mut failure = match self.outcome.deviations.first() {
            Some(deviation) => {
                let line = self.outcome.played[..=deviation.index]
                    .iter()
                    .rev()
                    .map(|(_, step)| step.line)
                    .find(|line| *line > 0);
                let location = file.zip(line).map(|(file, line)| format!("{file}:{line}"));
                Failure { location, ..explain(&self.outcome, deviation, namespace) }
            }
            None => {
                let mut failure = Failure::new(
                    "the target failed right after this case, when its keys were being deleted",
                );
                failure.detail("actual", actual(self.aftermath.as_ref()?, namespace));
                failure
            }
        };
        failure.log = self.log.clone();
        Some(failure)
    }
}

impl<'t> Session<'t> {
    /// Fails if nothing listens there.
    pub fn open(target: &'t mut Target, options: &SessionOptions) -> Result<Self> {
        Link::connect(target.address(), options.timeout)
            .with_context(|| format!("cannot connect to {}", target.address()))?;
        Ok(Session {
            target,
            options: options.clone(),
            probe: Vec::new(),
            hangs: 0,
            restarts: 0,
            is_dead: false,
        })
    }

    /// The target.
    pub fn target(&self) -> &Target {
        self.target
    }

    /// Where to connect. A restart changes this.
    pub fn endpoint(&self) -> Endpoint<'_> {
        Endpoint { address: self.target.address(), framing: self.options.framing }
    }

    /// Whether hazardous cases may run.
    pub fn is_disposable(&self) -> bool {
        self.options.disposable || self.target.is_launched()
    }

    /// Whether the target stopped answering, and could not be brought back.
    pub fn is_dead(&self) -> bool {
        self.is_dead
    }

    /// How often the target may have lost its connections and its data.
    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    /// How many cases have run into a timeout that was not expected.
    pub fn hangs(&self) -> u32 {
        self.hangs
    }

    /// The rules for a case that starts now.
    pub fn rules(&self, expects_failure: bool) -> Rules {
        let full = self.options.timeout;
        let timeout = if expects_failure || self.hangs > 0 {
            (full / 5).max(SHORT_TIMEOUT).min(full)
        } else {
            full
        };
        Rules { timeout, deadline: Instant::now() + full * CASE_TIMEOUTS, play_on: false }
    }

    /// The rules for a generated history that starts now.
    pub fn rules_for(&self, purpose: Purpose) -> Rules {
        let rules = self.rules(!matches!(purpose, Purpose::Search(_)));
        match purpose {
            Purpose::Search(deadline) => {
                Rules { deadline: deadline.unwrap_or(rules.deadline), ..rules }
            }
            Purpose::ShrinkHastily => {
                Rules { timeout: self.options.timeout / SHRINK_TIMEOUT_SHARE, ..rules }
            }
            Purpose::Shrink | Purpose::Confirm => rules,
        }
    }

    /// Finds out whether the target speaks the protocol at all, from a `get` and a `delete` of a missing key.
    ///
    /// Its answers, right or wrong, become the closing probe: one wrong reply must not fail every case.
    pub fn greet(&mut self) -> Result<(), Box<Failure>> {
        let namespace = Namespace::fresh();
        let key = Scalar::string(&namespace.key(b"probe")).serialize();
        let send = |encode: fn(&[u8], &mut Vec<u8>)| {
            Step::from(Action::Send(encoded(|out| encode(&key, out))))
        };
        let reply =
            |payload: &[u8]| Step::from(Action::Expect(Expectation::Reply(payload.to_vec())));
        let mut probe = vec![send(encode::get), reply(b"N;"), send(encode::delete), reply(b"b:1;")];
        let outcome =
            play(self.endpoint(), &probe, &[], Rules { play_on: true, ..self.rules(false) });
        let mut answers = Vec::new();
        for deviation in &outcome.deviations {
            match &deviation.event {
                Event::Reply(payload)
                    if Document::parse(payload)
                        .is_ok_and(|value| value.root().scalar().is_some()) =>
                {
                    answers.push((deviation.index, reply(payload)))
                }
                _ => {
                    let mut failure = Failure {
                        log: self.target.take_log(),
                        ..explain(&outcome, deviation, &namespace)
                    };
                    let other =
                        Endpoint { framing: self.options.framing.other(), ..self.endpoint() };
                    let retry = play(other, &probe, &[], self.rules(true));
                    if retry.deviations.is_empty() && !retry.is_unfinished {
                        failure.summary = other_framing(other.framing);
                    }
                    return Err(Box::new(failure));
                }
            }
        }
        answers.into_iter().for_each(|(index, answer)| probe[index] = answer);
        self.probe = probe;
        Ok(())
    }

    /// Fails if the target speaks the other framing, and for nothing else.
    pub fn require_framing(&mut self) -> Result<()> {
        let advice = other_framing(self.options.framing.other());
        let is_misframed = self.greet().is_err_and(|failure| failure.summary == advice);
        anyhow::ensure!(!is_misframed, "{}: {advice}", self.target.spec());
        Ok(())
    }

    /// The steps that end every script. They do not change after [`Session::greet`].
    pub fn probe(&self) -> Vec<Step> {
        self.probe.clone()
    }

    /// Plays a script that writes these keys, removes them, and brings the target back if it fell over.
    pub fn trial<'s, 'k>(
        &mut self,
        steps: &'s [Step],
        probe: &'s [Step],
        written: impl IntoIterator<Item = &'k Vec<u8>>,
        rules: Rules,
    ) -> Trial<'s> {
        self.target.take_log();
        let outcome = play(self.endpoint(), steps, probe, rules);
        let aftermath = self.remove(written, rules.timeout.max(self.rules(true).timeout)).err();
        let log = if outcome.deviations.is_empty() && aftermath.is_none() {
            Vec::new()
        } else {
            self.target.take_log()
        };
        let trial = Trial { outcome, aftermath, log };
        // A dying server can still answer for a moment, and that must not fail the next case.
        if trial.aftermath.is_some()
            || trial
                .outcome
                .deviations
                .last()
                .is_some_and(|last| !matches!(last.event, Event::Reply(_)))
        {
            self.revive();
        }
        trial
    }

    /// Counts a failure that was not expected, so that a target that hangs cannot hold up the run for long.
    pub fn note_failure(&mut self, event: &Event) {
        self.hangs += u32::from(event.is_timeout());
    }

    /// Deletes keys, and at least one, so that this also shows whether the target still answers.
    /// What it answers is for the cases to judge.
    pub fn remove<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
        timeout: Duration,
    ) -> Result<(), Event> {
        let spare = Namespace::fresh().key(b"");
        let mut keys: Vec<&[u8]> = keys.into_iter().map(Vec::as_slice).collect();
        keys.push(&spare);
        let mut link = self.endpoint().connect(timeout)?;
        // A fault in pipelining is for its own cases to find, so a few keys go one at a time.
        for batch in keys.chunks(if keys.len() <= 8 { 1 } else { DELETES_AT_ONCE }) {
            let mut frames = Vec::new();
            batch.iter().for_each(|key| {
                frame::write_with(&mut frames, |out| {
                    encode::delete(&Scalar::string(key).serialize(), out)
                })
            });
            link.send(&frames, timeout)?;
            for _ in batch {
                match link.next_event(timeout) {
                    Event::Reply(_) => {}
                    other => return Err(other),
                }
            }
        }
        Ok(())
    }

    /// What a launched target has printed since the last call.
    pub fn take_log(&mut self) -> Vec<String> {
        self.target.take_log()
    }

    /// Restarts a launched target, and waits until it answers.
    pub fn revive(&mut self) {
        self.restarts += 1;
        self.is_dead = self.target.is_launched() && self.target.restart().is_err();
        // A supervisor, such as the originals' master process, may be starting a new worker.
        let deadline = Instant::now() + self.options.timeout;
        while !self.is_dead && self.remove([], self.rules(true).timeout).is_err() {
            self.is_dead = Instant::now() > deadline || interrupt::requested();
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}
