//! Collects the verdicts of a run into its report, against the known failures.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, Outcome, Verdict, select};
use super::failure::Failure;
use super::known::KnownFailures;
use super::result::{CaseResult, Partial, Report, Status};
use crate::console::{shell_line, show_progress};
use crate::interrupt;
use crate::options::Options;
use crate::target::guard::Guard;
use crate::vector::{Level, Source, replace_file};

/// Why a run stops when its witness key has gone.
pub const LOST_DATA: &str = "the server lost its data";
const OUT_OF_TIME: &str =
    "not finished: the case ran out of time; a longer --timeout gives it more";

/// What a run is about.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    /// The subcommand that its report names.
    pub suite: &'static str,
    /// The target's name in that report.
    pub name: String,
    /// The subcommand that reruns it, and the words that name the target. Empty if there are none.
    pub command: Vec<String>,
}

/// One run of one suite on one target.
#[derive(Debug)]
pub struct Run {
    pub options: Options,
    pub seed: u64,
    /// Its notes and problems are for a suite to add to.
    pub report: Report,
    /// Of its live targets. With one, its verdict is partial, and a loss of data ends it.
    pub guards: Vec<Guard>,
    catalogue: Vec<Case>,
    pub known: KnownFailures,
    /// While the list is being updated: the failures whose situations have been avoided since.
    lessons: Vec<CaseResult>,
    command: Vec<String>,
    stopped: Option<String>,
    started: Instant,
}

impl Run {
    /// `catalogue` is every case of the suite, selected or not.
    pub fn start(subject: Subject, options: &Options, catalogue: Vec<Case>) -> Result<Self> {
        select(&catalogue, options)?;
        let known = match &options.known_failures {
            Some(path) if path.exists() || !options.update_known_failures => {
                KnownFailures::parse(Source::read(path)?)?
            }
            _ => KnownFailures::default(),
        };
        let Subject { suite, name: target, command } = subject;
        Ok(Run {
            options: options.clone(),
            seed: options.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            report: Report { suite: suite.to_owned(), target, ..Report::default() },
            guards: Vec::new(),
            catalogue,
            known,
            lessons: Vec::new(),
            command,
            stopped: None,
            started: Instant::now(),
        })
    }

    /// The sentence that says that a live target has lost its data, once it has.
    pub fn loss(&self) -> Option<&str> {
        self.guards.iter().find_map(Guard::loss)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some() || interrupt::requested()
    }

    /// Whether `case` should run now.
    pub fn wants(&self, case: &Case) -> bool {
        !self.is_stopped() && case.is_selected(&self.options)
    }

    /// The failures so far that the list does not accept.
    pub(super) fn new_failures(&self) -> impl Iterator<Item = &Failure> {
        let failed = self.report.with_status(Status::Failed).chain(&self.lessons);
        failed.filter_map(|result| result.failure.as_ref())
    }

    pub(super) fn new_failures_mut(&mut self) -> impl Iterator<Item = &mut Failure> {
        let all = self.report.cases.iter_mut().chain(&mut self.lessons);
        all.filter(|it| it.status == Status::Failed).filter_map(|it| it.failure.as_mut())
    }

    /// Keeps a failure for the list, while its case goes on.
    pub(super) fn learn(&mut self, case: &Case, failure: Failure) {
        self.lessons.push(CaseResult {
            name: case.name.clone(),
            requirement: case.requirement,
            status: Status::Failed,
            reason: None,
            failure: Some(failure),
            operations: 0,
            seconds: 0.0,
        });
    }

    /// Ends the run early. The selected cases that are left are reported as not run, for `reason`.
    pub fn stop(&mut self, reason: impl Into<String>) {
        self.stopped.get_or_insert(reason.into());
    }

    /// The command line that repeats this run, with `more` options.
    pub fn rerun(&self, more: &[String]) -> Option<String> {
        self.command_line(self.command.clone(), more)
    }

    /// The command line that runs a saved vector on this target.
    pub fn replay(&self, file: &Path) -> Option<String> {
        let (subcommand, target) = self.command.split_first()?;
        let file = file.display().to_string();
        if subcommand == "diff" {
            return self.rerun(&["--vectors".to_owned(), file]);
        }
        self.command_line([&["replay".to_owned(), file], target].concat(), &[])
    }

    fn command_line(&self, mut words: Vec<String>, more: &[String]) -> Option<String> {
        let Options { vectors, disposable, framing, timeout, .. } = &self.options;
        let files = vectors.iter().map(|path| ("--vectors", path.display().to_string()));
        let framing = framing.map(|framing| ("--framing", framing.to_string()));
        let timeout = timeout.map(|time| ("--timeout", format!("{}ms", time.as_millis())));
        let options = files.chain(framing).chain(timeout).flat_map(|(name, it)| [name.into(), it]);
        let options = disposable.then(|| "--disposable".into()).into_iter().chain(options);
        // Options go before an adapter's own words.
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(end..end, options.chain(more.iter().cloned()));
        (end > 0).then(|| format!("lockstep {}", shell_line(&words)))
    }

    pub fn record(&mut self, case: &Case, Outcome(verdict, operations): Outcome, time: Duration) {
        let mut verdict = verdict;
        if let Some(loss) = self.loss().filter(|_| self.report.loss.is_none()) {
            self.report.loss = Some(format!("{loss}, during {}", case.name));
            self.stopped = Some(LOST_DATA.to_owned());
            verdict = Verdict::Unknown(format!("not run: {LOST_DATA}"));
        }
        let (status, reason, mut failure) = match (verdict, self.known.requires_failure(case)) {
            (Verdict::Passed, None) => (Status::Passed, None, None),
            (Verdict::Allowed(how), None) => (Status::Allowed, Some(how), None),
            (Verdict::Passed | Verdict::Allowed(_), known) => (Status::UnexpectedPass, known, None),
            (Verdict::Failed(it), _)
                if it.is_unsupported && case.requirement.level != Level::Core =>
            {
                (Status::Skipped, Some(format!("left out, as {}", it.summary)), None)
            }
            (Verdict::Failed(mut failure), _) => {
                // The answers of a random case differ from run to run.
                failure.exact_answer.take_if(|_| case.is_random);
                match (self.known.accepts(case, &failure), self.known.listed_answer(case)) {
                    (Some(reason), _) => (Status::KnownFailure, Some(reason), Some(*failure)),
                    (None, Some(listed)) => {
                        (Status::Failed, None, Some(failure.detail("known as", listed)))
                    }
                    (None, None) => (Status::Failed, None, Some(*failure)),
                }
            }
            (Verdict::Skipped(reason), _) => (Status::Skipped, Some(reason), None),
            (Verdict::Unknown(reason), _) => (Status::Unknown, Some(reason), None),
            (Verdict::CutShort, _) if interrupt::requested() => {
                (Status::Unknown, Some("not run: interrupted".to_owned()), None)
            }
            (Verdict::CutShort, _) => (Status::Unknown, Some(OUT_OF_TIME.to_owned()), None),
        };
        let mut options = vec!["--filter".to_owned(), case.name.clone()];
        if case.is_random {
            self.report.seed = Some(self.seed);
            options.extend(["--seed".to_owned(), self.seed.to_string()]);
        }
        if let Some(failure) = failure.as_mut().filter(|failure| failure.rerun.is_none()) {
            failure.rerun = self.rerun(&options);
        }
        if status == Status::Failed && self.options.fail_fast {
            self.stop("--fail-fast");
        }
        let (name, requirement, seconds) =
            (case.name.clone(), case.requirement, time.as_secs_f64());
        let result = CaseResult { name, requirement, status, reason, failure, operations, seconds };
        self.report.cases.push(result);
    }

    /// Completes the report, and writes the known failures if that was asked for.
    pub fn finish(mut self) -> Result<Report> {
        if interrupt::requested() {
            self.stop("interrupted");
        }
        self.report.loss = self.report.loss.take().or(self.loss().map(str::to_owned));
        if let Some(reason) = self.stopped.as_ref().map(|reason| format!("not run: {reason}")) {
            for case in select(&self.catalogue, &self.options)? {
                if !self.report.cases.iter().any(|result| result.name == case.name) {
                    self.record(
                        &case,
                        Outcome(Verdict::Unknown(reason.clone()), 0),
                        Duration::ZERO,
                    );
                }
            }
        }
        self.report.partial = (!self.guards.is_empty()).then(|| Partial::of(&self.report.cases));
        show_progress("");
        self.report.seconds = self.started.elapsed().as_secs_f64();
        match self.options.known_failures.as_ref().filter(|_| self.options.update_known_failures) {
            None => {
                let [problems, notes] = self.known.review(&self.catalogue, &self.report.cases);
                self.report.problems.extend(problems);
                self.report.notes.extend(notes);
            }
            Some(path) => {
                let list = self.known.updated(&self.catalogue, &self.report.cases, &self.lessons);
                replace_file(path, &list)?;
                for case in &mut self.report.cases {
                    case.status = match case.status {
                        Status::Failed => Status::KnownFailure,
                        Status::UnexpectedPass => Status::Passed,
                        other => other,
                    };
                }
            }
        }
        Ok(self.report)
    }
}
