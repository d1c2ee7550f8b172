//! `lockstep check-client`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstep_wire::Framing;

use super::generated;
use super::play::{Play, Stop};
use super::protocol::GREETING;
use super::transcript::spell;
use super::vector::{self, Script};
use crate::adapter::AdapterProcess;
use crate::namespace::Namespace;
use crate::report::{Failure, Report};
use crate::requirements;
use crate::source::CaseText;
use crate::suite::{CaseInfo, Run, SuiteOptions, Verdict, shell_line};
use crate::wire::session::parse_time;
use crate::wire::v2;

/// The subcommand of `lockstep` that is the adapter for `lockstep-client`.
pub const BUILTIN_ADAPTER: &str = "client-adapter";
const UNSUPPORTED: &str = "left out, as the adapter answered `unsupported`";
/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 3;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

/// The options of `lockstep check-client`.
#[derive(Debug, Clone, clap::Args)]
pub struct ClientOptions {
    /// Run the cases in this file instead of the built-in suite
    #[arg(long, value_name = "FILE")]
    pub vectors: Vec<PathBuf>,
    /// How long the adapter may take to start, and to answer one call
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse_time)]
    pub timeout: Duration,
    /// 2.x for a client of localzet Storage 2.x, whose length field leaves the header out
    #[arg(long, value_name = "1.x|2.x", default_value_t)]
    pub framing: Framing,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub suite: SuiteOptions,
    /// The command that starts the client's adapter [default: the one for lockstep-client]
    #[arg(last = true, value_name = "ADAPTER")]
    pub adapter: Vec<String>,
}

#[derive(Clone, Copy)]
enum Kind<'v> {
    Vector(&'v CaseText),
    Generated { is_stormy: bool },
}

impl ClientOptions {
    /// Every case of the suite.
    pub fn catalogue(&self) -> Result<Vec<CaseInfo>> {
        Ok(self.cases(&vector::load(&self.vectors)?).into_iter().map(|(info, _)| info).collect())
    }

    fn cases<'v>(&self, vectors: &'v [CaseText]) -> Vec<(CaseInfo, Kind<'v>)> {
        let generated = [
            ("generated/calls", "client-history.calls", false),
            ("generated/closes", "client-history.closes", true),
        ];
        let generated = generated.map(|(name, requirement, is_stormy)| {
            let requirement =
                requirements::find(requirement).expect("the built-in requirements name it");
            let info = CaseInfo { name: name.to_owned(), requirement, is_random: true };
            (info, Kind::Generated { is_stormy })
        });
        let generated = generated.into_iter().filter(|_| self.vectors.is_empty());
        vectors.iter().map(|case| (case.into(), Kind::Vector(case))).chain(generated).collect()
    }

    /// The command line for this suite and this client, with no filter or seed.
    fn command(&self) -> Vec<String> {
        let mut words = vec!["lockstep".to_owned(), "check-client".to_owned()];
        let mut option = |name: &str, value: String| words.extend([name.to_owned(), value]);
        self.vectors.iter().for_each(|path| option("--vectors", path.display().to_string()));
        if self.framing != Framing::V1 {
            option("--framing", self.framing.to_string());
        }
        if self.timeout != DEFAULT_TIMEOUT {
            option("--timeout", format!("{}ms", self.timeout.as_millis()));
        }
        words.extend((!self.adapter.is_empty()).then(|| "--".to_owned()));
        words.into_iter().chain(self.adapter.clone()).collect()
    }

    fn spawn(&self) -> Result<AdapterProcess> {
        if !self.adapter.is_empty() {
            return AdapterProcess::spawn(&self.adapter, GREETING, |_| {});
        }
        let own = std::env::current_exe()?.display().to_string();
        let words = [own, BUILTIN_ADAPTER.to_owned(), self.framing.to_string()];
        AdapterProcess::spawn(&words, GREETING, |_| {})
    }
}

/// Judges a client. With no adapter, the running program must be `lockstep` itself.
pub fn check_client(options: &ClientOptions) -> Result<Report> {
    let vectors = vector::load(&options.vectors)?;
    let cases = options.cases(&vectors);
    let name = if options.adapter.is_empty() {
        "lockstep-client".to_owned()
    } else {
        shell_line(&options.adapter)
    };
    let catalogue = cases.iter().map(|(info, _)| info.clone()).collect();
    let run = Run::start(options.command(), name, &options.suite, catalogue)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let mut suite = Suite { options, run, adapter: None, hangs: 0, respelled: None };
        suite.greet().await?;
        for (info, kind) in &cases {
            if suite.run.wants(info) {
                suite.run_case(info, *kind).await?;
            }
        }
        if let Some(request) = suite.respelled {
            suite.run.note(format!(
                "Some requests are not byte for byte the stock clients', but mean the same: {request}"
            ));
        }
        suite.run.finish()
    })
}

struct Suite<'o> {
    options: &'o ClientOptions,
    run: Run,
    /// `None` once it has broken, until the next case starts it again.
    adapter: Option<AdapterProcess>,
    hangs: u32,
    respelled: Option<String>,
}

impl Suite<'_> {
    /// An adapter that does not even start says nothing about its client.
    async fn greet(&mut self) -> Result<()> {
        let ClientOptions { framing, timeout, .. } = *self.options;
        let (script, namespace) = (Script::default(), Namespace::fresh());
        let adapter = self.adapter.insert(self.options.spawn()?);
        let mut play = Play::new(adapter, &namespace, script.setup, framing, timeout)?;
        if let Some(cause) = play.whole(&script).await.err().and_then(|stop| stop.breakage(timeout))
        {
            let log: String = adapter.log().iter().map(|line| format!("\n  {line}")).collect();
            bail!("{cause}{log}");
        }
        Ok(())
    }

    async fn run_case(&mut self, info: &CaseInfo, kind: Kind<'_>) -> Result<()> {
        let ClientOptions { framing, timeout, .. } = *self.options;
        let (started, namespace) = (Instant::now(), Namespace::fresh());
        let (script, file) = match kind {
            Kind::Vector(case) => (vector::script(case, &namespace)?, Some(&case.file)),
            Kind::Generated { is_stormy } => (generated::script(self.run.seed(), is_stormy), None),
        };
        let mut adapter = self.adapter.take().map_or_else(|| self.options.spawn(), Ok)?;
        adapter.log();
        let mut play = Play::new(&mut adapter, &namespace, script.setup, framing, timeout)?;
        let stop = play.whole(&script).await.err();
        self.hangs +=
            u32::from(matches!(stop, Some(Stop::Hung)) && !self.run.is_known_failure(info));
        let is_whole = stop.is_none();
        let mut verdict = stop.map_or(Verdict::Passed, |stop| verdict(stop, timeout));
        let respelled = play.judge.respelled.take().map(|payload| spell(&payload, &namespace));
        self.respelled = self.respelled.take().or(respelled);
        let (operations, is_misframed) = (play.operations, play.speaks_other_framing());
        if let Verdict::Failed(failure) = &mut verdict {
            failure.exchange = play.exchange();
            failure.location =
                file.filter(|_| play.line > 0).map(|file| format!("{file}:{}", play.line));
            failure.log = adapter.log();
        }
        // One that was stopped half-way may still owe answers.
        self.adapter = is_whole.then_some(adapter);
        self.run.record(info, verdict, operations, started.elapsed());
        if is_misframed {
            self.run.stop("the client speaks the other framing");
        } else if self.hangs >= MAX_HANGS && !self.options.suite.update_known_failures {
            self.run.stop(format!(
                "the client hung in {MAX_HANGS} cases; --skip or --known-failures gets past them"
            ));
        }
        Ok(())
    }
}

fn verdict(stop: Stop, timeout: Duration) -> Verdict {
    match (stop.breakage(timeout), stop) {
        (Some(cause), _) => Verdict::Failed(Box::new(Failure::new(cause.to_string()))),
        (_, Stop::Failed(failure)) => Verdict::Failed(failure),
        (_, Stop::Unsupported) => Verdict::Skipped(UNSUPPORTED.to_owned()),
        (_, Stop::Refused) => Verdict::Allowed(v2::REFUSED.to_owned()),
        _ => Verdict::Unknown("not run: interrupted".to_owned()),
    }
}
