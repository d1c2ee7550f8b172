//! `lockstep replay`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::compare::{Comparison, GaveUp, Terms};
use super::findings::{Findings, catalogue};
use super::reader::Reader;
use crate::interrupt;
use crate::report::Report;
use crate::suite::{Run, Verdict, show_progress};
use crate::target::{Target, TargetSpec};
use crate::wire::check::{CheckOptions, check};
use crate::wire::oracle::Oracle;
use crate::wire::play::Server;
use crate::wire::session::{Session, SessionOptions};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// The options of `lockstep replay`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ReplayOptions {
    /// A recording, or a vector file such as a saved failure
    pub file: PathBuf,
    /// The server to run it on
    #[arg(default_value = "builtin")]
    pub target: TargetSpec,
    /// Run a recording on the reference model, with no server
    #[arg(long, conflicts_with = "target")]
    pub model: bool,
    /// Send a recording's requests one at a time, each on the connection that it came on
    #[arg(long)]
    pub one_by_one: bool,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub check: CheckOptions,
}

/// Runs a file. A recording is read as it goes, so it may be of any size.
pub fn replay(options: &ReplayOptions) -> Result<Report> {
    let ReplayOptions {
        file,
        target,
        model,
        one_by_one,
        check: CheckOptions { suite, session, .. },
    } = options;
    let Some(mut reader) = Reader::open(file)? else { return options.check_vectors() };
    ensure!(options.check.vectors.is_empty(), "a recording runs alone, without --vectors");
    ensure!(
        *model || session.disposable || !matches!(target, TargetSpec::Running(_)),
        "a recording writes an application's own keys; add --disposable if those of {target} may be overwritten"
    );
    let name = if *model { "the model".to_owned() } else { target.to_string() };
    let command = command(file, if *model { "--model" } else { &name }, session, *one_by_one);
    let mut run = Run::start(command, name, suite, catalogue())?;
    let mut findings = Findings::in_file(file.display().to_string());
    let (shortfall, log) = if *model {
        (options.play(&mut reader, &Oracle::default(), &mut findings, &run)?, Vec::new())
    } else {
        let mut target = Target::start_framed(target, session.framing)?;
        let mut session = Session::open(&mut target, session)?;
        let shortfall = match session.greet() {
            Ok(()) => options.play(&mut reader, session.endpoint(), &mut findings, &run)?,
            Err(failure) => Some(Verdict::Failed(failure)),
        };
        (shortfall, session.take_log())
    };
    findings.report(&mut run, shortfall, &log);
    if reader.is_cut_short {
        run.note("the file ends in the middle of a request, which was left out".to_owned());
    }
    Ok(Report { is_private: true, ..run.finish()? })
}

/// The command line that replays `file` on `target`.
pub(super) fn command(
    file: &Path,
    target: &str,
    session: &SessionOptions,
    one_by_one: bool,
) -> Vec<String> {
    let words = ["lockstep", "replay", &file.display().to_string(), target].map(str::to_owned);
    let options = CheckOptions { session: session.clone(), ..Default::default() }.rerun_words();
    words.into_iter().chain(options).chain(one_by_one.then(|| "--one-by-one".to_owned())).collect()
}

impl ReplayOptions {
    fn check_vectors(&self) -> Result<Report> {
        let name = self.file.display();
        ensure!(!self.model, "--model runs recordings, and {name} is an ordinary vector file");
        ensure!(self.file.is_file(), "{name} cannot be read twice; use `lockstep check --vectors`");
        let mut options = self.check.clone();
        options.vectors.insert(0, self.file.clone());
        check(&mut Target::start_framed(&self.target, options.session.framing)?, &options)
    }

    /// Gives a verdict if it did not reach the end.
    fn play(
        &self,
        reader: &mut Reader,
        server: impl Server,
        findings: &mut Findings,
        run: &Run,
    ) -> Result<Option<Verdict>> {
        let SessionOptions { timeout, framing, .. } = self.check.session;
        let stop = &|| interrupt::requested().then_some("interrupted");
        let terms = Terms { timeout, framing, is_pipelined: !self.one_by_one, stop };
        let mut comparison = Comparison::new(server, terms, findings);
        let mut shown = Instant::now();
        let outcome = loop {
            let Some(entry) = reader.next_entry()? else { break comparison.flush() };
            if let Err(reason) = comparison.push(entry) {
                break Err(reason);
            }
            let findings = comparison.findings();
            let is_new = |case| run.selects(&case) && !run.is_known_failure(&case);
            if self.check.suite.fail_fast && findings.failed_cases().any(is_new) {
                break Err(GaveUp("--fail-fast".to_owned()));
            }
            if shown.elapsed() > PROGRESS_EVERY {
                shown = Instant::now();
                show_progress(&format!("{} requests replayed", findings.requests));
            }
        };
        let done = findings.requests;
        Ok(outcome.err().map(|GaveUp(reason)| {
            Verdict::Unknown(format!("not run past request {done}: {reason}"))
        }))
    }
}
