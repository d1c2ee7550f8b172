//! Looking after a server from case to case: is it there, are its keys gone, did it survive.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_model::commands::NULL;

use super::aftermath::Aftermath;
use super::explain::{actual, explain};
use super::greeting::{Unanswered, greet};
use super::play::{Deviation, Playback, Rules, play_while};
use super::rehearsal::rehearse;
use super::script::{Script, Step};
use super::v2;
use crate::interrupt;
use crate::namespace::Namespace;
use crate::options::Options;
use crate::run::{Attempt, Failure, Outcome, Verdict, shortened};
use crate::target::guard::{Breach, Guard};
use crate::target::{
    Endpoint, Event, Link, Server, ServerSpec, is_turned_away, room_for_connections,
};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Each reading of the witness is a round trip. In a script it follows so many of the first replies,
/// which is all of a usual vector's, and from there on one in so many.
const WITNESS_EVERY: usize = 32;
/// A long script gets this much more time for each step.
const TIME_A_STEP: Duration = Duration::from_millis(1);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A server in use.
pub struct Supervisor {
    pub server: Server,
    /// The user has not said which it speaks.
    pub(super) is_framing_open: bool,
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
    /// The connection that last removed keys, and since when it is idle. Only a crash would close it.
    pub(super) sentinel: Option<(Link, Instant)>,
    /// How many scripts are worth playing at once.
    pub(super) lanes: usize,
    /// The first wrong reply to a script that was played beside others.
    pub(super) wrong_in_company: Option<Failure>,
    /// How often it may have lost its connections and its data.
    pub(super) restarts: u32,
    /// It stopped answering, and could not be brought back.
    pub(super) is_dead: bool,
}

/// A script that was played, and cleaned up after.
pub struct Trial<'s> {
    pub playback: Playback<'s>,
    pub aftermath: Aftermath,
}

impl Trial<'_> {
    /// The first thing that went wrong.
    pub fn event(&self) -> Option<&Event> {
        self.playback.deviations.first().map(|it| &it.event).or(self.aftermath.event.as_ref())
    }

    /// That, in words.
    pub fn failure(&self, namespace: &Namespace, is_brief: bool) -> Option<Failure> {
        const AFTERWARDS: &str =
            "the target failed right after this case, when its keys were being deleted";
        let failure = match (self.playback.deviations.first(), &self.aftermath.event) {
            (Some(deviation), _) => explain(&self.playback, deviation, namespace, is_brief),
            (None, Some(event)) => {
                let failure = Failure { is_hang: event.is_timeout(), ..Failure::new(AFTERWARDS) };
                failure.actual(actual(event, namespace))
            }
            (None, None) => {
                self.aftermath.crash.as_ref().map(|_| Failure::new("the replies were right"))?
            }
        };
        Some(self.aftermath.added_to(failure))
    }
}

impl Supervisor {
    /// Launches the server if `spec` asks for that.
    pub fn start(spec: &ServerSpec, options: &Options) -> Result<Self> {
        let timeout = options.timeout.unwrap_or(TIMEOUT);
        Ok(Supervisor {
            server: Server::start(spec, options.framing.unwrap_or_default(), options.disposable)?,
            is_framing_open: options.framing.is_none(),
            full_timeout: timeout,
            timeout,
            probe: Vec::new(),
            missing: NULL.to_vec(),
            witness_key: None,
            undeleted: BTreeSet::new(),
            sentinel: None,
            lanes: 1,
            wrong_in_company: None,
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
        if self.is_framing_open && greeting.as_ref().is_err_and(|it| it.is_other_framing) {
            self.server.framing = self.server.framing.other();
            greeting = greet(self.endpoint(), witness_key.as_deref(), timeouts);
        }
        if let Err(unanswered) = &mut greeting {
            unanswered.failure.log = self.server.take_log();
        }
        (self.probe, self.missing) = greeting.map(|greeting| (greeting.probe, greeting.missing))?;
        // An interrupted greeting may not have written it.
        self.witness_key = witness_key.filter(|_| !interrupt::requested());
        Ok(())
    }

    /// The same, but waits while a port forwarder stands in for a server that is not up yet.
    pub(super) fn greet_when_up(&mut self) -> Result<Result<(), Unanswered>> {
        let (greeting, patience) = (self.greet(), 6 * self.timeout);
        if !greeting.as_ref().is_err_and(|it| it.is_hang_up) || self.server.launched.is_some() {
            return Ok(greeting);
        }
        let started = Instant::now();
        while is_turned_away(self.endpoint()) {
            ensure!(
                started.elapsed() < patience && !interrupt::requested(),
                "{} closes every connection before any request, as a port forwarder does whose server is down",
                self.server.spec.name
            );
            std::thread::sleep(5 * RETRY_PAUSE);
        }
        Ok(self.greet())
    }

    /// What the guard of a live server would hold back of `script`, or this process could not do.
    pub fn rehearse(&self, script: &Script) -> Result<(), Breach> {
        self.server.guard.as_ref().map_or(Ok(()), |guard| rehearse(&script.steps, guard))?;
        (script.connections() <= room_for_connections()).ok_or(Breach::OwnFiles)
    }

    /// Holds the server against `script`. Of one that a live server may not get, nothing is sent.
    pub fn check(&mut self, script: &Script, attempt: Attempt) -> Result<Outcome, Breach> {
        self.rehearse(script)?;
        let deadline = attempt.deadline + TIME_A_STEP * script.steps.len() as u32;
        let (probe, attempt) = (self.probe.clone(), Attempt { deadline, ..attempt });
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
            if is_answered
                && (turns < WITNESS_EVERY && self.lanes == 1 || turns % WITNESS_EVERY == 0)
            {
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
        let is_cut_off =
            |it: &Deviation| !it.event.is_timeout() && !matches!(it.event, Event::Reply(_));
        let aftermath = self.clean_up(written, playback.deviations.iter().any(is_cut_off));
        if self.loss().is_some() {
            // The loss explains them, and they must not be shrunk or accepted as known.
            (playback.deviations, playback.is_unfinished) = (Vec::new(), true);
        }
        let trial = Trial { playback, aftermath };
        if let Some(Event::Withheld(breach)) = trial.event() { Err(*breach) } else { Ok(trial) }
    }

    /// Restarts a launched server, and waits until it answers.
    pub(super) fn revive(&mut self) {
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
