//! `lockstep export`: the embedded vectors and adapters as files, for other projects' own tests.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::run::load_vectors;
use crate::server::script::{Action, Expectation, Step};
use crate::server::{ServerSuite, vector};
use crate::vector::{EMBEDDED, Vector};

pub static ADAPTERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/ci/adapters");

/// The version of the form of `wire.jsonl`.
const JSON_VERSION: u32 = 1;
/// Written out, the few larger cases would take gigabytes.
const MAX_CASE_BYTES: usize = 100_000;

/// Fills `folder`, which must be new or empty, so that nobody's edits are overwritten. Says how
/// many wire cases were written out as bytes, and how many were too large for that.
pub fn export(folder: &Path) -> Result<[usize; 2]> {
    let write = || {
        std::fs::create_dir_all(folder)?;
        ensure!(folder.read_dir()?.next().is_none(), "it is not empty");
        for (name, files) in [("vectors", &EMBEDDED), ("adapters", &ADAPTERS)] {
            std::fs::create_dir(folder.join(name))?;
            files.extract(folder.join(name))?;
        }
        let cases = load_vectors::<ServerSuite>(&[])?;
        let lines = cases.iter().filter_map(|case| line(case).transpose());
        let lines = lines.collect::<Result<Vec<String>>>()?;
        std::fs::write(folder.join("wire.jsonl"), lines.concat())?;
        Ok([lines.len(), cases.len() - lines.len()])
    };
    write().with_context(|| format!("cannot export to {}", folder.display()))
}

fn line(case: &Vector) -> Result<Option<String>> {
    // Fixed, so that two exports are equal.
    let namespace =
        Namespace { prefix: "100000000000:ls00000000:".into(), digits: "10000000000000000".into() };
    let steps = vector::steps(case, &namespace)?;
    Ok((size(&steps) <= MAX_CASE_BYTES).then(|| {
        let case = json!({
            "version": JSON_VERSION,
            "name": case.name,
            "requirement": case.requirement.name,
            "level": case.requirement.level,
            "steps": written(&steps),
        });
        format!("{case}\n")
    }))
}

fn size(steps: &[Step]) -> usize {
    let own = |step: &Step| match &step.action {
        Action::Send(bytes)
        | Action::Write(bytes)
        | Action::Cut(_, bytes)
        | Action::Expect(Expectation::Reply(bytes)) => bytes.len(),
        Action::Either(branches) => branches.iter().map(|branch| size(branch)).sum(),
        _ => 1,
    };
    steps.iter().map(own).sum()
}

fn written(steps: &[Step]) -> Value {
    let step = |Step { action, .. }: &Step| {
        let sent = || hex::encode(action.sent());
        match action {
            Action::On(name) => json!({"do": "on", "connection": name}),
            Action::Send(_) | Action::Write(_) => json!({"do": "write", "hex": sent()}),
            Action::Cut(offsets, _) => json!({"do": "write", "hex": sent(), "cuts": offsets}),
            Action::Pause(time) => json!({"do": "pause", "ms": time.as_millis()}),
            Action::Disconnect => json!({"do": "disconnect"}),
            Action::Expect(Expectation::Reply(payload)) => {
                json!({"do": "reply", "hex": hex::encode(payload)})
            }
            Action::Expect(Expectation::Closed) => json!({"do": "closed"}),
            Action::Expect(Expectation::Refused) => json!({"do": "refused"}),
            Action::Expect(Expectation::Quiet) => json!({"do": "quiet"}),
            Action::Either(branches) => {
                let branches: Value = branches.iter().map(|branch| written(branch)).collect();
                json!({"do": "either", "branches": branches})
            }
        }
    };
    steps.iter().map(step).collect()
}
