//! Looking after a target from case to case: is it there, are its keys gone, did it survive.

mod cleanup;
mod witness;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockstep_model::commands::NULL;
use lockstep_wire::Framing;

use super::explain::{actual, explain};
use super::generated::search::Purpose;
use super::greeting::{greet, other_framing};
use super::link::Link;
use super::play::{Endpoint, Outcome, Rules, play_while};
use super::rehearsal::rehearse;
use super::script::{Event, Step};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::target::Target;
use crate::target::guard::{Breach, Guard};

/// A whole case may take this many times the timeout of one reply.
const CASE_TIMEOUTS: u32 = 12;
/// The timeout once a target has been seen to hang, or where it is known to.
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Shrinking a hang takes many attempts, so each waits only this share of the timeout.
const SHRINK_TIMEOUT_SHARE: u32 = 50;
/// Each reading of the witness is a round trip. In a script it follows so many of the first replies,
/// which is all of a usual vector's, and from there on one in so many.
const WITNESS_EVERY: usize = 32;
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
    ensure!(!time.is_zero() && time <= YEAR, "the time must be more than zero and at most a year");
    Ok(time)
}

/// A target in use.
#[derive(Debug)]
pub struct Session<'t> {
    target: &'t mut Target,
    options: SessionOptions,
    probe: Vec<Step>,
    /// What the target answers for a key that it lacks.
    missing: Vec<u8>,
    /// Once it has been written.
    witness_key: Option<Vec<u8>>,
    /// Keys of a running target that were to be deleted, and have not been seen to be gone.
    undeleted: BTreeSet<Vec<u8>>,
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
        if options.disposable {
            target.declare_disposable();
        }
        Ok(Session {
            target,
            options: options.clone(),
            probe: Vec::new(),
            missing: NULL.to_vec(),
            witness_key: None,
            undeleted: BTreeSet::new(),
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
        Endpoint {
            address: self.target.address(),
            framing: self.options.framing,
            guard: self.target.guard(),
        }
    }

    /// Whether the target has a guard, and so gets only ordinary requests.
    pub fn is_live(&self) -> bool {
        self.target.guard().is_some()
    }

    /// The sentence that says that a live target has lost its data, once it has.
    pub fn loss(&self) -> Option<&str> {
        self.target.guard().and_then(Guard::loss)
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

    /// Finds out whether the target speaks the protocol at all, and gives a live one its witness key.
    pub fn greet(&mut self) -> Result<(), Box<Failure>> {
        let witness_key = self.is_live().then(|| Namespace::fresh().key(b"witness"));
        let rules = [self.rules(false), self.rules(true)];
        let greeting = greet(self.endpoint(), witness_key.as_deref(), rules);
        let greeting = greeting.map_err(|mut failure| {
            failure.log = self.target.take_log();
            failure
        })?;
        (self.probe, self.missing) = (greeting.probe, greeting.missing);
        // An interrupted greeting may not have written it.
        self.witness_key = witness_key.filter(|_| !interrupt::requested());
        Ok(())
    }

    /// Fails if the target speaks the other framing, or is live and cannot be given a witness key.
    pub fn require_framing(&mut self) -> Result<()> {
        let Err(failure) = self.greet() else { return Ok(()) };
        let is_misframed = failure.summary == other_framing(self.options.framing.other());
        ensure!(!is_misframed && !self.is_live(), "{}: {}", self.target.spec(), failure.summary);
        Ok(())
    }

    /// What the guard of a live target would hold back of `steps`.
    pub fn rehearse(&self, steps: &[Step]) -> Result<(), Breach> {
        self.target.guard().map_or(Ok(()), |guard| rehearse(steps, guard))
    }

    /// The steps that end every script. They do not change after [`Session::greet`].
    pub fn probe(&self) -> Vec<Step> {
        self.probe.clone()
    }

    /// Plays a script that writes these keys, removes them, and brings the target back if it fell over.
    /// Of a script that a live target may not get, nothing is sent.
    pub fn trial<'s, 'k>(
        &mut self,
        steps: &'s [Step],
        probe: &'s [Step],
        written: impl IntoIterator<Item = &'k Vec<u8>>,
        rules: Rules,
    ) -> Result<Trial<'s>, Breach> {
        self.rehearse(steps)?;
        self.target.take_log();
        let (mut link, mut is_answered, mut turns) = (None, true, 0);
        let mut has_its_data = || {
            turns += 1;
            // Where the witness gets no reply, each further attempt would only wait as long.
            if is_answered && (turns < WITNESS_EVERY || turns % WITNESS_EVERY == 0) {
                is_answered = self.read_witness_on(&mut link).is_ok();
            }
            self.loss().is_none()
        };
        let mut outcome = play_while(self.endpoint(), steps, probe, rules, &mut has_its_data);
        if outcome.deviations.last().is_some_and(|last| !last.event.is_timeout()) {
            // Now, so that the deletes below are not among the requests that a loss is laid to.
            let _ = self.read_witness_on(&mut link);
        }
        drop(link);
        let aftermath = self.remove(written, rules.timeout.max(self.rules(true).timeout)).err();
        if self.loss().is_some() {
            // The loss explains them, and they must not be shrunk or accepted as known.
            (outcome.deviations, outcome.is_unfinished) = (Vec::new(), true);
        }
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
        match trial.event() {
            Some(Event::Withheld(breach)) => Err(*breach),
            _ => Ok(trial),
        }
    }

    /// Counts a failure that was not expected, so that a target that hangs cannot hold up the run for long.
    pub fn note_failure(&mut self, event: &Event) {
        self.hangs += u32::from(event.is_timeout());
    }

    /// What a launched target has printed since the last call.
    pub fn take_log(&mut self) -> Vec<String> {
        self.target.take_log()
    }

    /// Stops a launched target and starts it again.
    pub fn restart(&mut self) -> Result<()> {
        self.target.restart()
    }

    /// Restarts a launched target, and waits until it answers.
    pub fn revive(&mut self) {
        self.restarts += 1;
        self.is_dead = self.target.restart().is_err();
        // A supervisor, such as the originals' master process, may be starting a new worker.
        let deadline = Instant::now() + self.options.timeout;
        while !self.is_dead && self.remove([], self.rules(true).timeout).is_err() {
            self.is_dead = Instant::now() > deadline || interrupt::requested();
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}
