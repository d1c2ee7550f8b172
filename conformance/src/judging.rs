//! From a target and its options to a report on the terminal and in files.

use std::io::Write;

use anyhow::Result;
use lockstep_suite::run::Subject;
use lockstep_suite::{Options, Report, Target};

use crate::arguments::ReportFiles;
use crate::client_adapter::BUILTIN_ADAPTER;

/// The client behind `adapter`, or else `lockstep-client`, for which this program is the adapter.
pub fn client(adapter: Vec<String>, options: &Options) -> Result<Target> {
    if !adapter.is_empty() {
        return Ok(Target::client(adapter));
    }
    let (suite, own) = ("check-client", std::env::current_exe()?.display().to_string());
    let subject =
        Subject { suite, name: "lockstep-client".to_owned(), command: vec![suite.to_owned()] };
    Ok(Target::Client(
        subject,
        vec![own, BUILTIN_ADAPTER.to_owned(), options.framing.unwrap_or_default().to_string()],
    ))
}

pub fn judge(
    target: Target,
    only_lists: bool,
    options: &Options,
    files: &ReportFiles,
) -> Result<u8> {
    match only_lists {
        true => target.listing(options).map(print).map(|()| 0),
        false => publish(&target.check_blocking(options)?, files),
    }
}

/// Prints `report`, writes its files, and gives its exit status.
pub fn publish(report: &Report, files: &ReportFiles) -> Result<u8> {
    report.print();
    files.write(report).map(|()| report.exit_status())
}

pub fn print(text: impl std::fmt::Display) {
    // A reader that has gone, such as `head`, must not change the exit status.
    let _ = write!(std::io::stdout(), "{text}");
}
