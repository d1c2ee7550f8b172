//! A PHP application, recorded against each original. Each needs its variable set to an autoloader.

#[path = "cli/traffic/recorder.rs"]
mod recorder;

use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep::target::Target;
use lockstep::traffic::{ReplayOptions, replay};
use lockstep_zoo::Zoo;
use recorder::Recorder;
use tempfile::TempDir;

const APPLICATION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/ci/php/application.php");
const FAULT: &str = "version-wraps-at-256";

fn replays_alike_and_exposes_a_faulty_shadow(
    product: &str,
    autoloader: &str,
) -> Result<(), Failed> {
    let (original, folder) =
        (Target::start(&format!("{product}:{autoloader}").parse()?)?, TempDir::new()?);
    let shadow = Zoo::start(lockstep_zoo::find(FAULT).unwrap())?;
    let (direct, faulty) = (original.address().to_string(), shadow.address().to_string());
    let shop = |address: &str| {
        let output =
            Command::new("php").args([APPLICATION, autoloader, address, "40"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    shop(&direct);
    let recorder =
        Recorder::start(folder.path(), &[&direct, "-o", "r", "--shadow", &faulty, "--disposable"]);
    shop(&recorder.address);
    recorder.stop(1, "FAIL traffic/");
    let file = folder.path().join("r");
    for options in [
        ReplayOptions::default(),
        ReplayOptions { model: true, ..Default::default() },
        ReplayOptions { target: original.spec().clone(), ..Default::default() },
    ] {
        let report = replay(&ReplayOptions { file: file.clone(), ..options })?;
        assert!(report.exit_status() == 0 && report.operations() > 8 * 40 * 12, "{report}");
    }
    Ok(())
}

fn main() {
    let trials = ["localzet", "globaldata"].map(|product| {
        let variable = format!("LOCKSTEP_{}", product.to_uppercase());
        let autoloader = std::env::var(&variable).unwrap_or_default();
        let is_absent = autoloader.is_empty();
        let kind = is_absent.then(|| format!("needs {variable}, the path of its autoloader"));
        let name = format!("{product}::replays_alike_and_exposes_a_faulty_shadow");
        Trial::test(name, move || replays_alike_and_exposes_a_faulty_shadow(product, &autoloader))
            .with_kind(kind.unwrap_or_default())
            .with_ignored_flag(is_absent)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}
