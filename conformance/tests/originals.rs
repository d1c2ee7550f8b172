//! The suite on the two original PHP servers. Each needs its variable set to an autoloader.

use std::path::PathBuf;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep::report::Status;
use lockstep::requirements::Level;
use lockstep::target::{Target, TargetSpec};
use lockstep::wire::check::{CheckOptions, check};

fn fails_only_as_known(spec: &TargetSpec, name: &str) -> Result<(), Failed> {
    let mut options = CheckOptions::default();
    options.suite.seed = Some(1);
    options.suite.known_failures =
        Some(format!("{}/../vectors/known-failures/{name}.txt", env!("CARGO_MANIFEST_DIR")).into());
    let report = check(&mut Target::start(spec)?, &options)?;
    assert_eq!(report.exit_status(), 0, "{report}");
    assert!(
        report
            .with_status(Status::KnownFailure)
            .all(|case| case.requirement.level == Level::Robust)
    );
    Ok(())
}

fn main() {
    let products = [
        ("localzet", TargetSpec::Localzet as fn(PathBuf) -> TargetSpec),
        ("globaldata", TargetSpec::GlobalData),
    ];
    let mut trials = Vec::new();
    for (name, spec) in products {
        let variable = format!("LOCKSTEP_{}", name.to_uppercase());
        let autoloader = std::env::var_os(&variable);
        let kind = if autoloader.is_some() {
            String::new()
        } else {
            format!("needs {variable}, the path of its autoloader")
        };
        let spec = spec(autoloader.clone().unwrap_or_default().into());
        let trial = Trial::test(format!("{name}::fails_only_as_known"), move || {
            fails_only_as_known(&spec, name)
        });
        trials.push(trial.with_kind(kind).with_ignored_flag(autoloader.is_none()));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
