//! The commands, and their own arguments.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use lockstep::ChunkTarget;
use lockstep_bench::{BENCH_TARGET_HELP, BenchOptions, ContenderSpec};
use lockstep_cluster::faults::FaultOptions;
use lockstep_cluster::matrix::MatrixOptions;
use lockstep_suite::Framing;
use lockstep_suite::console::parse_time;
use lockstep_suite::target::{ServerSpec, files_among};
use lockstep_traffic::RelayOptions;

use crate::arguments::{Cases, ReportFiles, Selection, Treatment, server};
use crate::call::Call;
use crate::client_adapter::BUILTIN_ADAPTER;
use crate::help::{self, TARGET_HELP};
use crate::replay::Replay;

/// The conformance suite for localzet Storage, Workerman GlobalData and fdb-php's chunked values.
#[derive(Parser)]
#[command(version, after_help = help::LOCKSTEP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Judge a server. A live one gets only ordinary requests, and a partial verdict
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::CHECK))]
    Check {
        /// The server to judge
        #[arg(default_value = "builtin", value_parser = server)]
        target: ServerSpec,
        /// Show the requirements and their cases, or the steps of a single case, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        cases: Cases,
        #[command(flatten)]
        treatment: Treatment,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Judge a client, with Lockstep playing its servers
    #[command(after_help = help::CHECK_CLIENT)]
    CheckClient {
        /// Show the requirements and their cases, or the steps of a single case, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        cases: Cases,
        /// How long the adapter may take to start, and to answer one call [default: 20s]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        timeout: Option<Duration>,
        /// 2.x if the length field leaves the header out, as on localzet Server 7 [default: 1.x]
        #[arg(long, value_name = "1.x|2.x")]
        framing: Option<Framing>,
        /// The command that starts the client's adapter [default: the one for lockstep-client]
        #[arg(last = true, value_name = "ADAPTER")]
        adapter: Vec<String>,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// The adapter for lockstep-client
    #[command(name = BUILTIN_ADAPTER, hide = true)]
    ClientAdapter { framing: lockstep_client::Framing },
    /// Judge a library for fdb-php's chunked values. On a live cluster it keeps to fresh keys of its own
    #[command(after_help = help::CHUNKS)]
    Chunks {
        /// Show the requirements and their cases, or the steps of a single case, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        target: ChunkTarget,
        #[command(flatten)]
        cases: Cases,
        /// Also run the cases that could erase keys outside the run's prefix
        #[arg(long)]
        disposable: bool,
        /// How long one call may take [default: 60s]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        timeout: Option<Duration>,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run the same cases on two servers, and show where their replies differ
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::DIFF))]
    Diff {
        /// One server
        #[arg(value_parser = server)]
        a: ServerSpec,
        /// The other
        #[arg(value_parser = server)]
        b: ServerSpec,
        #[command(flatten)]
        cases: Cases,
        #[command(flatten)]
        treatment: Treatment,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run the server and chunk suites on every target that is available, and show one table
    Matrix {
        #[command(flatten)]
        options: MatrixOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Judge servers on FoundationDB in containers while both are killed, paused and cut off
    Faults {
        #[command(flatten)]
        faults: FaultOptions,
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Time servers against each other. A live one gets only ordinary requests, but as many as it can answer
    #[command(after_help = format!("{TARGET_HELP}\n{BENCH_TARGET_HELP}\n\n{}", help::BENCH))]
    Bench {
        /// The servers. Ratios are those of the first to each other
        #[arg(default_value = "builtin", value_name = "TARGET", value_parser = |text: &str| ContenderSpec::parse(text, server))]
        targets: Vec<ContenderSpec>,
        /// Show the workloads, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        bench: BenchOptions,
        #[command(flatten)]
        treatment: Treatment,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Stand between an application and its server: save its traffic, or try another server on it
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::RECORD))]
    #[command(mut_arg("disposable", |arg| arg.help("The shadow's keys may be overwritten [implied for a launched shadow]")))]
    #[command(mut_arg("timeout", |arg| arg.help("How long to wait for one reply from the shadow [default: 5s]")))]
    Record {
        /// The server that the application uses
        #[arg(value_parser = server)]
        target: ServerSpec,
        /// Also send each request to this server, and report where it answers otherwise
        #[arg(long, value_name = "TARGET", value_parser = server)]
        shadow: Option<ServerSpec>,
        /// Differences that are expected of the shadow, each with its reason
        #[arg(long, value_name = "FILE", requires = "shadow")]
        known_failures: Option<PathBuf>,
        #[command(flatten)]
        relay: RelayOptions,
        #[command(flatten)]
        treatment: Treatment,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run a recording, or a vector file such as a saved failure
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::REPLAY))]
    Replay {
        #[command(flatten)]
        replay: Replay,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Send a server one command, and print its reply
    #[command(after_help = help::CALL)]
    Call(Call),
    /// Rewrite the replies in vector files from what a server answers
    #[command(after_help = TARGET_HELP)]
    Rerecord {
        /// The server to record from
        #[arg(value_parser = server)]
        target: ServerSpec,
        /// The vector files, which are edited in place
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The server's name and version, for each case's `origin` line
        #[arg(long, value_name = "TEXT")]
        label: String,
        #[command(flatten)]
        treatment: Treatment,
    },
    /// Write out the vectors and the adapters, for another project's own tests
    Export {
        /// A new or empty folder
        folder: PathBuf,
    },
    /// Print a shell's completion script
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// The files that it reads, and the reports that it writes.
    pub fn files(&self) -> (Vec<PathBuf>, ReportFiles) {
        let (inputs, files) = match self {
            Command::Check { target, cases, files, .. } => {
                ([target.paths.clone(), cases.inputs()].concat(), files)
            }
            Command::CheckClient { adapter, cases, files, .. } => {
                ([files_among(adapter), cases.inputs()].concat(), files)
            }
            Command::Chunks { target, cases, files, .. } => {
                ([target.paths(), cases.inputs()].concat(), files)
            }
            Command::Diff { a, b, cases, files, .. } => {
                ([&*a.paths, &b.paths, &cases.inputs()].concat(), files)
            }
            Command::Replay { replay, files } => (replay.inputs(), files),
            Command::Faults { selection, files, .. } => (selection.inputs(), files),
            Command::Matrix { options: it, files } => (
                [&it.localzet, &it.globaldata, &it.fdb_php]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect(),
                files,
            ),
            Command::Bench { targets, files, .. } => {
                (targets.iter().flat_map(|it| it.server.paths.clone()).collect(), files)
            }
            Command::Record { target, shadow, known_failures, files, .. } => {
                let servers = [target].into_iter().chain(shadow).flat_map(|server| &server.paths);
                (servers.chain(known_failures).cloned().collect(), files)
            }
            _ => return Default::default(),
        };
        (inputs, files.clone())
    }
}
