//! The options that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use lockstep::parse_server;
use lockstep_suite::console::parse_time;
use lockstep_suite::report::write_files;
use lockstep_suite::run::vector_files;
use lockstep_suite::target::ServerSpec;
use lockstep_suite::{Forms, Framing, Level, Options};

use crate::help::TARGET_HELP;

pub fn server(text: &str) -> Result<ServerSpec, String> {
    parse_server(text).map_err(|cause| format!("{cause}\n\n{TARGET_HELP}"))
}

#[derive(clap::Args)]
pub struct Selection {
    /// Run only these cases: a name, a group, a requirement, or a pattern with `*`
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    filter: Vec<String>,
    /// Leave out these cases, named as for --filter
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    skip: Vec<String>,
    /// Run only these levels, of core, php and robust [default: all]
    #[arg(long, value_delimiter = ',')]
    level: Vec<Level>,
    /// Repeat the generated cases of an earlier run [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop at the first failure that is not a known one
    #[arg(long)]
    fail_fast: bool,
    /// Cases that are expected to fail, each with its reason
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    /// Write this run's failures to the --known-failures file
    #[arg(long, requires = "known_failures", conflicts_with = "fail_fast")]
    update_known_failures: bool,
}

#[derive(clap::Args)]
pub struct Cases {
    /// Run the cases in this file instead of the built-in suite, or those in this folder as well as it
    #[arg(long, value_name = "FILE|FOLDER")]
    vectors: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Soak: go on with the generated and concurrent cases for this long in all, such as 10m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
    /// Give up on the generated histories after this long, with exit status 2 [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "duration")]
    time_limit: Option<Duration>,
    /// How long to spend on making generated failures small
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_time)]
    shrink_time: Duration,
    /// Where to save generated failures, as vectors
    #[arg(long, value_name = "FOLDER", default_value = "lockstep-failures")]
    save_to: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Treatment {
    /// The target may be crashed and any of its keys overwritten, so run everything [implied for a launched target]
    #[arg(long)]
    pub disposable: bool,
    /// How long to wait for one reply [default: 5s for a server, 20s for a client, 60s for a chunk library]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub timeout: Option<Duration>,
    /// 2.x if the length field leaves the header out, as on localzet Server 7 [default: found out, or 1.x for a live server]
    #[arg(long, value_name = "1.x|2.x")]
    pub framing: Option<Framing>,
}

#[derive(Clone, Default, clap::Args)]
pub struct ReportFiles {
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write a summary in Markdown, such as to "$GITHUB_STEP_SUMMARY"
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Also write the report as one self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl From<Treatment> for Options {
    fn from(Treatment { disposable, timeout, framing }: Treatment) -> Self {
        Options { disposable, timeout, framing, ..Options::default() }
    }
}

impl Selection {
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.known_failures.iter().cloned().collect()
    }

    pub fn over(self, rest: Options) -> Options {
        let Self { filter, skip, level, seed, fail_fast, known_failures, update_known_failures } =
            self;
        Options {
            filter,
            skip,
            level,
            seed,
            fail_fast,
            known_failures,
            update_known_failures,
            ..rest
        }
    }
}

impl Cases {
    pub fn inputs(&self) -> Vec<PathBuf> {
        let files = self.vectors.iter().flat_map(|path| vector_files(path).unwrap_or_default());
        files.chain(self.selection.inputs()).collect()
    }

    pub fn over(self, rest: impl Into<Options>) -> Options {
        let Self { vectors, selection, duration, time_limit, shrink_time, save_to } = self;
        selection.over(Options {
            vectors,
            duration,
            time_limit,
            shrink_time,
            save_to,
            ..rest.into()
        })
    }
}

impl ReportFiles {
    /// The files that were asked for.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.junit, &self.json, &self.markdown, &self.html].into_iter().flatten()
    }

    pub fn write(&self, result: &impl Forms) -> Result<()> {
        write_files(result, [&self.junit, &self.json, &self.markdown, &self.html])
    }
}
