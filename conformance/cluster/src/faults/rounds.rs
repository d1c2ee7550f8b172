//! Rounds of racing clients under faults, and their verdicts.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use lockstep_model::chunks::ATOMIC_CAP;

use super::system::{Fault, System};
use lockstep_suite::console::show_progress;
use lockstep_suite::interrupt;
use lockstep_suite::run::{Failure, Outcome, Verdict};
use lockstep_suite::server::concurrent::{Plan, Recording, Workload, record};

/// Histories are checked in rounds on fresh keys, as each request with no reply makes the check harder.
const ROUND: Duration = Duration::from_secs(12);
/// Longer than a server waits for its cluster, so that it is the server that gives up.
const REPLY_TIMEOUT: Duration = Duration::from_secs(25);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(120);
/// A system that is never well enough for a fault has shown nothing.
const MAX_IDLE_ROUNDS: u32 = 10;
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Rounds {
    system: System,
    random: Rng,
    injected: BTreeMap<Fault, u32>,
    unanswered: usize,
    /// The size of each value whose write was acknowledged.
    written: Vec<usize>,
}

impl Rounds {
    pub fn new(system: System, seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { system, random, injected: BTreeMap::new(), unanswered: 0, written: Vec::new() }
    }

    /// Runs rounds until they have met this many faults, and says how many requests were answered.
    pub fn run_case(&mut self, workload: &Workload, faults: u32) -> Result<Outcome> {
        let goal = self.total() + faults;
        let (mut verdict, mut answered, mut previous) = (Verdict::Passed, 0, None);
        let mut idle_rounds = 0;
        while self.total() < goal && matches!(verdict, Verdict::Passed) {
            if idle_rounds == MAX_IDLE_ROUNDS {
                let reason =
                    "not judged, as the servers answer too slowly for faults to meet traffic";
                return Ok(Outcome(Verdict::Unknown(reason.to_owned()), answered));
            }
            let before = self.total();
            let mut recording = self.race(workload)?;
            idle_rounds = if self.total() == before { idle_rounds + 1 } else { 0 };
            self.written.extend(recording.written_sizes());
            let lost = recording.history.iter().filter(|call| call.reply.is_none()).count();
            self.unanswered += lost;
            answered += (recording.history.len() - lost) as u64;
            verdict = self.judge(&mut recording)?;
            // What the round before left must have outlived this round's faults too.
            if let (Verdict::Passed, Some(mut earlier)) = (&verdict, previous.replace(recording)) {
                verdict = self.judge(&mut earlier)?;
            }
        }
        Ok(Outcome(verdict, answered))
    }

    /// What the cases so far have met, in words.
    pub fn summary(&self) -> [String; 3] {
        let large = self.written.iter().filter(|&&size| size > ATOMIC_CAP).count();
        let kinds = Fault::ALL
            .map(|fault| format!("{} {}", self.injected.get(&fault).unwrap_or(&0), fault.plural()));
        [
            format!("{} faults: {}", self.total(), kinds.join(", ")),
            format!(
                "{} values were stored, {large} of them above the atomic cap",
                self.written.len()
            ),
            format!("{} more requests got no reply, and may have been applied", self.unanswered),
        ]
    }

    fn total(&self) -> u32 {
        self.injected.values().sum()
    }

    fn race(&mut self, workload: &Workload) -> Result<Recording> {
        let (addresses, seed) = (self.system.addresses(), self.random.u64(..));
        let plan = Plan {
            workload,
            addresses: &addresses,
            seed,
            duration: ROUND,
            timeout: REPLY_TIMEOUT,
            reconnects: true,
            framing: Default::default(),
        };
        let end = Instant::now() + ROUND;
        thread::scope(|scope| {
            let recorder = scope.spawn(|| record(&plan));
            let injected = self.inject_while(|| Instant::now() < end && !recorder.is_finished());
            let recording =
                recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            injected.map(|()| recording)
        })
    }

    /// A fault proves nothing if it meets no traffic, so each waits until the servers answer again.
    fn inject_while(&mut self, is_racing: impl Fn() -> bool) -> Result<()> {
        while is_racing() {
            let is_serving = self.system.is_serving()?;
            thread::sleep(Duration::from_millis(self.random.u64(100..700)));
            if is_serving && is_racing() {
                let fault = Fault::ALL[self.random.usize(..Fault::ALL.len())];
                self.system.inject(fault, &mut self.random)?;
                *self.injected.entry(fault).or_default() += 1;
                show_progress(&format!("{} faults", self.total()));
            }
        }
        Ok(())
    }

    fn judge(&mut self, recording: &mut Recording) -> Result<Verdict> {
        let has_recovered = self.read_back(recording)?;
        let log = self.system.take_log();
        let failure = match recording.judge() {
            Verdict::Failed(failure) => *failure,
            _ if interrupt::requested() => return Ok(Verdict::CutShort),
            _ if !has_recovered => Failure::new(format!(
                "{RECOVERY_TIMEOUT:?} after the last fault, not every server answers a read of every key"
            )),
            verdict => return Ok(verdict),
        };
        Ok(Failure { log, ..failure }.into())
    }

    /// Reads every key through every server, once each has recovered.
    fn read_back(&self, recording: &mut Recording) -> Result<bool> {
        let deadline = Instant::now() + RECOVERY_TIMEOUT;
        for address in self.system.addresses() {
            while recording.read_back(&address, REPLY_TIMEOUT).is_err() {
                if Instant::now() > deadline || interrupt::requested() {
                    return Ok(false);
                }
                self.system.revive_ended()?;
                thread::sleep(POLL);
            }
        }
        Ok(true)
    }
}
