use std::path::Path;
use std::process::Command;

use crate::{Folder, zoo};

/// Runs the action's gate as action.yml does, and gives its exit status.
fn gate(folder: &Folder, inputs: &[(&str, &str)]) -> i32 {
    let binaries = Path::new(env!("CARGO_BIN_EXE_lockstep")).parent().unwrap();
    let output = Command::new("bash")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/action.sh"))
        .current_dir(folder.0.path())
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .envs(["TARGET", "ADAPTER", "KNOWN_FAILURES", "OPTIONS"].map(|input| (input, "")))
        .envs([("SUITE", "check"), ("REPORT", "the report"), ("GITHUB_STEP_SUMMARY", "step.md")])
        .envs(inputs.iter().copied())
        .output();
    output.unwrap().status.code().unwrap()
}

#[test]
fn the_gate_fails_with_its_suite_and_leaves_the_reports() {
    let (folder, (_zoo, address)) = (Folder::new(), zoo("increment-stops-at-zero"));
    let inputs = [("TARGET", &*address), ("OPTIONS", "--filter\n increment --level core")];
    assert_eq!(gate(&folder, &inputs), 1);
    assert!(folder.read("step.md").contains("increment/"));
    assert!(folder.read("the report/junit.xml").contains("<failure"));
    assert_eq!(gate(&folder, &[("TARGET", "builtin"), inputs[1]]), 0);
}

#[test]
fn an_adapter_is_a_shell_command() {
    let adapter = format!("'{}' client-adapter 1.x", env!("CARGO_BIN_EXE_lockstep"));
    let inputs = [("SUITE", "check-client"), ("ADAPTER", &adapter), ("OPTIONS", "--filter keys")];
    assert_eq!(gate(&Folder::new(), &inputs), 0);
}

#[test]
fn a_gate_with_nothing_to_judge_does_not_pass() {
    assert_eq!(gate(&Folder::new(), &[]), 2);
}
