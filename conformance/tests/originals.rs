//! The suite on the two original PHP servers. Each needs its variable set to an autoloader.

mod support;

use libtest_mimic::{Arguments, Failed};
use lockstep_suite::{Level, Options, Status};
use support::{ROOT, check, on_originals, only};

fn fails_only_as_known(name: &str, autoloader: &str) -> Result<(), Failed> {
    let known_failures = Some(format!("{ROOT}/vectors/known-failures/{name}.txt").into());
    let report = check(format!("{name}:{autoloader}"), &Options { known_failures, ..only(&[]) });
    assert_eq!(report.exit_status(), 0, "{report}");
    assert!(
        report.with_status(Status::KnownFailure).all(|it| it.requirement.level == Level::Robust)
    );
    Ok(())
}

fn main() {
    let trials = on_originals("fails_only_as_known", fails_only_as_known);
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}
