//! The suite on the original PHP servers. Each needs its variable set to an autoloader.

mod support;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::{Level, Options, Status};
use support::{ROOT, check, needing, on_originals, only};

fn fails_only_as_known(name: &str, autoloader: &str) -> Result<(), Failed> {
    fails_only_as_listed(name, autoloader, name)
}

fn fails_only_as_listed(name: &str, autoloader: &str, list: &str) -> Result<(), Failed> {
    let known_failures = Some(format!("{ROOT}/vectors/known-failures/{list}.txt").into());
    let report = check(format!("{name}:{autoloader}"), &Options { known_failures, ..only(&[]) });
    assert_eq!(report.exit_status(), 0, "{report}");
    assert!(
        report.with_status(Status::KnownFailure).all(|it| it.requirement.level == Level::Robust)
    );
    Ok(())
}

fn main() {
    let mut trials = Vec::from(on_originals("fails_only_as_known", fails_only_as_known));
    let autoloader = std::env::var("LOCKSTEP_LOCALZET_2");
    let lack =
        autoloader.is_err().then_some("needs LOCKSTEP_LOCALZET_2, the path of its autoloader");
    let test = move || fails_only_as_listed("localzet", &autoloader?, "localzet-2");
    trials.push(needing(lack, Trial::test("localzet_2::fails_only_as_known", test)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
