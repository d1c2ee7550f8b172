//! Looking after a server from case to case: is it there, are its keys gone, did it survive.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_model::commands::NULL;

use super::explain::{actual, explain};
use super::greeting::{Unanswered, greet};
use super::play::{Playback, Rules, play_while};
use super::rehearsal::rehearse;
use super::script::{Script, Step};
use super::v2;
use crate::interrupt;
use crate::namespace::Namespace;
use crate::options::Options;
use crate::run::{Attempt, Failure, Outcome, Verdict, shortened};
use crate::target::guard::{Breach, Guard};
use crate::target::{Endpoint, Event, Server, ServerSpec};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Each reading of the witness is a round trip. In a script it follows so many of the first replies,
/// which is all of a usual vector's, and from there on one in so many.
const WITNESS_EVERY: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A server in use.
pub struct Supervisor {
    pub server: Server,
    /// The user's.
    full_timeout: Duration,
    /// For its own requests. It follows that of the latest case.
    pub timeout: Duration,
    /// The steps that end every script. They do not change after the greeting.
    pub probe: Vec<Step>,
    /// What the server answers for a key that it lacks.
    pub(super) missing: Vec<u8>,
    /// Once it has been written.
    pub(super) witness_key: Option<Vec<u8>>,
    /// Keys of a running server that were to be deleted, and have not been seen to be gone.
    pub(super) undeleted: BTreeSet<Vec<u8>>,
    /// How often it may have lost its connections and its data.
    pub(super) restarts: u32,
    /// It stopped answering, and could not be brought back.
    pub(super) is_dead: bool,
}

/// A script that was played, and cleaned up after.
pub struct Trial<'s> {
    pub playback: Playback<'s>,
    /// What the server did when its keys were to be removed, if it did not answer.
    pub aftermath: Option<Event>,
    /// What a launched server printed.
    pub log: Vec<String>,
}

impl Trial<'_> {
    /// The first thing that went wrong.
    pub fn event(&self) -> Option<&Event> {
        self.playback.deviations.first().map(|it| &it.event).or(self.aftermath.as_ref())
    }

    /// That, in words.
    pub fn failure(&self, namespace: &Namespace, is_brief: bool) -> Option<Failure> {
        const AFTERWARDS: &str =
            "the target failed right after this case, when its keys were being deleted";
        let event = self.event()?;
        let failure = match self.playback.deviations.first() {
            Some(deviation) => explain(&self.playback, deviation, namespace, is_brief),
            None => Failure::new(AFTERWARDS).actual(actual(event, namespace)),
        };
        Some(Failure { log: self.log.clone(), is_hang: event.is_timeout(), ..failure })
    }
}

impl Supervisor {
    /// Launches the server if `spec` asks for that.
    pub fn start(spec: &ServerSpec, options: &Options) -> Result<Self> {
        let timeout = options.timeout.unwrap_or(TIMEOUT);
        Ok(Supervisor {
            server: Server::start(spec, options.framing, options.disposable)?,
            full_timeout: timeout,
            timeout,
            probe: Vec::new(),
            missing: NULL.to_vec(),
            witness_key: None,
            undeleted: BTreeSet::new(),
            restarts: 0,
            is_dead: false,
        })
    }

    /// The same, and fails if nothing listens there.
    pub fn open(spec: &ServerSpec, options: &Options) -> Result<Self> {
        let supervisor = Supervisor::start(spec, options)?;
        supervisor.endpoint().reach(supervisor.timeout).map(|_| supervisor)
    }

    pub fn endpoint(&self) -> Endpoint<'_> {
        self.server.endpoint()
    }

    /// Whether the server has a guard, and so gets only ordinary requests.
    pub fn is_live(&self) -> bool {
        self.server.guard.is_some()
    }

    /// The sentence that says that a live server has lost its data, once it has.
    pub fn loss(&self) -> Option<&str> {
        self.server.guard.as_ref().and_then(Guard::loss)
    }

    /// Finds out whether the server speaks the protocol at all, and gives a live one its witness key.
    pub fn greet(&mut self) -> Result<(), Unanswered> {
        let witness_key = self.is_live().then(|| Namespace::fresh().key(b"witness"));
        let timeouts = [self.timeout, shortened(self.timeout, SHORT_TIMEOUT)];
        let mut greeting = greet(self.endpoint(), witness_key.as_deref(), timeouts);
        if let Err(unanswered) = &mut greeting {
            unanswered.failure.log = self.server.take_log();
        }
        (self.probe, self.missing) = greeting.map(|greeting| (greeting.probe, greeting.missing))?;
        // An interrupted greeting may not have written it.
        self.witness_key = witness_key.filter(|_| !interrupt::requested());
        Ok(())
    }

    /// What the guard of a live server would hold back of `steps`.
    pub fn rehearse(&self, steps: &[Step]) -> Result<(), Breach> {
        self.server.guard.as_ref().map_or(Ok(()), |guard| rehearse(steps, guard))
    }

    /// Holds the server against `script`. Of one that a live server may not get, nothing is sent.
    pub fn check(&mut self, script: &Script, attempt: Attempt) -> Result<Outcome, Breach> {
        self.rehearse(&script.steps)?;
        let probe = self.probe.clone();
        let trial = self.trial(&script.steps, &probe, &script.written, attempt.into())?;
        let verdict = match trial.failure(&script.namespace, attempt.is_brief) {
            Some(failure) => failure.into(),
            None if trial.playback.is_refused => Verdict::Allowed(v2::REFUSED_BY_2X.to_owned()),
            None if trial.playback.is_unfinished => Verdict::CutShort,
            None => Verdict::Passed,
        };
        Ok(Outcome(verdict, trial.playback.operations))
    }

    /// Plays steps that write these keys, removes them, and brings the server back if it fell over.
    pub fn trial<'s>(
        &mut self,
        steps: &'s [Step],
        probe: &'s [Step],
        written: &[Vec<u8>],
        rules: Rules,
    ) -> Result<Trial<'s>, Breach> {
        self.timeout = rules.timeout.max(shortened(self.full_timeout, SHORT_TIMEOUT));
        self.server.take_log();
        let (mut link, mut is_answered, mut turns) = (None, true, 0);
        let mut has_its_data = || {
            turns += 1;
            // Where the witness gets no reply, each further attempt would only wait as long.
            if is_answered && (turns < WITNESS_EVERY || turns % WITNESS_EVERY == 0) {
                is_answered = self.read_witness_on(&mut link).is_ok();
            }
            self.loss().is_none()
        };
        let mut playback = play_while(self.endpoint(), steps, probe, rules, &mut has_its_data);
        if playback.deviations.last().is_some_and(|last| !last.event.is_timeout()) {
            // Now, so that the deletes below are not among the requests that a loss is laid to.
            let _ = self.read_witness_on(&mut link);
        }
        drop(link);
        let aftermath = self.remove(written).err();
        if self.loss().is_some() {
            // The loss explains them, and they must not be shrunk or accepted as known.
            (playback.deviations, playback.is_unfinished) = (Vec::new(), true);
        }
        let mut trial = Trial { playback, aftermath, log: Vec::new() };
        if trial.event().is_some() {
            trial.log = self.server.take_log();
        }
        // A dying server can still answer for a moment, and that must not fail the next case.
        let last =
            trial.aftermath.as_ref().or(trial.playback.deviations.last().map(|it| &it.event));
        if !matches!(last, None | Some(Event::Reply(_))) {
            self.revive();
        }
        if let Some(Event::Withheld(breach)) = trial.event() { Err(*breach) } else { Ok(trial) }
    }

    /// Restarts a launched server, and waits until it answers.
    pub(super) fn revive(&mut self) {
        self.restarts += 1;
        self.is_dead = self.server.restart().is_err();
        self.timeout = shortened(self.full_timeout, SHORT_TIMEOUT);
        // A master process, such as the originals have, may be starting a new worker.
        let deadline = Instant::now() + self.full_timeout;
        while !self.is_dead && self.remove([]).is_err() {
            self.is_dead = Instant::now() > deadline || interrupt::requested();
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}
