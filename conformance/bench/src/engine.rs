//! The load generator: one thread that polls every connection, and only copies and compares bytes.

use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use lockstep_model::frame::Framing;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use socket2::SockAddr;

use crate::batch::{Batch, Counts};
use lockstep_suite::interrupt;
use lockstep_suite::target::guard::Guard;
use lockstep_suite::target::{TargetSocket, breach_in};

/// The most that one system call moves, so that a large value does not hold up the other connections.
const TURN_BYTES: usize = 512 << 10;
/// The longest reply that a driver is asked to judge.
const MAX_JUDGED_BYTES: usize = 1 << 20;
/// Timers fire up to this late, so the last stretch before a request is due is spent polling.
const TIMER_SLACK: Duration = Duration::from_micros(100);
const SAMPLE_BYTES: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Load,
    Measure,
    /// Reads every key back.
    Verify,
    Remove,
}

/// What one connection sends.
pub(super) trait Driver<'v> {
    fn begin(&mut self, phase: Phase);
    /// How many operations start together. 0 for background load, which no rate applies to.
    fn operations_per_turn(&self) -> usize;
    /// Adds the next requests, or none at the end of the phase.
    fn fill(&mut self, batch: &mut Batch<'v>);
    /// Takes a reply that the batch could not foresee.
    fn judge(&mut self, payload: &[u8]) -> Result<Counts>;
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    /// `None`: until the drivers end.
    pub duration: Option<Duration>,
    /// Operations a second.
    pub rate: Option<u32>,
    pub timeout: Duration,
}

/// Where the load goes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Destination<'d> {
    pub address: &'d SockAddr,
    pub framing: Framing,
    pub guard: Option<&'d Guard>,
}

impl Destination<'_> {
    fn connect(self, timeout: Option<Duration>) -> Result<TargetSocket> {
        TargetSocket::connect(self.address, timeout, self.framing, self.guard)
            .context("cannot connect")
    }
}

pub(super) struct Round {
    pub operations: u64,
    pub elapsed: Duration,
    /// The generator's processor time. At a fixed rate it spins while it waits, so there is none.
    pub busy: Option<Duration>,
    /// The target's processor time, where that can be seen.
    pub target_busy: Option<Duration>,
    /// Nanoseconds.
    pub latencies: Histogram<u64>,
}

impl Round {
    fn record(&mut self, latency: Duration, count: usize) {
        self.latencies.saturating_record_n(latency.as_nanos() as u64, count as u64);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The next operation starts at `due`.
    Idle,
    InFlight,
    Done,
}

struct Connection<'s, 'v> {
    driver: &'s mut dyn Driver<'v>,
    socket: Option<TargetSocket>,
    state: State,
    batch: Batch<'v>,
    written: usize,
    received: usize,
    replies: usize,
    /// A reply for the driver to judge.
    inbox: Vec<u8>,
    /// When the present operation was due. Latency counts from here, however late it was sent.
    due: Instant,
    /// Between operations, at a fixed rate.
    interval: Option<Duration>,
    sent_at: Instant,
    /// Its first operation starts however late it is, so that no round is empty.
    has_started: bool,
}

struct Generator<'g> {
    destination: Destination<'g>,
    /// No operation is due after this.
    end: Option<Instant>,
    /// Nor is a late one started after this.
    last_start: Option<Instant>,
    round: Round,
    buffer: Vec<u8>,
}

/// Runs `drivers`, each on a fresh connection. Any wrong byte is an error.
pub(super) fn run<'v>(
    destination: Destination<'_>,
    drivers: &mut [Box<dyn Driver<'v> + 'v>],
    pace: Pace,
) -> Result<Round> {
    const HOUR_IN_NANOS: u64 = 3_600_000_000_000;
    let sockets = drivers
        .iter()
        .map(|_| destination.connect(Some(pace.timeout)))
        .collect::<Result<Vec<_>>>()?;
    let (latencies, buffer) = (Histogram::new_with_max(HOUR_IN_NANOS, 2)?, vec![0; TURN_BYTES]);
    let per_turn: usize = drivers.iter().map(|driver| driver.operations_per_turn()).sum();
    let interval = pace.rate.map(|rate| Duration::from_secs(per_turn as u64) / rate);
    let (count, start, busy_before) = (drivers.len() as u32, Instant::now(), processor_time());
    let mut connections = Vec::new();
    for ((driver, socket), position) in drivers.iter_mut().zip(sockets).zip(0..) {
        if pace.duration.is_some() {
            driver.begin(Phase::Measure);
        }
        let interval = interval.filter(|_| driver.operations_per_turn() > 0);
        let due = start + interval.unwrap_or_default() * position / count;
        let mut connection = Connection::new(&mut **driver, socket, due, interval);
        connection.batch.framing = destination.framing;
        connections.push(connection);
    }
    let mut generator = Generator {
        destination,
        end: pace.duration.map(|duration| start + duration),
        last_start: pace.duration.map(|duration| start + 2 * duration),
        round: Round {
            operations: 0,
            elapsed: Duration::ZERO,
            busy: None,
            target_busy: None,
            latencies,
        },
        buffer,
    };
    while generator.turn(&mut connections, pace.timeout)? {}
    let at_least = pace.rate.and(pace.duration).unwrap_or_default();
    Ok(Round {
        elapsed: start.elapsed().max(at_least),
        busy: pace.rate.is_none().then(|| processor_time() - busy_before),
        ..generator.round
    })
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Generator<'_> {
    /// Starts what is due, waits once, and serves what is ready. False when all is done.
    fn turn(&mut self, connections: &mut [Connection<'_, '_>], timeout: Duration) -> Result<bool> {
        let now = Instant::now();
        let mut wait = None::<Duration>;
        for connection in connections.iter_mut() {
            if connection.state == State::Idle {
                self.start_operation(connection, now)?;
            }
            let left = match connection.state {
                State::Idle => {
                    connection.due.saturating_duration_since(now).saturating_sub(TIMER_SLACK)
                }
                State::InFlight => {
                    let left = (connection.sent_at + timeout).checked_duration_since(now);
                    left.with_context(|| format!("no reply within {timeout:?}"))?
                }
                State::Done => continue,
            };
            wait = Some(wait.map_or(left, |wait| wait.min(left)));
        }
        let Some(wait) = wait else { return Ok(false) };
        let mut polled: Vec<PollFd<'_>> =
            connections.iter().filter_map(Connection::interest).collect();
        match poll(&mut polled, Timespec::try_from(wait).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let events: Vec<PollFlags> = polled.iter().map(PollFd::revents).collect();
        let in_flight =
            connections.iter_mut().filter(|connection| connection.state == State::InFlight);
        for (connection, events) in in_flight.zip(events) {
            if events.contains(PollFlags::OUT) {
                connection.write()?;
            }
            if !events.difference(PollFlags::OUT).is_empty() {
                self.read(connection)?;
            }
        }
        Ok(true)
    }

    fn start_operation(&mut self, connection: &mut Connection<'_, '_>, now: Instant) -> Result<()> {
        if connection.interval.is_none() {
            connection.due = now;
        }
        let Some(end) = self.end else { return self.send(connection, now) };
        let is_late_start = !connection.has_started && connection.interval.is_none();
        if connection.due >= end && !is_late_start || interrupt::requested() {
            connection.state = State::Done;
        } else if let Some(interval) = connection.interval
            && connection.has_started
            && self.last_start.is_some_and(|last| now > last)
        {
            // The target is hopelessly behind. What was never sent has waited at least this long.
            while connection.due < end {
                self.round.record(now - connection.due, connection.driver.operations_per_turn());
                connection.due += interval;
            }
            connection.state = State::Done;
        } else if connection.due <= now {
            self.send(connection, now)?;
        }
        Ok(())
    }

    fn send(&mut self, connection: &mut Connection<'_, '_>, now: Instant) -> Result<()> {
        connection.batch.clear();
        connection.driver.fill(&mut connection.batch);
        if connection.batch.requests.len() == 0 {
            connection.state = State::Done;
            return Ok(());
        }
        if connection.socket.is_none() {
            connection.socket = Some(self.destination.connect(None)?);
        }
        (connection.written, connection.received, connection.replies) = (0, 0, 0);
        (connection.state, connection.sent_at, connection.has_started) =
            (State::InFlight, now, true);
        connection.write()
    }

    fn read(&mut self, connection: &mut Connection<'_, '_>) -> Result<()> {
        let socket = connection.socket.as_mut().expect("it is in flight");
        let count = match socket.read(&mut self.buffer) {
            Ok(0) => bail!("it closed a connection"),
            Ok(count) => count,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return Ok(());
            }
            Err(error) => return Err(error).context("a connection failed"),
        };
        let now = Instant::now();
        let (counts, answered, is_complete) = connection.take(&self.buffer[..count])?;
        connection.socket.iter().for_each(|socket| socket.note_replies(answered));
        if counts == Counts::EachReply {
            self.round.operations += answered as u64;
            self.round.record(now - connection.due, answered);
        }
        if !is_complete {
            return Ok(());
        }
        if connection.batch.closes {
            connection.socket = None;
        }
        if counts == Counts::Later {
            // A writer that never wins must not keep the round open.
            if self.last_start.is_some_and(|last| now > last) {
                self.round.record(now - connection.due, 1);
            } else {
                return self.send(connection, now);
            }
        }
        connection.due += connection.interval.unwrap_or_default();
        connection.state = State::Idle;
        self.start_operation(connection, now)
    }
}

impl<'s, 'v> Connection<'s, 'v> {
    fn new(
        driver: &'s mut dyn Driver<'v>,
        socket: TargetSocket,
        due: Instant,
        interval: Option<Duration>,
    ) -> Self {
        Connection {
            driver,
            socket: Some(socket),
            state: State::Idle,
            batch: Batch::default(),
            written: 0,
            received: 0,
            replies: 0,
            inbox: Vec::new(),
            due,
            interval,
            sent_at: due,
            has_started: false,
        }
    }

    fn interest(&self) -> Option<PollFd<'_>> {
        let socket = self.socket.as_ref().filter(|_| self.state == State::InFlight)?;
        let is_writing = self.written < self.batch.requests.len();
        Some(PollFd::new(
            socket,
            if is_writing { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN },
        ))
    }

    fn write(&mut self) -> Result<()> {
        let socket = self.socket.as_mut().expect("it is in flight");
        match socket.send(&self.batch.requests.slices(self.written, TURN_BYTES)) {
            Ok(count) => self.written += count,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::Interrupted | ErrorKind::NotConnected
                ) => {}
            Err(error) if breach_in(&error).is_some() => bail!("a live server would get {error}"),
            Err(error) => return Err(error).context("a connection failed"),
        }
        Ok(())
    }

    /// Checks `bytes`. Gives how the batch counts, the replies that they complete, and whether
    /// those were the last.
    fn take(&mut self, bytes: &[u8]) -> Result<(Counts, usize, bool)> {
        let Batch { replies: expected, ends, counts, .. } = &self.batch;
        if ends.is_empty() {
            self.inbox.extend_from_slice(bytes);
            let mut unread = &self.inbox[..];
            let Some(payload) =
                self.batch.framing.take(&mut unread, MAX_JUDGED_BYTES).context("wrong reply")?
            else {
                return Ok((Counts::Later, 0, false));
            };
            ensure!(unread.is_empty(), "wrong reply: more than was asked for");
            let counts = self.driver.judge(payload)?;
            self.inbox.clear();
            return Ok((counts, 1, true));
        }
        if !expected.holds(self.received, bytes) {
            let due =
                expected.slices(self.received, bytes.len()).map(|part| part.to_vec()).concat();
            let same = due.iter().zip(bytes).take_while(|(due, came)| due == came).count();
            let from = same.saturating_sub(SAMPLE_BYTES / 4);
            let sample = |all: &[u8]| {
                all[from..all.len().min(from + SAMPLE_BYTES)].escape_ascii().to_string()
            };
            bail!("wrong reply: `{}` where `{}` was due", sample(bytes), sample(&due));
        }
        self.received += bytes.len();
        let answered = ends[self.replies..].partition_point(|&end| end <= self.received);
        self.replies += answered;
        Ok((*counts, answered, self.replies == ends.len()))
    }
}
