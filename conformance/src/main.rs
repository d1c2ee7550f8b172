//! The `lockstep` command.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use lockstep::bench::{BENCH_TARGET_HELP, BenchOptions, ContenderSpec, bench};
use lockstep::chunks::check::ChunkOptions;
use lockstep::chunks::command::ChunkTarget;
use lockstep::client::check::{BUILTIN_ADAPTER, ClientOptions, check_client};
use lockstep::export::{Exported, export};
use lockstep::faults::{FaultOptions, run_faults};
use lockstep::matrix::{MatrixOptions, run_matrix};
use lockstep::report::{Report, ReportFiles};
use lockstep::target::{TARGET_HELP, Target, TargetSpec};
use lockstep::text::printable;
use lockstep::traffic::{RecordOptions, ReplayOptions, record, replay};
use lockstep::wire::check::{CheckOptions, check};
use lockstep::wire::diff::diff;
use lockstep::wire::rerecord::rerecord;
use lockstep::wire::session::SessionOptions;
use lockstep_wire::Framing;

mod help;
mod overwrite;

const COULD_NOT_JUDGE: u8 = 2;

/// The conformance suite for localzet Storage, Workerman GlobalData and fdb-php's chunked values.
#[derive(Parser)]
#[command(version, after_help = help::LOCKSTEP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Judge a server. A live one gets only ordinary requests, and a partial verdict
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::CHECK))]
    Check {
        /// The server to judge
        #[arg(default_value = "builtin")]
        target: TargetSpec,
        /// Show the requirements and their cases, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        options: CheckOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Judge a client, with Lockstep playing its servers
    #[command(after_help = help::CHECK_CLIENT)]
    CheckClient {
        /// Show the requirements and their cases, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        options: ClientOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// The adapter for lockstep-client
    #[command(name = BUILTIN_ADAPTER, hide = true)]
    ClientAdapter { framing: Framing },
    /// Judge a library for fdb-php's chunked values. On a live cluster it keeps to fresh keys of its own
    #[command(after_help = help::CHUNKS)]
    Chunks {
        /// Show the requirements and their cases, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        target: ChunkTarget,
        #[command(flatten)]
        options: ChunkOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run the same cases on two servers, and show where their replies differ
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::DIFF))]
    Diff {
        /// One server
        a: TargetSpec,
        /// The other
        b: TargetSpec,
        #[command(flatten)]
        options: CheckOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run every suite on every target that is available, and show one table
    Matrix {
        #[command(flatten)]
        options: MatrixOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Judge servers on FoundationDB in containers while both are killed, paused and cut off
    Faults {
        #[command(flatten)]
        options: FaultOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Time servers against each other. A live one gets only ordinary requests, but as many as it can answer
    #[command(after_help = format!("{TARGET_HELP}\n{BENCH_TARGET_HELP}\n\n{}", help::BENCH))]
    Bench {
        /// The servers. Ratios are those of the first to each other
        #[arg(default_value = "builtin", value_name = "TARGET")]
        targets: Vec<ContenderSpec>,
        /// Show the workloads, and run nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        options: BenchOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Stand between an application and its server: save its traffic, or try another server on it
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::RECORD))]
    Record {
        #[command(flatten)]
        options: RecordOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Run a recording, or a vector file such as a saved failure
    #[command(after_help = format!("{TARGET_HELP}\n\n{}", help::REPLAY))]
    Replay {
        #[command(flatten)]
        options: ReplayOptions,
        #[command(flatten)]
        files: ReportFiles,
    },
    /// Rewrite the replies in vector files from what a server answers
    #[command(after_help = TARGET_HELP)]
    Rerecord {
        /// The server to record from
        target: TargetSpec,
        /// The vector files, which are edited in place
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The server's name and version, for each case's `origin` line
        #[arg(long, value_name = "TEXT")]
        label: String,
        #[command(flatten)]
        options: SessionOptions,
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

fn main() -> ExitCode {
    ExitCode::from(run(Cli::parse().command).unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").lines().map(printable).collect();
        eprintln!("lockstep: {}", lines.join("\n"));
        COULD_NOT_JUDGE
    }))
}

fn run(command: Command) -> Result<u8> {
    lockstep::interrupt::install()?;
    command.refuse_overwriting()?;
    match command {
        Command::Check { list: true, options, .. } => {
            print(options.suite.listing(&options.catalogue(&options.load_vectors()?))?);
            Ok(0)
        }
        Command::Check { target, options, files, .. } => publish(
            &check(&mut Target::start_framed(&target, options.session.framing)?, &options)?,
            &files,
        ),
        Command::CheckClient { list: true, options, .. } => {
            print(options.suite.listing(&options.catalogue()?)?);
            Ok(0)
        }
        Command::CheckClient { options, files, .. } => publish(&check_client(&options)?, &files),
        Command::ClientAdapter { framing } => lockstep::client::builtin::serve(framing).map(|()| 0),
        Command::Export { folder } => {
            let Exported { expanded, too_large } = export(&folder)?;
            print(format!(
                "wrote vectors/, adapters/ and wire.jsonl, which holds {expanded} wire cases as bytes; {too_large} large ones are in vectors/wire only\n"
            ));
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lockstep", &mut script);
            print(String::from_utf8(script)?);
            Ok(0)
        }
        Command::Chunks { list: true, options, .. } => {
            print(options.suite.listing(&options.catalogue()?)?);
            Ok(0)
        }
        Command::Chunks { target, options, files, .. } => publish(&target.check(&options)?, &files),
        Command::Diff { a, b, options, files } => {
            let start = |spec| Target::start_framed(spec, options.session.framing);
            publish(&diff([&mut start(&a)?, &mut start(&b)?], &options)?, &files)
        }
        Command::Matrix { options, files } => {
            let matrix = run_matrix(&options, |run| eprintln!("running {run}"))?;
            print(&matrix);
            files.write(&matrix.overview())?;
            Ok(matrix.exit_status())
        }
        Command::Faults { options, files } => publish(&run_faults(&options)?, &files),
        Command::Bench { list: true, options, .. } => {
            print(options.listing()?);
            Ok(0)
        }
        Command::Bench { targets, options, files, .. } => {
            let report = bench(&targets, &options, |text| print(text))?;
            files.write(&report)?;
            Ok(report.exit_status())
        }
        Command::Record { options, files } => {
            let has_report = options.shadow.is_some() || files.paths().next().is_none();
            anyhow::ensure!(has_report, "only a run with --shadow has a report to write");
            let recorded = record(&options, |address| print(format!("listening on {address}\n")))?;
            recorded.summary.iter().for_each(|line| print(format!("{}\n", printable(line))));
            if let Some(report) = &recorded.report {
                print("\n");
                publish(report, &files)?;
            }
            Ok(recorded.exit_status())
        }
        Command::Replay { options, files } => publish(&replay(&options)?, &files),
        Command::Rerecord { target, files, label, options } => {
            let recording = rerecord(&mut Target::start(&target)?, &files, &label, &options)?;
            recording.problems.iter().for_each(|it| print(format!("FAIL {}\n", printable(it))));
            recording.rewritten.iter().for_each(|name| print(format!("rewrote {name}\n")));
            recording.unresolved.iter().for_each(|case| print(format!("edit by hand {case}\n")));
            let counts = [
                &recording.confirmed,
                &recording.rewritten,
                &recording.unresolved,
                &recording.left_out,
            ]
            .map(Vec::len);
            let [confirmed, rewritten, unresolved, left_out] = counts;
            print(format!(
                "{confirmed} confirmed, {rewritten} rewritten, {unresolved} to edit by hand, {left_out} left out (robust, or in need of --disposable)\n"
            ));
            Ok(u8::from(unresolved + recording.problems.len() > 0))
        }
    }
}

fn publish(report: &Report, files: &ReportFiles) -> Result<u8> {
    report.print();
    files.write(report)?;
    Ok(report.exit_status())
}

fn print(text: impl std::fmt::Display) {
    // A reader that has gone, such as `head`, must not change the exit status.
    let _ = write!(std::io::stdout(), "{text}");
}
