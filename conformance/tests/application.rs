//! A PHP application, recorded against each original. Each needs its variable set to an autoloader.

#[path = "cli/traffic/recorder.rs"]
mod recorder;
mod support;

use std::process::Command;

use libtest_mimic::{Arguments, Failed};
use lockstep_zoo::Zoo;
use recorder::Recorder;
use serde_json::Value;
use support::{expect, launch, on_originals};
use tempfile::TempDir;

const APPLICATION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/php/application.php");
const FAULT: &str = "version-wraps-at-256";

fn replays_alike_and_exposes_a_faulty_shadow(
    product: &str,
    autoloader: &str,
) -> Result<(), Failed> {
    let (original, folder) = (launch(&format!("{product}:{autoloader}")), TempDir::new()?);
    let shadow = Zoo::start(lockstep_zoo::find(FAULT).unwrap())?;
    let (direct, faulty) = (original.endpoint().address.to_string(), shadow.address().to_string());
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
    for target in ["builtin", "--model", &original.spec.name] {
        let mut replay = Command::new(env!("CARGO_BIN_EXE_lockstep"));
        expect(
            replay.args(["replay", "r", target, "--json", "j"]).current_dir(&folder).output()?,
            0,
            &[],
        );
        let report: Value = serde_json::from_slice(&std::fs::read(folder.path().join("j"))?)?;
        let cases = report["cases"].as_array().unwrap().iter();
        assert!(cases.map(|case| case["operations"].as_u64().unwrap()).sum::<u64>() > 8 * 40 * 12);
    }
    Ok(())
}

fn main() {
    let name = "replays_alike_and_exposes_a_faulty_shadow";
    let trials = on_originals(name, replays_alike_and_exposes_a_faulty_shadow);
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}
