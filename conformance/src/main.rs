//! The `lockstep` command.

mod arguments;
mod client_adapter;
mod command;
mod help;
mod judging;
mod overwrite;
mod replay;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, Parser};
use lockstep::{ChunkTarget, Database, FdbClient, builtin_server};
use lockstep_cluster::faults::run_faults;
use lockstep_cluster::matrix::run_matrix;
use lockstep_suite::server::rerecord::{Rerecorded, rerecord};
use lockstep_suite::text::printable;
use lockstep_suite::{Options, Target, export, interrupt, server};
use lockstep_traffic::record;

use crate::command::{Cli, Command};
use crate::judging::{client, judge, print, publish};
use crate::overwrite::refuse_overwriting;

const COULD_NOT_JUDGE: u8 = 2;

fn main() -> ExitCode {
    ExitCode::from(run(Cli::parse().command).unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").lines().map(printable).collect();
        eprintln!("lockstep: {}", lines.join("\n"));
        COULD_NOT_JUDGE
    }))
}

fn run(command: Command) -> Result<u8> {
    interrupt::install()?;
    let fdb = &FdbClient::default();
    match command {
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
            publish(&files, target.paths(), &options, || target.check(fdb, &options))
        }
        Command::Replay { replay, files } => replay.run(fdb, &files),
        Command::Diff { a, b, cases, treatment, files } => {
            let options = cases.over(treatment);
            publish(&files, [&*a.paths, &b.paths].concat(), &options, || {
                server::diff([&a, &b], &options)
            })
        }
        Command::Faults { faults, selection, files } => {
            let options = selection.over(Options::default());
            publish(&files, Vec::new(), &options, || run_faults(&faults, &options))
        }
        Command::Matrix { options, files } => {
            let inputs = [&options.localzet, &options.globaldata, &options.fdb_php];
            refuse_overwriting(inputs.into_iter().flatten(), files.paths())?;
            let chunks = |cluster: Option<_>, adapter, options: &Options| {
                ChunkTarget { fdb: cluster.map(Database::Containers), adapter }.check(fdb, options)
            };
            let matrix = run_matrix(&options, builtin_server(), &chunks, cfg!(feature = "fdb"))?;
            print(&matrix);
            files.write(&matrix.overview()).map(|()| matrix.overview().exit_status())
        }
        Command::Bench { list: true, bench, .. } => bench.listing().map(print).map(|()| 0),
        Command::Bench { targets, bench, treatment, files, .. } => {
            refuse_overwriting(targets.iter().flat_map(|it| &it.server.paths), files.paths())?;
            let report =
                lockstep_bench::bench(&targets, &bench, &treatment.into(), |text| print(text))?;
            files.write(&report).map(|()| report.exit_status())
        }
        Command::Record { target, shadow, known_failures, relay, treatment, files } => {
            let inputs = [&target].into_iter().chain(&shadow).flat_map(|server| &server.paths);
            refuse_overwriting(
                inputs.chain(&known_failures),
                relay.output.iter().chain(files.paths()),
            )?;
            let has_report = shadow.is_some() || files.paths().next().is_none();
            ensure!(has_report, "only a run with --shadow has a report to write");
            let options = Options { known_failures, ..treatment.into() };
            let ready = |address: &_| print(format!("listening on {address}\n"));
            let recorded = record(&target, shadow.as_ref(), &relay, &options, ready)?;
            recorded.summary.iter().for_each(|line| print(format!("{}\n", printable(line))));
            if let Some(report) = &recorded.report {
                print("\n");
                report.print();
                files.write(report)?;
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
    }
}
