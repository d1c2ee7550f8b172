use std::path::Path;
use std::process::Command;

use crate::support::{ROOT, expect};
use crate::{Folder, zoo};

/// Runs the action's gate as action.yml does, and gives its exit status.
fn gate(folder: &Folder, inputs: &[(&str, &str)]) -> i32 {
    let binaries = Path::new(env!("CARGO_BIN_EXE_lockstep")).parent().unwrap();
    let output = Command::new("bash")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/action/gate.sh"))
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

#[test]
fn a_folder_with_slashes_gives_a_legal_artifact_and_features_a_cache_of_their_own() {
    let names = |features: &str| {
        let inputs = [
            ("FEATURES", features),
            ("REPORT", "out/a:b"),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_ARCH", "X64"),
        ];
        let output =
            Command::new("bash").arg(format!("{ROOT}/ci/action/names.sh")).envs(inputs).output();
        expect(output.unwrap(), 0, &["cache=lockstep-", "\nartifact=out-a-b\n"])
    };
    assert_ne!(names(""), names("containers"));
}

#[test]
fn a_released_binary_is_used_only_if_its_checksum_is_right() {
    let folder = Folder::new();
    let shell = |script: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-c", script, &format!("{ROOT}/ci/action/install.sh")])
            .current_dir(folder.0.path());
        bash.env("FEATURES", "")
            .env("RELEASE", format!("file://{}", folder.0.path().display()))
            .output()
            .unwrap()
    };
    folder.write("lockstep", "released");
    let release =
        "a=lockstep-$(uname -m)-linux.tar.gz; tar -czf $a lockstep; sha256sum $a > $a.sha256";
    expect(shell(&format!("{release}; bash $0 $PWD/good")), 0, &[]);
    assert_eq!(folder.read("good/bin/lockstep"), "released");
    expect(shell(&format!("{release}; echo >> $a; bash $0 $PWD/bad")), 1, &["FAILED"]);
    assert!(!folder.0.path().join("bad/bin/lockstep").exists());
}
