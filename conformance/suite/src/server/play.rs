//! Playing a script against a server. Replies are compared as raw bytes, never as parsed values.

use std::collections::BTreeMap;
use std::ptr;
use std::time::{Duration, Instant};

use lockstep_model::frame::{Framing, PING, take_payloads};
use lockstep_model::v2::may_refuse;

use super::script::{Action, Expectation, FIRST_CONNECTION, Step};
use crate::run::Attempt;
use crate::target::{Endpoint, Event, Link};

/// Long enough for a server on a busy machine to read one piece of a frame before the next arrives.
const CUT_PAUSE: Duration = Duration::from_millis(2);
/// Where a frame has many pieces, it does not matter if a few arrive together.
const BYTE_PAUSE: Duration = Duration::from_micros(300);
/// Of a crowd, so many connections are probed.
const MAX_PROBED: usize = 8;
/// A target that answers late passes `quiet`, and fails at the next step; a slow one raises no alarm.
const QUIET_TIME: Duration = Duration::from_millis(5);
/// After a wrong reply the rest may never come, and every failure and shrinking step would wait.
const SETTLE_TIME: Duration = Duration::from_millis(100);
/// Consecutive sends go out together, in writes of about this size.
const WRITE_BYTES: usize = 1 << 20;
/// When playing on past wrong replies, the most that are kept.
const MAX_DEVIATIONS: usize = 64;

/// Something to connect to: a real address, or the model.
pub trait Connector {
    /// An open connection.
    type Connection: Connection;
    /// Opens one.
    fn open(&self, timeout: Duration) -> Result<Self::Connection, Event>;
    /// Which original it stands for.
    fn framing(&self) -> Framing {
        Framing::V1
    }
    /// Whether it may get only ordinary requests.
    fn is_live(&self) -> bool {
        false
    }
    /// Lets time pass.
    fn wait(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

/// A connection to a [`Connector`].
pub trait Connection {
    /// Sends bytes.
    fn send(&mut self, bytes: &[u8], timeout: Duration) -> Result<(), Event>;
    /// Shuts the sending side.
    fn half_close(&mut self) {}
    /// What the server does next.
    fn next_event(&mut self, timeout: Duration) -> Event;
}

impl Connector for Endpoint<'_> {
    type Connection = Link;

    fn open(&self, timeout: Duration) -> Result<Link, Event> {
        self.connect(timeout).map(Link::stay_wakeful)
    }

    fn framing(&self) -> Framing {
        self.framing
    }

    fn is_live(&self) -> bool {
        self.guard.is_some()
    }
}

impl Connection for Link {
    fn send(&mut self, bytes: &[u8], timeout: Duration) -> Result<(), Event> {
        Link::send(self, bytes, timeout)
    }

    fn half_close(&mut self) {
        Link::half_close(self);
    }

    fn next_event(&mut self, timeout: Duration) -> Event {
        Link::next_event(self, timeout)
    }
}

/// How to play.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// How long to wait for any one thing.
    pub timeout: Duration,
    /// When to give up on the script as a whole.
    pub deadline: Instant,
    /// Go on after a reply with the wrong payload, to see what else happens.
    pub play_on: bool,
}

impl From<Attempt> for Rules {
    fn from(Attempt { timeout, deadline, .. }: Attempt) -> Self {
        Rules { timeout, deadline, play_on: false }
    }
}

/// A step that the target did not meet.
#[derive(Debug, Clone, PartialEq)]
pub struct Deviation {
    /// Its place in [`Playback::played`].
    pub index: usize,
    /// What the target did instead.
    pub event: Event,
}

/// What happened.
#[derive(Debug, Default)]
pub struct Playback<'s> {
    /// The steps in the order that they ran, each with its connection.
    pub played: Vec<(&'s str, &'s Step)>,
    /// Where the target went wrong. There is at most one, unless the rules say to play on.
    pub deviations: Vec<Deviation>,
    /// Where in `played` the closing probes start, if the script got that far.
    pub probes_from: Option<usize>,
    /// How many of the script's replies were checked.
    pub operations: u64,
    /// It was stopped first, as by the deadline.
    pub is_unfinished: bool,
    /// It ended early, at a request that 2.x may refuse.
    pub is_refused: bool,
}

/// Plays `steps`, then `probe` on each connection that is still open and between frames.
/// A reply too many shows there, without any waiting.
pub fn play<'s>(
    server: impl Connector,
    steps: &'s [Step],
    probe: &'s [Step],
    rules: Rules,
) -> Playback<'s> {
    play_while(server, steps, probe, rules, &mut || true)
}

/// Like [`play`], and asks `may_go_on` whenever a connection has had all its replies.
pub fn play_while<'s>(
    server: impl Connector,
    steps: &'s [Step],
    probe: &'s [Step],
    rules: Rules,
    may_go_on: &mut dyn FnMut() -> bool,
) -> Playback<'s> {
    let mut player = Player {
        server,
        may_go_on,
        rules,
        open: BTreeMap::new(),
        current: FIRST_CONNECTION,
        outbox: Vec::new(),
        playback: Playback::default(),
    };
    // A stop has already been noted in the playback.
    if player.whole(steps, probe).is_err() {
        player.settle();
    }
    player.playback
}

/// The payloads on the last step's connection that had no reply before that step, the earliest first.
pub(super) fn unanswered_requests(played: &[(&str, &Step)]) -> Vec<Vec<u8>> {
    let Some(((connection, last), earlier)) = played.split_last() else { return Vec::new() };
    let (mut stream, mut answered) = (Vec::new(), 0);
    for (_, step) in earlier.iter().filter(|(name, _)| name == connection) {
        step.action.append_sent(&mut stream);
        answered += usize::from(matches!(step.action, Action::Expect(Expectation::Reply(_))));
        if step.action.ends_connection() {
            (stream, answered) = (Vec::new(), 0);
        }
    }
    last.action.append_sent(&mut stream);
    take_payloads(&mut &stream[..]).filter(|it| *it != PING).skip(answered).map(Vec::from).collect()
}

/// Whether `event`, at the last step of `played`, is 2.x refusing a request.
fn is_2x_refusal(played: &[(&str, &Step)], event: &Event) -> bool {
    match (event, &unanswered_requests(played)[..]) {
        (Event::Reply(_), [first, ..]) => Expectation::Refused.admits(event) && may_refuse(first),
        // A close with input unread resets the connection, which may destroy earlier replies.
        (Event::Closed | Event::Truncated(_), all @ [_, _, ..]) => {
            all.iter().any(|it| may_refuse(it))
        }
        _ => false,
    }
}

struct Stop;

struct Open<C> {
    connection: C,
    /// The bytes sent since the last whole frame.
    unfinished: Vec<u8>,
    /// How many requests have had no reply.
    unanswered: usize,
    is_half_closed: bool,
}

struct Player<'s, 'p, S: Connector> {
    server: S,
    may_go_on: &'p mut dyn FnMut() -> bool,
    rules: Rules,
    open: BTreeMap<&'s str, Open<S::Connection>>,
    current: &'s str,
    outbox: Vec<u8>,
    playback: Playback<'s>,
}

impl<'s, S: Connector> Player<'s, '_, S> {
    fn whole(&mut self, steps: &'s [Step], probe: &'s [Step]) -> Result<(), Stop> {
        self.steps(steps)?;
        self.flush()?;
        self.playback.probes_from = Some(self.playback.played.len());
        let idle: Vec<&str> = self
            .open
            .iter()
            .filter(|(_, open)| open.unfinished.is_empty() && !open.is_half_closed)
            .map(|(name, _)| *name)
            .take(MAX_PROBED)
            .collect();
        idle.into_iter().try_for_each(|name| {
            self.current = name;
            self.steps(probe)
        })
    }

    /// Waits for the requests under way. Otherwise the deletes that clean up could overtake them.
    fn settle(&mut self) {
        let patience = match self.playback.deviations.last() {
            None => self.rules.timeout,
            Some(Deviation { event: Event::Reply(_), .. }) => self.rules.timeout.min(SETTLE_TIME),
            Some(_) => return,
        };
        let deadline = Instant::now() + patience;
        for open in self.open.values_mut() {
            let left = || deadline.saturating_duration_since(Instant::now());
            (0..open.unanswered)
                .all(|_| matches!(open.connection.next_event(left()), Event::Reply(_)));
        }
    }

    fn steps(&mut self, steps: &'s [Step]) -> Result<(), Stop> {
        for (index, step) in steps.iter().enumerate() {
            self.playback.is_unfinished =
                Instant::now() > self.rules.deadline || crate::interrupt::requested();
            if self.playback.is_unfinished || self.step(step).is_err() {
                let is_played =
                    self.playback.played.last().is_some_and(|last| ptr::eq(last.1, step));
                self.finish_frames(&steps[index + usize::from(is_played)..]);
                return Err(Stop);
            }
        }
        Ok(())
    }

    /// A live target gets no half of a frame, so those that have begun take their ends from `unplayed`.
    fn finish_frames(&mut self, unplayed: &[Step]) {
        let mut outbox = std::mem::take(&mut self.outbox);
        for (name, open) in self.open.iter_mut().filter(|_| self.server.is_live()) {
            let (mut stream, mut current) = (std::mem::take(&mut open.unfinished), self.current);
            let sent = stream.len();
            if current == *name {
                stream.append(&mut outbox);
            }
            for step in unplayed.iter().filter(|_| sent > 0) {
                match &step.action {
                    Action::On(next) => current = next,
                    action if current == *name => action.append_sent(&mut stream),
                    _ => {}
                }
            }
            let length = Framing::V1.claimed_length(&stream).filter(|_| sent > 0);
            if let Some(end) = length.and_then(|length| stream.get(sent..length)) {
                // The script has ended either way.
                let _ = open.connection.send(end, self.rules.timeout);
            }
        }
    }

    fn step(&mut self, step: &'s Step) -> Result<(), Stop> {
        let joins_outbox =
            matches!(step.action, Action::Send(_) | Action::Write(_) | Action::Cut(..));
        if !joins_outbox || self.outbox.len() >= WRITE_BYTES {
            self.flush()?;
        }
        self.playback.played.push((self.current, step));
        match &step.action {
            Action::On(name) => self.current = name,
            Action::Send(_) | Action::Write(_) => step.action.append_sent(&mut self.outbox),
            Action::Cut(offsets, bytes) => self.cut(offsets, bytes)?,
            Action::Pause(time) => self.server.wait(CUT_PAUSE.max(*time)),
            Action::HalfClose => {
                let open = self.connection()?;
                open.connection.half_close();
                open.is_half_closed = true;
            }
            Action::Disconnect => {}
            Action::Expect(expectation) => self.expect(expectation)?,
            Action::Either(branches) => return self.either(branches),
        }
        self.close_after(step);
        Ok(())
    }

    fn close_after(&mut self, step: &Step) {
        if step.action.ends_connection() {
            self.open.remove(self.current);
        }
    }

    fn cut(&mut self, offsets: &[usize], bytes: &[u8]) -> Result<(), Stop> {
        let mut start = 0;
        for &end in offsets {
            self.outbox.extend_from_slice(&bytes[start..end]);
            self.flush()?;
            self.server.wait(if offsets.len() > 4 { BYTE_PAUSE } else { CUT_PAUSE });
            start = end;
        }
        self.outbox.extend_from_slice(&bytes[start..]);
        Ok(())
    }

    fn expect(&mut self, expectation: &Expectation) -> Result<(), Stop> {
        let event = self.next_event(if *expectation == Expectation::Quiet {
            QUIET_TIME
        } else {
            self.rules.timeout
        })?;
        if expectation.admits(&event) {
            return Ok(());
        }
        let is_reply = matches!((expectation, &event), (Expectation::Reply(_), Event::Reply(_)));
        let stop = self.deviate(event);
        let is_in_step = is_reply && !self.playback.is_refused;
        if self.rules.play_on && is_in_step && self.playback.deviations.len() < MAX_DEVIATIONS {
            Ok(())
        } else {
            Err(stop)
        }
    }

    fn either(&mut self, branches: &'s [Vec<Step>]) -> Result<(), Stop> {
        let event = self.next_event(self.rules.timeout)?;
        let Some(branch) =
            branches.iter().find(|branch| branch[0].action.expectations()[0].admits(&event))
        else {
            return Err(self.deviate(event));
        };
        self.playback.played.push((self.current, &branch[0]));
        self.close_after(&branch[0]);
        self.steps(&branch[1..])
    }

    fn deviate(&mut self, event: Event) -> Stop {
        if self.server.framing() == Framing::V2 && is_2x_refusal(&self.playback.played, &event) {
            self.playback.is_refused = true;
        } else {
            self.playback
                .deviations
                .push(Deviation { index: self.playback.played.len() - 1, event });
        }
        Stop
    }

    fn connection(&mut self) -> Result<&mut Open<S::Connection>, Stop> {
        if !self.open.contains_key(self.current) {
            let connection = self.server.open(self.rules.timeout).map_err(|it| self.deviate(it))?;
            self.open.insert(
                self.current,
                Open { connection, unfinished: Vec::new(), unanswered: 0, is_half_closed: false },
            );
        }
        self.open.get_mut(self.current).ok_or(Stop)
    }

    fn next_event(&mut self, timeout: Duration) -> Result<Event, Stop> {
        let open = self.connection()?;
        let event = open.connection.next_event(timeout);
        open.unanswered = open.unanswered.saturating_sub(matches!(event, Event::Reply(_)).into());
        let is_reply = matches!(event, Event::Reply(_));
        if is_reply && open.unanswered == 0 && !(self.may_go_on)() {
            self.playback.is_unfinished = true;
            return Err(Stop);
        }
        self.playback.operations += u64::from(is_reply && self.playback.probes_from.is_none());
        Ok(event)
    }

    fn flush(&mut self) -> Result<(), Stop> {
        if self.outbox.is_empty() {
            return Ok(());
        }
        let (mut outbox, timeout) = (std::mem::take(&mut self.outbox), self.rules.timeout);
        let open = self.connection()?;
        let sent = open.connection.send(&outbox, timeout);
        open.unfinished.append(&mut outbox);
        let mut rest = &open.unfinished[..];
        open.unanswered += take_payloads(&mut rest).filter(|payload| *payload != PING).count();
        open.unfinished.drain(..open.unfinished.len() - rest.len());
        self.outbox = outbox;
        sent.map_err(|event| self.deviate(event))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Answers everything with `N;`, and counts the replies that were taken.
    #[derive(Clone, Copy)]
    struct Counting<'c>(&'c Cell<usize>);

    impl Connector for Counting<'_> {
        type Connection = Self;

        fn open(&self, _: Duration) -> Result<Self, Event> {
            Ok(*self)
        }
    }

    impl Connection for Counting<'_> {
        fn send(&mut self, _: &[u8], _: Duration) -> Result<(), Event> {
            Ok(())
        }

        fn next_event(&mut self, _: Duration) -> Event {
            self.0.set(self.0.get() + 1);
            Event::Reply(b"N;".into())
        }
    }

    #[test]
    fn a_script_that_stops_early_first_takes_the_replies_that_are_due() {
        let sends = [&b"one"[..], PING, b"two", b"three"].map(|it| Action::Send(it.into()));
        let wrong = Action::Expect(Expectation::Reply(b"b:1;".into()));
        let steps: Vec<Step> = sends.into_iter().chain([wrong]).map(Step::from).collect();
        let (taken, timeout) = (Cell::new(0), Duration::from_secs(60));
        let rules = Rules { timeout, deadline: Instant::now() + timeout, play_on: false };
        assert_eq!(play(Counting(&taken), &steps, &[], rules).deviations.len(), 1);
        assert_eq!(taken.get(), 3);
    }
}
