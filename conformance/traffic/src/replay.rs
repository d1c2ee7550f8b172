//! `lockstep replay`, of a recording.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockstep_suite::console::show_progress;
use lockstep_suite::run::{Run, Subject, Verdict};
use lockstep_suite::server::oracle::Oracle;
use lockstep_suite::server::play::Connector;
use lockstep_suite::server::supervisor::{Supervisor, TIMEOUT};
use lockstep_suite::target::ServerSpec;
use lockstep_suite::vector::LineReader;
use lockstep_suite::{Case, Options, Report, interrupt};

use crate::compare::{Comparison, GaveUp, Terms};
use crate::findings::{Findings, catalogue};
use crate::reader::Reader;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

/// A recording. It is read as it goes, so it may be of any size.
pub struct Recording<'f> {
    file: &'f Path,
    reader: Reader,
}

/// The words that replay `file` on `target`.
pub(super) fn command(file: &Path, target: &str, one_by_one: bool) -> Vec<String> {
    let words = ["replay", &file.display().to_string(), target].map(str::to_owned);
    words.into_iter().chain(one_by_one.then(|| "--one-by-one".to_owned())).collect()
}

impl<'f> Recording<'f> {
    /// `lines` are those after the first. `None` if the file is an ordinary vector file.
    pub fn read(file: &'f Path, lines: LineReader<BufReader<File>>) -> Result<Option<Self>> {
        Ok(Reader::open(lines)?.map(|reader| Recording { file, reader }))
    }

    /// Runs it on a server, or else on the model.
    pub fn replay(
        mut self,
        spec: Option<&ServerSpec>,
        one_by_one: bool,
        options: &Options,
    ) -> Result<Report> {
        let name = spec.map_or("the model", |spec| &spec.name).to_owned();
        ensure!(options.vectors.is_empty(), "a recording runs alone, without --vectors");
        ensure!(
            options.disposable || spec.and_then(ServerSpec::running).is_none(),
            "a recording writes an application's own keys; add --disposable if those of {name} may be overwritten"
        );
        let command = command(self.file, spec.map_or("--model", |spec| &spec.name), one_by_one);
        let mut run = Run::start(Subject { suite: "replay", name, command }, options, catalogue())?;
        let mut findings = Findings::in_file(self.file.display().to_string());
        let mut server = spec.map(|spec| Supervisor::open(spec, options)).transpose()?;
        let shortfall =
            match server.as_mut().map(|server| server.greet().map(|()| server.endpoint())) {
                None => self.play(&Oracle::default(), one_by_one, &mut findings, &run)?,
                Some(Ok(endpoint)) => self.play(endpoint, one_by_one, &mut findings, &run)?,
                Some(Err(unanswered)) => Some(Verdict::Failed(unanswered.failure)),
            };
        let log = server.as_mut().map(|it| it.server.take_log()).unwrap_or_default();
        findings.report(&mut run, shortfall, &log);
        if self.reader.is_cut_short {
            run.report
                .notes
                .push("the file ends in the middle of a request, which was left out".into());
        }
        Ok(Report { is_private: true, ..run.finish()? })
    }

    /// Gives a verdict if it did not reach the end.
    fn play(
        &mut self,
        server: impl Connector,
        one_by_one: bool,
        findings: &mut Findings,
        run: &Run,
    ) -> Result<Option<Verdict>> {
        let (timeout, framing) =
            (run.options.timeout.unwrap_or(TIMEOUT), run.options.framing.unwrap_or_default());
        let stop = &|| interrupt::requested().then_some("interrupted");
        let terms = Terms { timeout, framing, is_pipelined: !one_by_one, stop };
        let (mut comparison, mut shown) =
            (Comparison::new(server, terms, findings), Instant::now());
        let outcome = loop {
            let Some(entry) = self.reader.next_entry()? else { break comparison.flush() };
            if let Err(reason) = comparison.push(entry) {
                break Err(reason);
            }
            let findings = comparison.findings();
            let is_new = |case: Case| case.is_selected(&run.options) && !run.known.lists(&case);
            if run.options.fail_fast && findings.failed_cases().any(is_new) {
                break Err(GaveUp("--fail-fast".to_owned()));
            }
            if shown.elapsed() > PROGRESS_EVERY {
                shown = Instant::now();
                show_progress(&format!("{} requests replayed", findings.requests));
            }
        };
        let done = findings.requests;
        Ok(outcome
            .err()
            .map(|GaveUp(why)| Verdict::Unknown(format!("not run past request {done}: {why}"))))
    }
}
