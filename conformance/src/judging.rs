//! From a target and its options to a report on the terminal and in files.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use lockstep_suite::run::{Subject, listing};
use lockstep_suite::target::files_among;
use lockstep_suite::{Options, Report, Target};

use crate::arguments::ReportFiles;
use crate::client_adapter::BUILTIN_ADAPTER;
use crate::overwrite::refuse_overwriting;

/// The client behind `adapter`, or else `lockstep-client`, for which this program is the adapter.
pub fn client(adapter: Vec<String>, options: &Options) -> Result<Target> {
    if !adapter.is_empty() {
        return Ok(Target::client(adapter));
    }
    let (suite, own) = ("check-client", std::env::current_exe()?.display().to_string());
    let subject =
        Subject { suite, name: "lockstep-client".to_owned(), command: vec![suite.to_owned()] };
    Ok(Target::Client(subject, vec![own, BUILTIN_ADAPTER.to_owned(), options.framing.to_string()]))
}

pub fn judge(
    target: Target,
    only_lists: bool,
    options: &Options,
    files: &ReportFiles,
) -> Result<u8> {
    let paths = match &target {
        _ if only_lists => return target.cases(options).map(listing).map(print).map(|()| 0),
        Target::Server(server) => server.paths.clone(),
        Target::Client(_, words) => files_among(words),
        _ => Vec::new(),
    };
    publish(files, paths, options, || target.check_blocking(options))
}

/// Makes a run that reads these `paths` besides those of its options, and writes its report.
pub fn publish(
    files: &ReportFiles,
    paths: Vec<PathBuf>,
    options: &Options,
    run: impl FnOnce() -> Result<Report>,
) -> Result<u8> {
    let inputs = paths.iter().chain(&options.vectors).chain(&options.known_failures);
    let report = refuse_overwriting(inputs, files.paths()).and_then(|()| run())?;
    report.print();
    files.write(&report).map(|()| report.exit_status())
}

pub fn print(text: impl std::fmt::Display) {
    // A reader that has gone, such as `head`, must not change the exit status.
    let _ = write!(std::io::stdout(), "{text}");
}
