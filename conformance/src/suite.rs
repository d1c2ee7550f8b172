//! What every suite shares: choosing cases, known failures, and collecting results into a report.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wildmatch::WildMatch;

use crate::interrupt;
use crate::known::KnownFailures;
use crate::report::{CaseResult, Failure, Partial, Report, Status};
use crate::requirements::{Level, Requirement};
use crate::source::{CaseText, Source};
use crate::target::guard::Guard;
use crate::text::printable;

/// Why a run stops when its witness key has gone.
pub const LOST_DATA: &str = "the server lost its data";

/// The options of every suite.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct SuiteOptions {
    /// Run only these cases: a name, a group, a requirement, or a pattern with `*`
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub filter: Vec<String>,
    /// Leave out these cases, named as for --filter
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// Run only these levels [default: all]
    #[arg(long, value_delimiter = ',')]
    pub level: Vec<Level>,
    /// Repeat the generated cases of an earlier run [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop at the first failure that is not a known one
    #[arg(long)]
    pub fail_fast: bool,
    /// Cases that are expected to fail, each with its reason
    #[arg(long, value_name = "FILE")]
    pub known_failures: Option<PathBuf>,
    /// Write this run's failures to the --known-failures file
    #[arg(long, requires = "known_failures", conflicts_with = "fail_fast")]
    pub update_known_failures: bool,
}

/// What is known of a case before it runs.
#[derive(Debug, Clone)]
pub struct CaseInfo {
    /// `group/name`.
    pub name: String,
    /// What it tests.
    pub requirement: &'static Requirement,
    /// It depends on the seed or on timing, so a faulty target may pass it now and then.
    pub is_random: bool,
}

impl From<&CaseText> for CaseInfo {
    fn from(case: &CaseText) -> Self {
        CaseInfo { name: case.name.clone(), requirement: case.requirement, is_random: false }
    }
}

/// How a case ended, before known failures are taken into account.
#[derive(Debug, Clone)]
pub enum Verdict {
    /// It passed.
    Passed,
    /// It passed, with a difference between two targets that its requirement allows.
    Allowed(String),
    /// It failed.
    Failed(Box<Failure>),
    /// It was left out, for this reason. The summary counts cases by reason.
    Skipped(String),
    /// It ran but could not be judged, for this reason.
    Unknown(String),
}

impl SuiteOptions {
    /// Whether the filters and levels let `case` through.
    pub fn selects(&self, case: &CaseInfo) -> bool {
        (self.level.is_empty() || self.level.contains(&case.requirement.level))
            && (self.filter.is_empty() || self.filter.iter().any(|pattern| names(pattern, case)))
            && !self.skip.iter().any(|pattern| names(pattern, case))
    }

    /// The selected cases. It is an error if there are none, or if any filter matches nothing.
    pub fn select<'c>(&self, catalogue: &'c [CaseInfo]) -> Result<Vec<&'c CaseInfo>> {
        for pattern in &self.filter {
            ensure!(
                catalogue.iter().any(|case| names(pattern, case)),
                "--filter {pattern:?} matches no case; --list shows them"
            );
        }
        let selected: Vec<&CaseInfo> = catalogue.iter().filter(|case| self.selects(case)).collect();
        ensure!(
            !selected.is_empty(),
            "no case is left by these filters and levels; --list shows them"
        );
        Ok(selected)
    }

    /// The text of `--list`: each requirement, then its selected cases.
    pub fn listing(&self, catalogue: &[CaseInfo]) -> Result<String> {
        let mut cases = self.select(catalogue)?;
        cases.sort_by_key(|case| (case.requirement.level, &case.requirement.name));
        let group = |cases: &[&CaseInfo]| {
            let Requirement { name, level, text, .. } = cases[0].requirement;
            cases.iter().fold(format!("{name} ({level}): {text}\n"), |listing, case| {
                listing + "  " + &case.name + "\n"
            })
        };
        Ok(cases.chunk_by(|left, right| left.requirement == right.requirement).map(group).collect())
    }

    /// The given seed, or a random one.
    pub fn seed_or_random(&self) -> u64 {
        self.seed.unwrap_or_else(|| fastrand::u32(..).into())
    }
}

fn names(pattern: &str, case: &CaseInfo) -> bool {
    let pattern = WildMatch::new(pattern.trim().trim_end_matches('/'));
    let mut groups = case.name.match_indices('/').map(|(end, _)| &case.name[..end]);
    pattern.matches(&case.name)
        || pattern.matches(&case.requirement.name)
        || groups.any(|group| pattern.matches(group))
}

/// Words as one command line for a POSIX shell.
pub fn shell_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// Shows `text` on a terminal, in place of the last. An empty text clears the line.
pub fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K{text}");
    }
}

/// Tells of trouble at once, in a run that goes on.
pub fn warn(trouble: &str) {
    show_progress("");
    // Unlike `eprintln`, this does not panic if nobody reads any more.
    let _ = writeln!(std::io::stderr(), "lockstep: {}", printable(trouble));
}

/// One run of one suite on one target.
#[derive(Debug)]
pub struct Run {
    options: SuiteOptions,
    catalogue: Vec<CaseInfo>,
    known: KnownFailures,
    command: Vec<String>,
    report: Report,
    seed: u64,
    stopped: Option<String>,
    /// Of its live targets.
    guards: Vec<Guard>,
    started: Instant,
}

impl Run {
    /// `command` is the command line that runs this suite on this target, with no filter or seed.
    /// It is empty if there is none.
    /// `catalogue` is every case of the suite, selected or not.
    pub fn start(
        command: Vec<String>,
        target: String,
        options: &SuiteOptions,
        catalogue: Vec<CaseInfo>,
    ) -> Result<Self> {
        options.select(&catalogue)?;
        let known = match &options.known_failures {
            Some(path) if path.exists() || !options.update_known_failures => {
                KnownFailures::parse(Source::read(path)?)?
            }
            _ => KnownFailures::default(),
        };
        let report = Report {
            suite: command.get(1).cloned().unwrap_or_default(),
            target,
            ..Report::default()
        };
        let seed = options.seed_or_random();
        Ok(Run {
            options: options.clone(),
            catalogue,
            known,
            command,
            report,
            seed,
            stopped: None,
            guards: Vec::new(),
            started: Instant::now(),
        })
    }

    /// Reports it under another subcommand than the one that reruns it.
    pub fn named(mut self, suite: &str) -> Self {
        self.report.suite = suite.to_owned();
        self
    }

    /// Tells it of a target's guard. With one, its verdict is partial, and a loss of data ends it.
    pub fn watch(&mut self, guard: Option<&Guard>) {
        self.guards.extend(guard.cloned());
    }

    fn loss(&self) -> Option<&str> {
        self.guards.iter().find_map(Guard::loss)
    }

    /// Whether a live target has lost its data.
    pub fn has_lost_data(&self) -> bool {
        self.loss().is_some()
    }

    /// The seed of this run's generated cases.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Whether the run has ended early.
    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some() || interrupt::requested()
    }

    /// Whether the filters and levels let `case` through.
    pub fn selects(&self, case: &CaseInfo) -> bool {
        self.options.selects(case)
    }

    /// Whether `case` should run now.
    pub fn wants(&self, case: &CaseInfo) -> bool {
        !self.is_stopped() && self.selects(case)
    }

    /// Whether `case` is on the list of known failures.
    pub fn is_known_failure(&self, case: &CaseInfo) -> bool {
        self.known.reason(&case.name).is_some()
    }

    /// Ends the run early. The selected cases that are left are reported as not run, for `reason`.
    pub fn stop(&mut self, reason: impl Into<String>) {
        self.stopped.get_or_insert(reason.into());
    }

    /// Adds a remark on the run as a whole.
    pub fn note(&mut self, remark: String) {
        self.report.notes.push(remark);
    }

    /// Adds a fault of the run as a whole, which fails it.
    pub fn complain(&mut self, problem: String) {
        self.report.problems.push(problem);
    }

    /// Adds the result of a case that checked this many operations.
    pub fn record(
        &mut self,
        case: &CaseInfo,
        mut verdict: Verdict,
        operations: u64,
        elapsed: Duration,
    ) {
        if let Some(loss) = self.loss().filter(|_| self.report.loss.is_none()) {
            self.report.loss = Some(format!("{loss}, during {}", case.name));
            self.stopped = Some(LOST_DATA.to_owned());
            verdict = Verdict::Unknown(format!("not run: {LOST_DATA}"));
        }
        let known = self.known.reason(&case.name).map(str::to_owned);
        let (status, reason, mut failure) = match (verdict, known) {
            (Verdict::Passed, None) => (Status::Passed, None, None),
            (Verdict::Allowed(how), None) => (Status::Allowed, Some(how), None),
            (Verdict::Passed | Verdict::Allowed(_), known) => (Status::UnexpectedPass, known, None),
            (Verdict::Failed(failure), None) => (Status::Failed, None, Some(*failure)),
            (Verdict::Failed(failure), known) => (Status::KnownFailure, known, Some(*failure)),
            (Verdict::Skipped(reason), _) => (Status::Skipped, Some(reason), None),
            (Verdict::Unknown(reason), _) => (Status::Unknown, Some(reason), None),
        };
        if case.is_random {
            self.report.seed = Some(self.seed);
        }
        if let Some(failure) = failure.as_mut().filter(|_| !self.command.is_empty()) {
            let seed =
                ["--seed".to_owned(), self.seed.to_string()].into_iter().filter(|_| case.is_random);
            // Options go before an adapter's own words.
            let end = self.command.iter().position(|word| word == "--");
            let (own, adapter) = self.command.split_at(end.unwrap_or(self.command.len()));
            let options = ["--filter".to_owned(), case.name.clone()].into_iter().chain(seed);
            let words = [own, &options.collect::<Vec<String>>(), adapter].concat();
            failure.rerun.get_or_insert_with(|| shell_line(&words));
        }
        if status == Status::Failed && self.options.fail_fast {
            self.stop("--fail-fast");
        }
        let (name, requirement, seconds) =
            (case.name.clone(), case.requirement, elapsed.as_secs_f64());
        self.report.cases.push(CaseResult {
            name,
            requirement,
            status,
            reason,
            failure,
            operations,
            seconds,
        });
        show_progress(&format!("{} cases done", self.report.cases.len()));
    }

    /// Completes the report, and writes the known failures if that was asked for.
    pub fn finish(mut self) -> Result<Report> {
        if interrupt::requested() {
            self.stop("interrupted");
        }
        self.report.loss = self.report.loss.take().or(self.loss().map(str::to_owned));
        self.record_unreached();
        self.report.partial = (!self.guards.is_empty()).then(|| Partial::of(&self.report.cases));
        self.excuse_lucky_passes();
        show_progress("");
        self.report.seconds = self.started.elapsed().as_secs_f64();
        match self.options.known_failures.as_ref().filter(|_| self.options.update_known_failures) {
            None => self.report.problems.extend(self.known.stale(&self.catalogue)),
            Some(path) => {
                self.known.save_updated(path, &self.catalogue, &self.report.cases)?;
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

    fn record_unreached(&mut self) {
        let Some(reason) = self.stopped.clone() else { return };
        let is_unreached = |case: &&CaseInfo| {
            self.options.selects(case)
                && !self.report.cases.iter().any(|result| result.name == case.name)
        };
        for case in self.catalogue.iter().filter(is_unreached).cloned().collect::<Vec<CaseInfo>>() {
            self.record(&case, Verdict::Unknown(format!("not run: {reason}")), 0, Duration::ZERO);
        }
    }

    /// A random case may miss a fault that is still there, so it only counts as fixed once nothing fails.
    fn excuse_lucky_passes(&mut self) {
        if self.report.cases.iter().any(|result| result.status == Status::KnownFailure) {
            for result in self
                .report
                .cases
                .iter_mut()
                .filter(|result| result.status == Status::UnexpectedPass)
            {
                if self.catalogue.iter().any(|case| case.is_random && case.name == result.name) {
                    result.status = Status::Passed;
                }
            }
        }
    }
}
