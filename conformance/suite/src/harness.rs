//! A suite as the tests of `cargo test` or nextest, one test for each case.
//!
//! ```no_run
//! // tests/conformance.rs, with `harness = false` in its `[[test]]` table
//! fn main() -> std::process::ExitCode {
//!     lockstep_suite::harness::server("cmd:./server --listen {addr}")
//! }
//! ```

use std::fs::File;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use lockstep_model::commands::md5_hex;

use crate::console::warn;
use crate::front::Target;
use crate::interrupt;
use crate::options::Options;
use crate::run::{Report, Status};

/// Judges a server with the default options. [`Target::server`] says how to name one.
pub fn server(target: impl ToString) -> ExitCode {
    Target::server(target).map_or_else(could_not_judge, |target| run(target, Options::default()))
}

/// Judges any target. The tests that the command line selects share one run, and so one launch.
pub fn run(target: Target, options: Options) -> ExitCode {
    run_tests(target, options).unwrap_or_else(could_not_judge)
}

fn could_not_judge(cause: anyhow::Error) -> ExitCode {
    warn(&format!("{cause:#}"));
    ExitCode::from(2)
}

fn run_tests(target: Target, mut options: Options) -> Result<ExitCode> {
    let (arguments, report) = (Arguments::from_args(), Arc::new(OnceLock::new()));
    let test = |name: String| {
        let report = report.clone();
        Trial::ignorable_test(name.clone(), move || completion(report.wait(), &name))
    };
    let tests = Vec::from_iter(target.cases(&options)?.into_iter().map(|case| test(case.name)));
    let is_wanted = |test: &Trial| !arguments.is_filtered_out(test) && !arguments.is_ignored(test);
    options.filter =
        tests.iter().filter(|test| is_wanted(test)).map(|it| it.name().into()).collect();
    if !arguments.list && !options.filter.is_empty() {
        interrupt::install()?;
        let _turn = wait_for_turn(&target)?;
        let run = target.check_blocking(&options)?;
        run.partial.iter().for_each(|partial| warn(&partial.to_string()));
        report.get_or_init(|| run);
    }
    let conclusion = libtest_mimic::run(&arguments, tests);
    match report.get().filter(|report| report.exit_status() != 0 && !conclusion.has_failed()) {
        // The run as a whole has failed, or has judged nothing.
        Some(report) if !report.problems.is_empty() || report.loss.is_some() => {
            report.print();
            Ok(ExitCode::FAILURE)
        }
        _ => Ok(conclusion.exit_code()),
    }
}

/// nextest runs its tests as processes side by side. On one running server they would meet each
/// other's keys and pressure, and together exceed what a live one may be made to hold.
fn wait_for_turn(target: &Target) -> Result<Option<File>> {
    let Target::Server(spec) = target else { return Ok(None) };
    let lock = |name: String| {
        let user = rustix::process::getuid().as_raw();
        let path = std::env::temp_dir().join(format!("lockstep-{user}-{name}.lock"));
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|file| file.lock().map(|()| file))
            .with_context(|| format!("cannot lock {}", path.display()))
    };
    spec.running().map(|address| lock(md5_hex(address.to_string().as_bytes()))).transpose()
}

fn completion(report: &Report, name: &str) -> Result<Completion, Failed> {
    let case = report.cases.iter().find(|case| case.name == name).ok_or("it did not run")?;
    match case.status {
        Status::Passed | Status::Allowed => Ok(Completion::Completed),
        Status::KnownFailure | Status::Skipped => Ok(Completion::ignored_with(case.headline())),
        Status::Failed | Status::UnexpectedPass => Err(case.into()),
        // Why the run stopped may stand in a case that is no test.
        Status::Unknown => {
            let first = report
                .with_status(Status::Failed)
                .next()
                .map(|it| format!("; see {}: {}", it.name, it.headline()));
            Err(format!(
                "{}{}",
                case.headline(),
                report.loss.as_ref().map(|it| format!(": {it}")).or(first).unwrap_or_default()
            )
            .into())
        }
    }
}
