//! Drives a workload, a thread for each connection, and notes what happened when.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lockstep_checker::{Operation, Reply};
use lockstep_model::commands::{Command, FALSE};
use lockstep_model::frame::{Framing, frame};
use lockstep_php::Address;

use super::call::{Call, key_bytes};
use super::padding::{collapse, expand};
use super::workload::{Gossip, Source, Workload};
use crate::interrupt;
use crate::namespace::Namespace;
use crate::target::guard::{Guard, MAX_KEYS};
use crate::target::{Endpoint, Event, Link};

/// Even a slow target gets this many batches on each connection.
const FEWEST_BATCHES: usize = 8;
/// For each connection. They bound the memory of a long run, and of a target that sends garbage.
const MAX_OPERATIONS: usize = 100_000;
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Room for the keys of other cases that a live target holds meanwhile.
const MAX_LIVE_KEYS: usize = MAX_KEYS - 100;
const RECONNECT_PAUSE: Duration = Duration::from_millis(20);

/// What to record.
#[derive(Debug, Clone, Copy)]
pub struct Plan<'p> {
    /// What to send.
    pub workload: &'p Workload,
    /// Servers that share one store. Connections are spread over them.
    pub addresses: &'p [Address],
    /// What they speak.
    pub framing: Framing,
    /// Decides the commands, though not how they interleave.
    pub seed: u64,
    /// For how long to start new requests. With zero, each connection sends a fixed number.
    pub duration: Duration,
    /// How long to wait for one reply.
    pub timeout: Duration,
    /// After an incident, go on at the next address. Otherwise the first one ends the recording.
    pub reconnects: bool,
}

/// What the connections saw.
#[derive(Debug)]
pub struct Recording {
    /// Where its keys are. The caller removes them.
    pub namespace: Namespace,
    /// Times are nanoseconds from the start. A request that met an incident has no reply.
    pub history: Vec<Operation<Call, Vec<u8>>>,
    /// Everything that came instead of a reply.
    pub incidents: Vec<Event>,
}

impl Recording {
    /// Every key that may have been written.
    pub fn keys(&self) -> Vec<Vec<u8>> {
        let writes = self.history.iter().filter(|operation| operation.input.value().is_some());
        let keys: BTreeSet<usize> = writes.map(|operation| operation.input.key).collect();
        keys.into_iter().map(|key| key_bytes(&self.namespace, key)).collect()
    }

    /// The size of each value that a set, add or cas is known to have stored.
    pub fn written_sizes(&self) -> impl Iterator<Item = usize> {
        let stored = self.history.iter().filter(|operation| {
            operation.reply.as_ref().is_some_and(|reply| reply.output != FALSE)
        });
        stored.filter_map(|operation| operation.input.value()).map(|value| expand(value).len())
    }

    /// Adds a last read of every key through `address`, after everything else in the history.
    pub fn read_back(&mut self, address: &Address, timeout: Duration) -> Result<(), Event> {
        const READS_AT_ONCE: usize = 100;
        let keys: BTreeSet<usize> =
            self.history.iter().map(|operation| operation.input.key).collect();
        let ends = self.history.iter().map(|operation| {
            operation.reply.as_ref().map_or(operation.called, |reply| reply.returned)
        });
        let time = ends.max().unwrap_or(0) + 1;
        let mut link = Endpoint::unguarded(address).connect(timeout)?;
        let calls = keys.into_iter().map(|key| Call { key, command: Command::Get, old: None });
        for calls in Vec::from_iter(calls).chunks(READS_AT_ONCE) {
            let replies =
                link.ask_all(calls.iter().map(|it| it.payload(&self.namespace)), timeout)?;
            for (input, reply) in calls.iter().cloned().zip(replies) {
                let reply = Some(Reply { output: collapse(reply), returned: time });
                self.history.push(Operation { input, called: time, reply, connection: None });
            }
        }
        Ok(())
    }
}

/// Runs `plan` on fresh keys, on servers that are disposable.
pub fn record(plan: &Plan<'_>) -> Recording {
    record_guarded(plan, None, &AtomicBool::new(false))
}

pub(super) fn record_guarded(
    plan: &Plan<'_>,
    guard: Option<&Guard>,
    is_over: &AtomicBool,
) -> Recording {
    let recorder = Recorder {
        plan,
        guard,
        namespace: Namespace::fresh(),
        start: Instant::now(),
        all_connected: Barrier::new(plan.workload.connections),
        gossip: Mutex::default(),
        is_over,
    };
    let mut seeds = Rng::with_seed(plan.seed);
    let (mut history, mut incidents) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let spawn = |connection| {
            let (recorder, rng) = (&recorder, seeds.fork());
            scope.spawn(move || recorder.drive(connection, rng))
        };
        for driver in Vec::from_fn(plan.workload.connections, spawn) {
            let log = driver.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            history.extend(log.operations);
            incidents.extend(log.incidents);
        }
    });
    Recording { namespace: recorder.namespace, history, incidents }
}

struct Recorder<'p> {
    plan: &'p Plan<'p>,
    guard: Option<&'p Guard>,
    namespace: Namespace,
    start: Instant,
    all_connected: Barrier,
    gossip: Mutex<Gossip>,
    is_over: &'p AtomicBool,
}

#[derive(Default)]
struct Log {
    operations: Vec<Operation<Call, Vec<u8>>>,
    incidents: Vec<Event>,
    reply_bytes: usize,
}

impl Recorder<'_> {
    fn drive(&self, connection: usize, rng: Rng) -> Log {
        let Plan { workload, addresses, duration, timeout, reconnects, .. } = *self.plan;
        let connect = |attempt: usize| {
            let address = &addresses[(connection + attempt) % addresses.len()];
            Endpoint { address, framing: self.plan.framing, guard: self.guard }.connect(timeout)
        };
        let (mut source, mut log) = (Source::new(workload, connection, rng), Log::default());
        let mut link = connect(0);
        self.all_connected.wait();
        let started = Instant::now();
        for batch in 0.. {
            let is_due = match duration.is_zero() {
                true => batch >= workload.batches,
                false => started.elapsed() >= duration && (batch >= FEWEST_BATCHES || reconnects),
            };
            let is_full =
                log.operations.len() >= MAX_OPERATIONS || log.reply_bytes >= MAX_REPLY_BYTES;
            if is_due || is_full || self.is_over.load(Ordering::Relaxed) || interrupt::requested() {
                break;
            }
            // All connections wake at the same moments, so that their requests overlap.
            thread::sleep((workload.pace * batch as u32).saturating_sub(self.start.elapsed()));
            let calls = source.batch(&self.gossip());
            if self.guard.is_some() && calls.iter().any(|call| call.key >= MAX_LIVE_KEYS) {
                break;
            }
            let outcome = match &mut link {
                Ok(link) => self.exchange(link, connection, calls, &mut log),
                Err(unreachable) => Err(unreachable.clone()),
            };
            if let Err(incident) = outcome {
                log.incidents.push(incident);
                if !reconnects {
                    self.is_over.store(true, Ordering::Relaxed);
                    break;
                }
                // A late reply must not be taken for the next request's.
                drop(link);
                thread::sleep(RECONNECT_PAUSE);
                link = connect(log.incidents.len());
            }
        }
        log
    }

    /// Sends `calls` at once and reads their replies. Those that get none stay without.
    fn exchange(
        &self,
        link: &mut Link,
        connection: usize,
        calls: Vec<Call>,
        log: &mut Log,
    ) -> Result<(), Event> {
        let frames =
            Vec::from_iter(calls.iter().map(|it| frame(&it.payload(&self.namespace)))).concat();
        let (first, called) = (log.operations.len(), self.now());
        let pending =
            |input| Operation { input, called, reply: None, connection: Some(connection) };
        log.operations.extend(calls.into_iter().map(pending));
        link.send(&frames, self.plan.timeout)?;
        for operation in &mut log.operations[first..] {
            let (output, returned) = (link.next_event(self.plan.timeout).into_reply()?, self.now());
            let output = collapse(output);
            log.reply_bytes += output.len();
            if let Some(value) = operation.input.leaves(&output).filter(|value| value.len() < 64) {
                self.gossip().hear(self.plan.workload.keys, operation.input.key, value);
            }
            operation.reply = Some(Reply { output, returned });
        }
        Ok(())
    }

    fn gossip(&self) -> MutexGuard<'_, Gossip> {
        self.gossip.lock().expect("no connection has panicked")
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }
}
