//! `lockstep export`: the embedded vectors and adapters as files, for other projects' own tests.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use lockstep_model::stock::StockRequest;
use lockstep_php::{Document, Token};
use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::run::load_vectors;
use crate::server::generated::profiles::sample_values;
use crate::server::script::{Action, Expectation, Step};
use crate::server::situations::tokens;
use crate::server::{ServerSuite, vector};
use crate::vector::{EMBEDDED, Vector};

pub static ADAPTERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/ci/adapters");

/// The version of the form of `wire.jsonl`.
const JSON_VERSION: u32 = 1;
/// Written out, the few larger cases would take gigabytes.
const MAX_CASE_BYTES: usize = 100_000;

const PARSER_RULES: [&str; 7] = [
    "value.round-trip",
    "value.canonical",
    "value.malformed",
    "increment.float",
    "increment.overflow",
    "object.round-trip",
    "reference.renumbered",
];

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
        std::fs::write(folder.join("values.jsonl"), values(&cases)?)?;
        Ok([lines.len(), cases.len() - lines.len()])
    };
    write().with_context(|| format!("cannot export to {}", folder.display()))
}

/// On fixed keys, so that two exports are equal.
fn steps(case: &Vector) -> Result<Vec<Step>> {
    let namespace =
        Namespace { prefix: "100000000000:ls00000000:".into(), digits: "10000000000000000".into() };
    vector::steps(case, &namespace)
}

/// A line for each text that a parser alone can be judged on: those of the vectors, then generated ones.
fn values(cases: &[Vector]) -> Result<String> {
    let mut texts = Vec::new();
    for case in cases.iter().filter(|case| PARSER_RULES.contains(&&*case.requirement.name)) {
        let steps = steps(case)?;
        let has_one_outcome = !steps.iter().any(|step| matches!(step.action, Action::Either(_)));
        for step in steps.iter().filter(|_| has_one_outcome && !case.name.starts_with("builtin/")) {
            let Action::Send(payload) = &step.action else { continue };
            // The slots of a value's references count from its envelope.
            let has_reference =
                tokens(payload).any(|it| matches!(it, Token::SameObject(_) | Token::Reference(_)));
            let value = StockRequest::parse(payload).map(|request| request.value);
            let text = value.filter(|_| !has_reference).unwrap_or(payload);
            texts.extend(
                (1..MAX_CASE_BYTES)
                    .contains(&text.len())
                    .then(|| (case.name.clone(), text.to_vec())),
            );
        }
    }
    texts.extend(sample_values(400).into_iter().map(|text| ("generated".to_owned(), text)));
    let mut seen = HashSet::new();
    let line = |(name, text): &(String, Vec<u8>)| {
        let canonical = match Document::parse(text) {
            Ok(value) if !value.trailing_bytes().is_empty() => return None,
            Ok(value) => hex::encode(value.root().serialize().ok()?),
            Err(_) => "invalid".to_owned(),
        };
        let line = json!({"version": JSON_VERSION, "name": name, "hex": hex::encode(text), "canonical": canonical});
        seen.insert(text.clone()).then(|| format!("{line}\n"))
    };
    Ok(texts.iter().filter_map(line).collect())
}

fn line(case: &Vector) -> Result<Option<String>> {
    let steps = steps(case)?;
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
            Action::HalfClose => json!({"do": "half-close"}),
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
