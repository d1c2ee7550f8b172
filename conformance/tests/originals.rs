//! The suite on the two original PHP servers. Each needs its variable set to an autoloader.

use std::path::PathBuf;
use std::time::Duration;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep::report::Status;
use lockstep::requirements::Level;
use lockstep::target::{Target, TargetSpec};
use lockstep::wire::check::{CheckOptions, check};
use lockstep::wire::link::Link;
use lockstep::wire::script::Event;
use lockstep_wire::{encode, frame};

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

fn is_left_untouched(spec: &TargetSpec, _: &str) -> Result<(), Failed> {
    let server = Target::start(spec)?;
    let timeout = Duration::from_secs(30);
    // A crash would close this connection as well as lose the keys.
    let mut application = Link::connect(server.address(), timeout)?;
    let mut call = |request: &dyn Fn(&mut Vec<u8>)| {
        let mut bytes = Vec::new();
        frame::write_with(&mut bytes, request);
        application.send(&bytes, timeout).unwrap();
        application.next_event(timeout)
    };
    let keys = [
        r#"s:1:"k";"#,
        r#"s:0:"";"#,
        r#"s:3:"set";"#,
        r#"s:3:"key";"#,
        "i:0;",
        "i:1;",
        "i:5;",
        "i:7;",
        "i:9223372036854775807;",
    ];
    for key in keys.map(str::as_bytes) {
        assert_eq!(call(&|out| encode::set(key, key, out)), Event::Reply(b"b:1;".into()));
    }
    let report = check(
        &mut Target::start(&TargetSpec::Running(server.address().clone()))?,
        &CheckOptions::default(),
    )?;
    assert_eq!(report.exit_status(), 0, "{report}");
    for key in keys.map(str::as_bytes) {
        assert_eq!(call(&|out| encode::get(key, out)), Event::Reply(key.into()));
    }
    Ok(())
}

type Test = fn(&TargetSpec, &str) -> Result<(), Failed>;

fn main() {
    let products = [
        ("localzet", TargetSpec::Localzet as fn(PathBuf) -> TargetSpec),
        ("globaldata", TargetSpec::GlobalData),
    ];
    let tests: [(&str, Test); 2] =
        [("fails_only_as_known", fails_only_as_known), ("is_left_untouched", is_left_untouched)];
    let mut trials = Vec::new();
    for (name, spec) in products {
        let variable = format!("LOCKSTEP_{}", name.to_uppercase());
        let autoloader = std::env::var_os(&variable);
        let kind = if autoloader.is_some() {
            String::new()
        } else {
            format!("needs {variable}, the path of its autoloader")
        };
        for (test_name, test) in tests {
            let spec = spec(autoloader.clone().unwrap_or_default().into());
            let trial = Trial::test(format!("{name}::{test_name}"), move || test(&spec, name));
            trials.push(trial.with_kind(&kind).with_ignored_flag(autoloader.is_none()));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
