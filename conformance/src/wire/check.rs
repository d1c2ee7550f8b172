//! `lockstep check` and `lockstep replay`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::concurrent;
use super::footprint::Footprint;
use super::session::{Session, SessionOptions};
use super::vector;
use crate::namespace::Namespace;
use crate::report::{Failure, Report};
use crate::requirements;
use crate::source::CaseText;
use crate::suite::{CaseInfo, Run, SuiteOptions, Verdict, shell_line};
use crate::target::Target;

/// Why a hazardous case is skipped.
pub const LEFT_OUT: &str =
    "left out, as they could crash a live server or touch its keys; --disposable runs them";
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
}

impl CheckOptions {
    /// The vectors to run.
    pub fn load_vectors(&self) -> Result<Vec<CaseText>> {
        if self.vectors.is_empty() { Ok(vector::builtin()) } else { vector::load(&self.vectors) }
    }

    /// Every case of the suite, given its vectors.
    pub fn catalogue(&self, vectors: &[CaseText]) -> Vec<CaseInfo> {
        let races = if self.vectors.is_empty() { concurrent::catalogue() } else { Vec::new() };
        vectors.iter().map(CaseInfo::from).chain(races).collect()
    }

    /// The options that a rerun needs, other than the filter and the seed.
    pub fn rerun_words(&self) -> Vec<String> {
        let mut words: Vec<String> = self
            .vectors
            .iter()
            .flat_map(|path| ["--vectors".to_owned(), path.display().to_string()])
            .collect();
        words.extend(self.session.disposable.then(|| "--disposable".to_owned()));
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
    for case in &vectors {
        let (info, started) = (CaseInfo::from(case), Instant::now());
        if run.wants(&info) {
            let (verdict, operations) =
                run_vector(&mut session, case, run.is_known_failure(&info))?;
            run.record(&info, verdict, operations, started.elapsed());
            stop_if_hopeless(&mut run, &session, options);
        }
    }
    if options.vectors.is_empty() {
        concurrent::run_all(&mut run, &mut session, |run, session| {
            stop_if_hopeless(run, session, options)
        });
    }
    run.finish()
}

/// Ends the run if the target has died, or hangs again and again.
pub fn stop_if_hopeless(run: &mut Run, session: &Session<'_>, options: &CheckOptions) {
    if session.is_dead() {
        run.stop("the target stopped answering, and did not come back");
    } else if session.hangs() >= MAX_HANGS && !options.suite.update_known_failures {
        run.stop(format!(
            "the target timed out in {MAX_HANGS} cases; --skip or --known-failures gets past them"
        ));
    }
}

/// Runs one vector, and says how many operations it checked.
pub fn run_vector(
    session: &mut Session<'_>,
    case: &CaseText,
    expects_failure: bool,
) -> Result<(Verdict, u64)> {
    let left_out = || Ok((Verdict::Skipped(LEFT_OUT.to_owned()), 0));
    if case.disposable.is_some() && !session.is_disposable() {
        return left_out();
    }
    let namespace = Namespace::fresh();
    let (steps, probe) = (vector::script(case, &namespace)?, session.probe());
    let footprint = Footprint::of(&steps, &namespace);
    if footprint.is_hazardous && !session.is_disposable() {
        return left_out();
    }
    let trial = session.trial(&steps, &probe, &footprint.written, session.rules(expects_failure));
    if let Some(event) = trial.event().filter(|_| !expects_failure) {
        session.note_failure(event);
    }
    let verdict = match trial.failure(&namespace, Some(&case.file)) {
        Some(failure) => Verdict::Failed(Box::new(failure)),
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
