//! `lockstep chunks`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use lockstep_model::frame::Framing;
use tokio::runtime::{Builder, Runtime};

use super::concurrent::{self, Contest};
use super::library::{Caller, Library};
use super::moves::{self, Family, History, Move};
use super::play::Play;
use super::print::Printer;
use super::protocol::{Answer, Call, Via};
use super::step::{Script, all_rows, clear_row, fresh_namespace};
use super::{interop, killed_writer, scripting, situations, vector};
use crate::namespace::Namespace;
use crate::options::Options;
use crate::run::{
    Attempt, Avoided, Case, Judged, Kind, Outcome, Plan, Program, Race, Report, Run, Shrinker,
    Stop, Subject, Suite, Verdict, Visit, run_cases,
};
use crate::target::with_log;
use crate::vector::Vector;

const OUTSIDE: &str =
    "left out, as they touch keys outside the run's prefix; --disposable runs them";
const NOT_SHARED: &str = "left out, as two copies of the adapter do not see one database";
const NO_PEER: &str = "left out, as they need both an adapter and a cluster (--fdb)";

pub struct ChunkSuite {
    caller: Caller,
    /// Of another library, on the same database.
    peer: Option<Caller>,
    runtime: Runtime,
    /// The user's.
    timeout: Duration,
    is_live: bool,
    /// Two clients of the library see one database.
    is_shared: bool,
    /// Why keys could not be removed.
    leftovers: Vec<String>,
}

/// Judges `library`. With a `peer`, each also reads what the other wrote.
pub fn check(
    subject: Subject,
    (library, peer): (Arc<dyn Library>, Option<Arc<dyn Library>>),
    options: &Options,
) -> Result<Report> {
    let (plan, timeout) = (Plan::new(options)?, ChunkSuite::timeout(options));
    let mut run = Run::start(subject, options, plan.catalogue())?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (mut caller, peer) =
        (Caller::new(library, timeout), peer.map(|it| Caller::new(it, timeout)));
    let (is_shared, is_live) = (runtime.block_on(is_shared(&mut caller))?, !options.disposable);
    let mut suite =
        ChunkSuite { caller, peer, runtime, timeout, is_live, is_shared, leftovers: Vec::new() };
    run_cases(&mut suite, &plan, &mut run)?;
    run.report.problems.append(&mut suite.leftovers);
    run.finish()
}

impl ChunkSuite {
    /// Plays `body`, and then clears `namespace` and whatever `outside` clears.
    fn within(
        &mut self,
        (namespace, outside): (&Namespace, Vec<Call>),
        attempt: Attempt,
        body: impl AsyncFnOnce(&mut Caller, Option<&mut Caller>) -> Judged,
    ) -> Outcome {
        self.runtime.block_on(async {
            (self.caller.calls, self.caller.timeout) = (0, attempt.timeout);
            let outcome =
                Outcome::of(body(&mut self.caller, self.peer.as_mut()).await, self.caller.calls);
            self.caller.timeout = self.timeout;
            let own = Call::Clear { begin: namespace.key(b""), end: namespace.key(b"\xff") };
            for call in [own].into_iter().chain(outside) {
                let prefix = &namespace.prefix;
                let cause = require(&mut self.caller, &call, namespace).await.err();
                self.leftovers.extend(
                    cause.map(|it| format!("keys under {prefix} may be left behind: {it}")),
                );
            }
            outcome
        })
    }

    /// A case that needs several clients of one database.
    fn shared(
        body: impl AsyncFn(&mut Caller, Option<&mut Caller>, &Namespace, u64) -> Judged + 'static,
    ) -> Program<Self> {
        Box::new(move |suite, attempt| {
            if !suite.is_shared {
                return Outcome(Verdict::Skipped(NOT_SHARED.to_owned()), 0);
            }
            let keys = &fresh_namespace();
            suite.within((keys, Vec::new()), attempt, async |own, peer| {
                body(own, peer, keys, attempt.seed).await
            })
        })
    }
}

impl Suite for ChunkSuite {
    const FORMAT: &str = "lockstep-chunk-vectors";
    const FOLDER: &str = "chunks";
    const TIMEOUT: Duration = Duration::from_secs(60);
    /// One call may write 17 MB.
    const SHORT_TIMEOUT: Duration = Duration::from_secs(30);

    type Script = Script;
    type Move = Move;
    type Setting = Family;

    fn programmed() -> Vec<(Case, Kind<Self>)> {
        const WHOLE: &str = "chunk-concurrency.whole-values";
        const SWAPS: &str = "chunk-concurrency.swap-writers";
        let generated = |name: &str, requirement, family| {
            (
                Case::random(format!("generated/{name}"), requirement),
                Kind::Generated(moves::generator(family)),
            )
        };
        let race = |name: &str, requirement, writers, calls, is_large| {
            let contest = Contest { writers, calls, is_large, has_equal_lengths: false };
            let play = Box::new(move |suite: &mut Self, attempt, avoided: &Avoided| {
                let contest = contest.avoiding(avoided);
                Self::shared(async move |own, _, keys, seed| {
                    concurrent::run(own, keys, contest, seed).await
                })(suite, attempt)
            });
            let race = Race { situations: Box::new(move |_| contest.situations()), play };
            (Case::random(format!("concurrent/{name}"), requirement), Kind::Race(race))
        };
        let interop = |name: &str, library_writes| {
            let play = Self::shared(async move |own, peer, keys, _| match peer {
                Some(peer) if library_writes => interop::run(own, peer, keys).await,
                Some(peer) => interop::run(peer, own, keys).await,
                None => Err(Verdict::Skipped(NO_PEER.to_owned())),
            });
            (Case::fixed(format!("interop/{name}"), "chunk-layout.interop"), Kind::Program(play))
        };
        let killed =
            Self::shared(async |own, _, keys, seed| killed_writer::run(own, keys, seed).await);
        let (atomic, swap) = (Some(Via::Atomic), Some(Via::Swap));
        vec![
            generated("calls", "chunk-layout.rows", Family::Calls),
            generated("tampering", "chunk-corruption.detected", Family::Tampering),
            generated("leftovers", "chunk-recovery.leftovers", Family::Leftovers),
            race("atomic-writers", WHOLE, 3, [atomic, Some(Via::Transaction), None, atomic], false),
            race("one-swap-writer", WHOLE, 1, [swap; 4], false),
            race("swap-writers", SWAPS, 3, [swap; 4], false),
            race("mixed-writers", SWAPS, 3, [swap, swap, atomic, None], false),
            race("large-swap-writers", SWAPS, 3, [swap; 4], true),
            (
                Case::random("recovery/killed-writer", "chunk-recovery.leftovers"),
                Kind::Program(killed),
            ),
            interop("reads-lockstep", false),
            interop("read-by-lockstep", true),
        ]
    }

    fn read(vector: &Vector) -> Result<Script> {
        vector::script(vector)
    }

    fn write(script: &Script) -> Vec<String> {
        script.steps.iter().flat_map(|step| Printer(&script.namespace).lines(step)).collect()
    }

    fn script(history: &History, _: Framing) -> Script {
        scripting::script(history)
    }

    fn situations(script: &Script, visit: Visit<'_>) {
        situations::situations(script, visit);
    }

    fn play(&mut self, script: &Script, attempt: Attempt) -> Outcome {
        let (Script { namespace, steps }, outside) = (script, script.clearing_outside());
        if self.is_live && !outside.is_empty() {
            return Outcome(Verdict::Skipped(OUTSIDE.to_owned()), 0);
        }
        self.within((namespace, outside), attempt, async |caller, _| {
            let mut play = Play::new(caller, namespace);
            for step in steps {
                play.step(step).await?;
            }
            Ok(())
        })
    }

    fn simplify(shrinker: &mut Shrinker<'_, Move, Family>) -> Result<(), Stop> {
        shrinker.simplify_each(Move::simpler)
    }

    fn is_live(&self) -> bool {
        self.is_live
    }

    fn hopeless(&self) -> Option<String> {
        self.leftovers.first().map(|_| "the library can no longer reach its database".to_owned())
    }
}

/// A raw call that must work, or nothing can be judged.
async fn require(caller: &mut Caller, call: &Call, namespace: &Namespace) -> Result<Answer> {
    let (answer, printer) = (caller.call(call).await, Printer(namespace));
    match (call, answer.map_err(|failure| with_log(&failure.summary, &failure.log))?) {
        (Call::Rows { .. }, answer @ Answer::Rows(_))
        | (Call::Put { .. } | Call::Clear { .. }, answer @ Answer::Ok) => Ok(answer),
        (_, answer) => {
            bail!("`{}` was answered with {}", printer.call(call), printer.answer(&answer))
        }
    }
}

/// Whether two clients see one database. An error means that the library cannot be reached at all.
async fn is_shared(caller: &mut Caller) -> Result<bool> {
    let namespace = &fresh_namespace();
    let key = namespace.key(b"probe");
    require(caller, &Call::Put { key: key.clone(), value: b"v".to_vec() }, namespace).await?;
    let seen = require(&mut caller.sibling(), &all_rows(namespace), namespace).await;
    require(caller, &clear_row(key), namespace).await?;
    Ok(matches!(seen?, Answer::Rows(rows) if !rows.is_empty()))
}
