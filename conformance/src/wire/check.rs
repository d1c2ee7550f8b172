//! `lockstep check` and `lockstep replay`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_wire::Framing;

use super::bystander::{self, Bystander};
use super::concurrent;
use super::explain::{subject, unanswered_request};
use super::footprint::written_keys;
use super::generated::lower::Lowered;
use super::generated::search::{self, Finding, Judge, Purpose, SearchOptions};
use super::script::Step;
use super::session::{Session, SessionOptions};
use super::{limits, v2, vector};
use crate::namespace::Namespace;
use crate::report::{Failure, Report};
use crate::requirements;
use crate::source::CaseText;
use crate::suite::{CaseInfo, LOST_DATA, Run, SuiteOptions, Verdict, shell_line};
use crate::target::Target;
use crate::target::guard::Breach;

/// Why a case that says it needs a disposable target is skipped.
pub const LEFT_OUT: &str = "left out, as they are for disposable targets only";
/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 6;

/// The options of `lockstep check`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct CheckOptions {
    /// Run the cases in this file instead of the built-in suite
    #[arg(long, value_name = "FILE")]
    pub vectors: Vec<PathBuf>,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub suite: SuiteOptions,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub session: SessionOptions,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub search: SearchOptions,
}

impl CheckOptions {
    /// The vectors to run.
    pub fn load_vectors(&self) -> Result<Vec<CaseText>> {
        if self.vectors.is_empty() { Ok(vector::builtin()) } else { vector::load(&self.vectors) }
    }

    /// Every case of the suite, given its vectors.
    pub fn catalogue(&self, vectors: &[CaseText]) -> Vec<CaseInfo> {
        let generated = search::catalogue()
            .chain(concurrent::cases().map(|(info, _)| info))
            .chain([bystander::info()])
            .chain(limits::cases().map(|(info, _)| info))
            .filter(|_| self.vectors.is_empty());
        vectors.iter().map(CaseInfo::from).chain(generated).collect()
    }

    /// Why there is no point in going on with `session`, if it has died or hangs again and again.
    pub fn hopeless(&self, session: &Session<'_>) -> Option<String> {
        if session.loss().is_some() {
            return Some(LOST_DATA.to_owned());
        }
        if session.is_dead() {
            return Some("the target stopped answering, and did not come back".to_owned());
        }
        let hangs = session.hangs() >= MAX_HANGS && !self.suite.update_known_failures;
        hangs.then(|| format!("the target timed out in {MAX_HANGS} cases; --skip or --known-failures gets past them"))
    }

    /// The options that a rerun needs, other than the filter and the seed.
    pub fn rerun_words(&self) -> Vec<String> {
        let mut words: Vec<String> = self
            .vectors
            .iter()
            .flat_map(|path| ["--vectors".to_owned(), path.display().to_string()])
            .collect();
        words.extend(self.session.disposable.then(|| "--disposable".to_owned()));
        if self.session.framing != Framing::V1 {
            words.extend(["--framing".to_owned(), self.session.framing.to_string()]);
        }
        if self.session.timeout != SessionOptions::default().timeout {
            words.extend([
                "--timeout".to_owned(),
                format!("{}ms", self.session.timeout.as_millis()),
            ]);
        }
        words
    }
}

/// Judges `target`.
pub fn check(target: &mut Target, options: &CheckOptions) -> Result<Report> {
    let vectors = options.load_vectors()?;
    let name = target.spec().to_string();
    let command: Vec<String> = ["lockstep", "check", &name]
        .map(str::to_owned)
        .into_iter()
        .chain(options.rerun_words())
        .collect();
    let mut run = Run::start(command.clone(), name, &options.suite, options.catalogue(&vectors))?;
    let mut session = Session::open(target, &options.session)?;
    run.watch(session.target().guard());
    if let Err(mut failure) = session.greet() {
        failure.rerun = Some(shell_line(&command));
        let requirement =
            requirements::find("frame.reply").expect("the built-in requirements name it");
        run.record(
            &CaseInfo { name: "first-request".to_owned(), requirement, is_random: false },
            Verdict::Failed(failure),
            0,
            Duration::ZERO,
        );
        run.stop("the target does not answer in this protocol");
    }
    let cases = vectors.iter().map(|case| (CaseInfo::from(case), case));
    run_each(&mut run, &mut session, options, cases, run_vector)?;
    if options.vectors.is_empty() {
        run_generated(&mut run, &mut session, options)?;
    }
    session.close_into(&mut run);
    run.finish()
}

/// Runs the cases that `run` wants. `run_case` is told whether its case is known to fail.
fn run_each<C>(
    run: &mut Run,
    session: &mut Session<'_>,
    options: &CheckOptions,
    cases: impl Iterator<Item = (CaseInfo, C)>,
    run_case: impl Fn(&mut Session<'_>, C, bool) -> Result<(Verdict, u64)>,
) -> Result<()> {
    for (info, case) in cases {
        if run.wants(&info) {
            let started = Instant::now();
            let (verdict, operations) = run_case(session, case, run.is_known_failure(&info))?;
            run.record(&info, verdict, operations, started.elapsed());
            options.hopeless(session).into_iter().for_each(|reason| run.stop(reason));
        }
    }
    Ok(())
}

fn run_generated(run: &mut Run, session: &mut Session<'_>, options: &CheckOptions) -> Result<()> {
    let info = bystander::info();
    let bystander = run.wants(&info).then(|| Bystander::arrive(session));
    search::search(run, &mut AgainstModel { session, options }, &options.search);
    let seed = run.seed();
    run_each(run, session, options, concurrent::cases(), |session, workload, expects_failure| {
        Ok(concurrent::run_case(session, workload, seed, expects_failure))
    })?;
    if let Some(bystander) = bystander {
        let (verdict, operations) = bystander.map_or_else(
            |cause| (Verdict::Unknown(format!("not run: {cause}")), 0),
            |bystander| bystander.leave(session),
        );
        run.record(&info, verdict, operations, Duration::ZERO);
    }
    run_each(run, session, options, limits::cases(), |session, case, expects_failure| {
        Ok(limits::run_case(session, case, expects_failure))
    })
}

struct AgainstModel<'j, 't> {
    session: &'j mut Session<'t>,
    options: &'j CheckOptions,
}

impl Judge for AgainstModel<'_, '_> {
    fn attempt(
        &mut self,
        lowered: &Lowered,
        namespace: &Namespace,
        purpose: Purpose,
    ) -> Result<(u64, Option<Finding>), Breach> {
        let probe = self.session.probe();
        let trial = self.session.trial(
            &lowered.steps,
            &probe,
            &lowered.written,
            self.session.rules_for(purpose),
        )?;
        let finding = trial.event().map(|event| {
            if matches!(purpose, Purpose::Search(_)) {
                self.session.note_failure(event);
            }
            // Play stops at the first deviation, so that is the last step played.
            let played = &trial.outcome.played;
            let kind = format!(
                "{:?} {}",
                std::mem::discriminant(event),
                subject(unanswered_request(played).as_deref())
            );
            let culprit = played
                .last()
                .map(|(_, step)| step.line)
                .filter(|line| *line > 0)
                .unwrap_or(usize::MAX);
            let failure = matches!(purpose, Purpose::Search(_) | Purpose::Confirm)
                .then(|| trial.failure(namespace, None))
                .flatten()
                .unwrap_or_default();
            Finding { kind, is_hang: event.is_timeout(), culprit, failure }
        });
        Ok((trial.outcome.operations, finding))
    }

    fn framing(&self) -> Framing {
        self.options.session.framing
    }

    fn is_live(&self) -> bool {
        self.session.is_live()
    }

    fn hopeless(&self) -> Option<String> {
        self.options.hopeless(self.session)
    }

    fn replay_command(&self, file: String) -> Vec<String> {
        let words = [
            "lockstep".to_owned(),
            "replay".to_owned(),
            file,
            self.session.target().spec().to_string(),
        ];
        words.into_iter().chain(self.options.rerun_words()).collect()
    }
}

/// A vector, bound to fresh keys.
#[derive(Debug)]
pub struct Prepared {
    /// Its keys.
    pub namespace: Namespace,
    /// Its steps.
    pub steps: Vec<Step>,
    /// The keys to remove afterwards.
    pub written: Vec<Vec<u8>>,
}

/// Binds `case` to fresh keys, unless the target is live and the case says that it is not for one.
pub fn prepare(case: &CaseText, is_live: bool) -> Result<Option<Prepared>> {
    if case.disposable.is_some() && is_live {
        return Ok(None);
    }
    let namespace = Namespace::fresh();
    let steps = vector::script(case, &namespace)?;
    Ok(Some(Prepared { namespace, written: written_keys(&steps).into_iter().collect(), steps }))
}

/// Runs one vector, and says how many operations it checked.
pub fn run_vector(
    session: &mut Session<'_>,
    case: &CaseText,
    expects_failure: bool,
) -> Result<(Verdict, u64)> {
    let Some(Prepared { namespace, steps, written }) = prepare(case, session.is_live())? else {
        return Ok((Verdict::Skipped(LEFT_OUT.to_owned()), 0));
    };
    let probe = session.probe();
    let trial = match session.trial(&steps, &probe, &written, session.rules(expects_failure)) {
        Ok(trial) => trial,
        Err(breach) => return Ok((Verdict::Skipped(breach.left_out()), 0)),
    };
    if let Some(event) = trial.event().filter(|_| !expects_failure) {
        session.note_failure(event);
    }
    let verdict = match trial.failure(&namespace, Some(&case.file)) {
        Some(failure) => Verdict::Failed(Box::new(failure)),
        None if trial.outcome.is_refused => Verdict::Allowed(v2::REFUSED.to_owned()),
        None if !trial.outcome.is_unfinished => Verdict::Passed,
        None if crate::interrupt::requested() => {
            Verdict::Unknown("not run: interrupted".to_owned())
        }
        None => Verdict::Failed(Box::new(Failure::new(
            "the case ran out of time; raise --timeout if the target is only slow",
        ))),
    };
    Ok((verdict, trial.outcome.operations))
}
