//! The chunk suite on libraries that are right, on adapters that are broken, and on the real things.

mod support;

use std::process::Command;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_model::chunks::{self as model, Failure, Rows};
use lockstep_suite::run::Subject;
use lockstep_suite::{Answer, Call, Library, LibraryClient, Options, Status, Target};
use support::{ROOT, only};

#[derive(Clone, Default)]
struct Model(Arc<Mutex<Rows>>);

impl Library for Model {
    fn open(&self) -> anyhow::Result<Box<dyn LibraryClient>> {
        Ok(Box::new(self.clone()))
    }
}

impl LibraryClient for Model {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, anyhow::Result<Answer>> {
        let rows = &mut *self.0.lock().unwrap();
        let answer = match call {
            Call::Set { key, value, chunk_size, via } => {
                model::set(rows, key, value, *chunk_size, via.mode()).map(|()| Answer::Ok)
            }
            Call::SetBoth { value, .. } if 2 * value.len() > 10_000_000 => {
                Ok(Answer::Error(String::new()))
            }
            Call::SetBoth { keys, value } => (keys.iter())
                .try_for_each(|key| model::set(rows, key, value, 100_000, model::Mode::Atomic))
                .map(|()| Answer::Ok),
            Call::Get { key, .. } => {
                model::get(rows, key).map(|value| value.map_or(Answer::Missing, Answer::Value))
            }
            Call::Delete { key } => model::delete(rows, key).map(|()| Answer::Ok),
            Call::Put { key, value } => {
                rows.insert(key.clone(), value.clone());
                Ok(Answer::Ok)
            }
            Call::Clear { begin, end } => {
                rows.retain(|key, _| !(begin..end).contains(&key));
                Ok(Answer::Ok)
            }
            Call::Rows { begin, end } => Ok(Answer::Rows(
                rows.range(begin.clone()..end.clone())
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect(),
            )),
        };
        let answer = answer.unwrap_or_else(|failure| match failure {
            Failure::InvalidArgument => Answer::Invalid(String::new()),
            Failure::TooLarge { value_size, max_size } => Answer::TooLarge { value_size, max_size },
            Failure::Corrupted(reason) => Answer::Corrupted(format!("{reason:?}")),
        });
        std::future::ready(Ok(answer)).boxed_local()
    }
}

/// The model also stands in as the peer, and must be left empty.
fn on_model(case: &str) -> Result<(), Failed> {
    let model = Arc::new(Model::default());
    let target = Target::Chunks(Subject::default(), model.clone(), Some(model.clone()));
    let report = target.check_blocking(&Options { disposable: true, ..only(&[case]) })?;
    assert_eq!(report.with_status(Status::Passed).count(), 1, "{report}");
    assert!(model.0.lock()?.is_empty());
    Ok(())
}

/// Runs `lockstep chunks`, and requires an exit status and some words in what it prints.
fn expect(arguments: &[&str], status: i32, words: &[&str]) -> Result<(), Failed> {
    let output = Command::new(env!("CARGO_BIN_EXE_lockstep"))
        .current_dir(ROOT)
        .arg("chunks")
        .args(arguments)
        .output()?;
    support::expect(output, status, words);
    Ok(())
}

fn a_broken_adapter_cannot_be_judged() -> Result<(), Failed> {
    for (script, words) in [
        ("echo no such module >&2; exit 3", &["exit status: 3", "no such module"][..]),
        ("echo lockstep-chunks 2", &["must first write `lockstep-chunks 1`"]),
        ("echo lockstep-chunks 1; printf 'Warning\\033[2J\\n'", &["no answer: Warning<x 1b>[2J"]),
        ("echo lockstep-chunks 1; echo error no cluster", &["answered with error: no cluster"]),
        ("sleep 600", &["no answer from the adapter in time"]),
    ] {
        expect(&["--timeout", "2", "--", "sh", "-c", script], 2, words)?;
    }
    expect(&["--", "./no-such-adapter"], 2, &["cannot run ./no-such-adapter"])
}

fn an_adapter_that_crashes_fails_one_case() -> Result<(), Failed> {
    let script = r"printf '\357\273\277lockstep-chunks 1\r\n\n'
        while read call rest; do case $call in
            set) echo out of memory >&2; exit 9;; get|snapshot) echo missing;; rows) echo rows;; *) echo ok;;
        esac; done";
    let cases = "value/atomic-empty-value,value/missing-key";
    let words = [
        "1 passed, 1 failed",
        "log       out of memory",
        "--filter value/atomic-empty-value -- sh",
    ];
    expect(&["--filter", cases, "--", "sh", "-c", script], 1, &words)
}

fn a_users_vectors_are_checked_before_they_run() -> Result<(), Failed> {
    let file = tempfile::NamedTempFile::new()?;
    let path = file.path().to_str().unwrap();
    for (steps, status, word) in [
        ("set swap 2 <prefix>k a b\r\n\r\n  get <prefix>k \r\nexpect value a b", 0, "1 passed"),
        ("get <prefix>k\nexpect value x", 1, ":4"),
        ("get <prefix>k", 2, ":4: a read needs an `expect` line"),
        ("set fast 2 k v", 2, "expected `set atomic|swap|transaction"),
        ("set swap 2 k", 2, "write an empty one as <x>"),
        ("delete k\nexpect last", 2, ":5: \"last\" is no answer"),
        ("expect ok", 2, "must follow a call"),
    ] {
        std::fs::write(
            path,
            format!(
                "\u{feff}lockstep-chunk-vectors 1\ncase mine\nrequires chunk-value.round-trip\n{steps}"
            ),
        )?;
        expect(&["--vectors", path], status, &[word])?;
    }
    Ok(())
}

fn keys_outside_the_prefix_need_disposable() -> Result<(), Failed> {
    let model = Model::default();
    model.0.lock()?.insert(b"\0someone's".to_vec(), Vec::new());
    let options = only(&["isolation", "limit/validation-order"]);
    let report = Target::library("the model", model.clone()).check_blocking(&options)?;
    assert_eq!(
        (report.with_status(Status::Skipped).count(), model.0.lock()?.len()),
        (2, 1),
        "{report}"
    );
    Ok(())
}

fn needing(
    name: &str,
    absent: Option<&str>,
    test: impl FnOnce() -> Result<(), Failed> + Send + 'static,
) -> Trial {
    support::needing(absent, Trial::test(name, test))
}

fn main() {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let (cluster, autoloader) =
        (variable("LOCKSTEP_FDB_CLUSTER_FILE"), variable("LOCKSTEP_FDB_PHP"));
    let no_cluster = (cluster.is_empty() || !cfg!(feature = "fdb"))
        .then_some("needs the feature fdb and LOCKSTEP_FDB_CLUSTER_FILE");
    let no_php = no_cluster
        .or(autoloader.is_empty().then_some("needs LOCKSTEP_FDB_PHP, the path of its autoloader"));
    let mut trials = vec![
        Trial::test("a_broken_adapter_cannot_be_judged", a_broken_adapter_cannot_be_judged),
        Trial::test(
            "an_adapter_that_crashes_fails_one_case",
            an_adapter_that_crashes_fails_one_case,
        ),
        Trial::test(
            "a_users_vectors_are_checked_before_they_run",
            a_users_vectors_are_checked_before_they_run,
        ),
        Trial::test(
            "keys_outside_the_prefix_need_disposable",
            keys_outside_the_prefix_need_disposable,
        ),
        needing("the_example_adapter_passes_core", support::no_python(), || {
            expect(
                &["--level", "core", "--", "python3", "ci/adapters/example.py"],
                0,
                &["do not see one database"],
            )
        }),
        needing("the_layer_passes_on_a_cluster", no_cluster, {
            let cluster = cluster.clone();
            move || expect(&["--fdb", &cluster], 0, &[])
        }),
        needing("fdb_php_fails_only_as_known", no_php, move || {
            let adapter = ["php", "ci/adapters/fdb-php.php", &autoloader];
            expect(
                &[
                    &[
                        "--fdb",
                        &cluster,
                        "--known-failures",
                        "vectors/known-failures/fdb-php.txt",
                        "--",
                    ],
                    &adapter[..],
                ]
                .concat(),
                0,
                &[],
            )
        }),
    ];
    for case in Target::chunks(["unused"]).cases(&Options::default()).unwrap() {
        trials.push(Trial::test(format!("model::{}", case.name), move || on_model(&case.name)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
