//! The two specifications in the manual: a rule for each requirement, and examples that hold.

mod support;

use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::vector::requirements;
use lockstep_zoo::{CORRECT, Zoo};
use support::on_originals;

/// The examples of a page, as a vector file whose lines have the page's numbers.
fn examples(page: &str, requirements_file: &str, format: &str) -> String {
    let text = std::fs::read_to_string(format!("../docs/{page}")).unwrap();
    let (mut headings, mut rule, mut is_example) = (Vec::new(), "", false);
    let mut lines = vec![format!("{format} 1")];
    for line in text.lines().skip(1) {
        is_example &= line != "```";
        lines.push(if let Some(heading) = line.strip_prefix("### ") {
            rule = heading.split('`').nth(1).unwrap();
            headings.push(heading.to_owned());
            format!("case {rule}")
        } else if line == "```vector" {
            is_example = true;
            format!("requires {rule}")
        } else {
            if is_example { line } else { "" }.to_owned()
        });
    }
    let required = requirements::all().iter().filter(|it| it.file.ends_with(requirements_file));
    let mut required = Vec::from_iter(required.map(|it| format!("`{}` ({})", it.name, it.level)));
    required.sort();
    headings.sort();
    assert_eq!(headings, required);
    lines.join("\n")
}

fn play(examples: &str, arguments: &[&str]) -> Result<(), Failed> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, examples)?;
    let mut lockstep = Command::new(env!("CARGO_BIN_EXE_lockstep"));
    let output =
        lockstep.args(arguments).args(["--disposable", "--vectors"]).arg(file.path()).output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    if output.status.success() && !text.contains("left out") { Ok(()) } else { Err(text.into()) }
}

fn check(target: &str, levels: &str) -> Result<(), Failed> {
    let examples = examples("protocol.md", "wire.txt", "lockstep-wire-vectors");
    play(&examples, &["check", target, "--level", levels])
}

fn main() {
    let mut trials = vec![
        Trial::test("protocol::on_the_builtin_server", || check("builtin", "core,php,robust")),
        Trial::test("protocol::on_the_model", || {
            let server = Zoo::start(&CORRECT)?;
            check(&server.address().to_string(), "core,php,robust")
        }),
        Trial::test("chunk_format::on_the_builtin_layer", || {
            play(&examples("chunk-format.md", "chunks.txt", "lockstep-chunk-vectors"), &["chunks"])
        }),
    ];
    trials.extend(on_originals("protocol", |name, path| {
        check(&format!("{name}:{path}"), "core,php")
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
