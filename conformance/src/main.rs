//! The `lockstep` command.

mod arguments;
mod call;
mod client_adapter;
mod command;
mod help;
mod json;
mod judging;
mod overwrite;
mod replay;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, FromArgMatches};
use lockstep::{ChunkTarget, Database, FdbClient, builtin_server};
use lockstep_cluster::faults::run_faults;
use lockstep_cluster::matrix::run_matrix;
use lockstep_suite::report::Unwritten;
use lockstep_suite::server::rerecord::{Rerecorded, rerecord};
use lockstep_suite::text::printable;
use lockstep_suite::{Options, Report, Target, export, interrupt, server};
use lockstep_traffic::record;

use crate::command::{Cli, Command};
use crate::judging::{client, judge, print, publish};
use crate::overwrite::refuse_overwriting;

const COULD_NOT_JUDGE: u8 = 2;

fn main() -> ExitCode {
    let arguments = Cli::command().get_matches();
    let command = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit()).command;
    let suite = arguments.subcommand_name().unwrap_or_default().to_owned();
    ExitCode::from(run_and_report(command, suite).unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").lines().map(printable).collect();
        eprintln!("lockstep: {}", lines.join("\n"));
        COULD_NOT_JUDGE
    }))
}

/// Runs `command`. If it fails, its report files say why, so that CI does not show an older run's.
fn run_and_report(command: Command, suite: String) -> Result<u8> {
    let (inputs, files) = command.files();
    let recording =
        if let Command::Record { relay, .. } = &command { relay.output.clone() } else { None };
    refuse_overwriting(inputs.iter(), recording.iter().chain(files.paths()))?;
    run(command).inspect_err(|error| {
        if !error.is::<Unwritten>() {
            let report = Report { suite, error: Some(format!("{error:#}")), ..Report::default() };
            // The first error is the one to tell.
            let _ = files.write(&report);
        }
    })
}

fn run(command: Command) -> Result<u8> {
    // A call has nothing to clean up, so Ctrl-C may end it at once.
    if !matches!(command, Command::Call(_)) {
        interrupt::install()?;
    }
    let fdb = &FdbClient::default();
    match command {
        Command::Call(call) => call.run(),
        Command::Check { target, list, cases, treatment, files } => {
            let options = cases.over(treatment);
            judge(Target::Server(target), list, &options, &files)
        }
        Command::CheckClient { list, cases, timeout, framing, adapter, files } => {
            let options = cases.over(Options { timeout, framing, ..Options::default() });
            judge(client(adapter, &options)?, list, &options, &files)
        }
        Command::Chunks { list: true, cases, files, .. } => {
            judge(Target::chunks([""; 0]), true, &cases.over(Options::default()), &files)
        }
        Command::Chunks { target, cases, disposable, timeout, files, .. } => {
            let options = cases.over(Options { disposable, timeout, ..Options::default() });
            publish(&target.check(fdb, &options)?, &files)
        }
        Command::Replay { replay, files } => replay.run(fdb, &files),
        Command::Diff { a, b, cases, treatment, files } => {
            publish(&server::diff([&a, &b], &cases.over(treatment))?, &files)
        }
        Command::Faults { faults, selection, files } => {
            publish(&run_faults(&faults, &selection.over(Options::default()))?, &files)
        }
        Command::Matrix { options, files } => {
            let chunks = |cluster: Option<_>, adapter, options: &Options| {
                ChunkTarget { fdb: cluster.map(Database::Containers), adapter }.check(fdb, options)
            };
            let matrix = run_matrix(&options, builtin_server(), &chunks, cfg!(feature = "fdb"))?;
            print(&matrix);
            files.write(&matrix.overview()).map(|()| matrix.overview().exit_status())
        }
        Command::Bench { list: true, bench, .. } => bench.listing().map(print).map(|()| 0),
        Command::Bench { targets, bench, treatment, files, .. } => {
            let report =
                lockstep_bench::bench(&targets, &bench, &treatment.into(), |text| print(text))?;
            files.write(&report).map(|()| report.exit_status())
        }
        Command::Record { target, shadow, known_failures, relay, treatment, files } => {
            let has_report = shadow.is_some() || files.paths().next().is_none();
            ensure!(has_report, "only a run with --shadow has a report to write");
            let options = Options { known_failures, ..treatment.into() };
            let ready = |address: &_| print(format!("listening on {address}\n"));
            let recorded = record(&target, shadow.as_ref(), &relay, &options, ready)?;
            recorded.summary.iter().for_each(|line| print(format!("{}\n", printable(line))));
            if let Some(report) = &recorded.report {
                print("\n");
                publish(report, &files)?;
            }
            Ok(recorded.exit_status())
        }
        Command::Rerecord { target, files, label, treatment } => {
            if target.name == builtin_server().name {
                bail!("vectors judge the built-in server, so they are never recorded from it");
            }
            let Rerecorded { confirmed, rewritten, left_out, unresolved, problems } =
                rerecord(&target, &files, &label, &treatment.into())?;
            for (start, lines) in
                [("FAIL", &problems), ("rewrote", &rewritten), ("edit by hand", &unresolved)]
            {
                lines.iter().for_each(|line| print(format!("{start} {}\n", printable(line))));
            }
            let [confirmed, rewritten, unresolved, left_out] =
                [confirmed, rewritten, unresolved, left_out].map(|it| it.len());
            print(format!(
                "{confirmed} confirmed, {rewritten} rewritten, {unresolved} to edit by hand, {left_out} left out (robust, or in need of --disposable)\n"
            ));
            Ok(u8::from(unresolved + problems.len() > 0))
        }
        Command::ClientAdapter { framing } => client_adapter::serve(framing).map(|()| 0),
        Command::Export { folder } => {
            let [expanded, too_large] = export::export(&folder)?;
            print(format!(
                "wrote vectors/, adapters/, values.jsonl and wire.jsonl, which holds {expanded} wire cases as bytes; {too_large} large ones are in vectors/wire only\n"
            ));
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lockstep", &mut script);
            print(String::from_utf8(script)?);
            Ok(0)
        }
    }
}
