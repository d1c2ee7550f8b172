//! The HTML reports, as Chromium lays them out.

use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use lockstep_suite::{Failure, Forms, Options, Span, Status, Target};
use lockstep_zoo::Zoo;
use serde_json::{Value, json};
use tempfile::TempDir;

const BROWSER: &str = "chromium";
const INSPECTOR: &str = include_str!("inspector.html");

/// Runs `lockstep` in `folder`, and gives what inspector.html finds in its page.
fn inspect(folder: &TempDir, arguments: &[&str]) -> Result<Value, Failed> {
    let run = |command: &mut Command| command.current_dir(folder.path()).output();
    let lockstep = run(Command::new(env!("CARGO_BIN_EXE_lockstep"))
        .args(arguments)
        .args(["--html", "report.html"]))?;
    assert_ne!(lockstep.status.code(), Some(2), "{lockstep:?}");
    inspect_page(folder)
}

fn inspect_page(folder: &TempDir) -> Result<Value, Failed> {
    let run = |command: &mut Command| command.current_dir(folder.path()).output();
    std::fs::write(folder.path().join("inspector.html"), INSPECTOR)?;
    // CI runs as root, where Chromium has no sandbox. It opens only these two files.
    let browser = run(Command::new(BROWSER)
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"])
        .args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .args(["--user-data-dir=profile", "--dump-dom", "inspector.html"]))?;
    let dom = String::from_utf8_lossy(&browser.stdout);
    let found = dom.split(['«', '»']).nth(1).ok_or(format!("{browser:?}"))?;
    let page: Value = serde_json::from_slice(&hex::decode(found)?)?;
    let faults = ["active", "dead_links", "overflows"].map(|fault| &page[fault]);
    assert_eq!(faults, [&json!([]); 3]);
    Ok(page)
}

fn a_failure_is_decoded_and_its_bytes_stay_text() -> Result<(), Failed> {
    let folder = TempDir::new()?;
    let markup = "</td><script>document.title=1</script><img src=x>&amp;\u{1b}\u{202e}";
    let (value, long) =
        (format!("<str <x {}ff>>", hex::encode(markup)), "w".repeat(9) + "<fill 150 0>");
    let steps =
        format!("set <key k> a:1:{{i:0;{value}}}\nreply b:1;\nget <key k>\nreply <str {long}>");
    let name = "<img src=x onerror=alert(1)>.vec";
    let vector = format!("lockstep-wire-vectors 1\ncase mine/one\nrequires set.stores\n{steps}\n");
    std::fs::write(folder.path().join(name), vector)?;
    let page = inspect(&folder, &["replay", name])?;
    assert_eq!(page["title"], "lockstep check: does not conform, 1 problem");
    assert_eq!(page["links"], json!(["1 failed"]));
    let text = page["text"].as_str().unwrap();
    let decoded = "['<x 3c>/td<x 3e3c>script<x 3e>document.title=1<x 3c>/script<x 3e3c>img src=x<x 3e>&amp;<x 1be280aeff>']";
    for part in
        [&format!("set('<prefix>k', {decoded})"), &format!("{name}:7"), "set creates or replaces"]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    Ok(())
}

fn a_timeline_shows_which_commands_overlap() -> Result<(), Failed> {
    let times = [
        (0, Some(10)),
        (20, Some(2_000_000)),
        (30, None),
        (40, Some(50)),
        (3_000_000, Some(3_000_001)),
    ];
    let span = |(number, (called, returned))| {
        let text = "increment `i:1;` -> `i:5;`".to_owned();
        Span { number, connection: number, called, returned, text, is_stuck: number == 3 }
    };
    let spans = Vec::from_iter(times.into_iter().enumerate().map(span));
    let options = Options { filter: vec!["ping/alone".to_owned()], ..Options::default() };
    let mut report = Target::Server(lockstep::builtin_server()).check_blocking(&options)?;
    report.cases[0].status = Status::Failed;
    report.cases[0].failure = Some(Failure { timeline: spans.clone(), ..Failure::default() });
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("report.html"), report.html())?;
    let page = inspect_page(&folder)?;
    let bars = page["spans"].as_array().unwrap();
    assert_eq!(bars.len(), spans.len());
    for (bar, span) in bars.iter().zip(&spans).filter(|(_, span)| span.returned.is_some()) {
        assert_eq!(bar["colour"] == bars[3]["colour"], span.is_stuck);
    }
    for (bar, span) in bars.iter().zip(&spans) {
        for (other_bar, other) in bars.iter().zip(&spans) {
            let is_left =
                bar["right"].as_f64().unwrap() + 0.5 < other_bar["left"].as_f64().unwrap();
            assert_eq!(is_left, span.returned.is_some_and(|returned| returned < other.called));
        }
    }
    Ok(())
}

fn a_benchmarks_bars_are_as_long_as_its_rates() -> Result<(), Failed> {
    let (folder, zoo) = (TempDir::new()?, Zoo::start(&lockstep_zoo::CORRECT)?);
    let brief = ["--filter", "append-1", "--rounds", "2", "--duration", "50ms", "--json", "j"];
    let page = inspect(
        &folder,
        &[&["bench", "builtin", &zoo.address().to_string()], &brief[..]].concat(),
    )?;
    let report: Value = serde_json::from_slice(&std::fs::read(folder.path().join("j"))?)?;
    let rate = |row: usize| {
        report["workloads"][0]["rows"][row]["measured"]["operations_per_second"].as_f64().unwrap()
    };
    let width = |row: usize| page["bars"][row]["width"].as_f64().unwrap();
    let (faster, slower) = if rate(0) > rate(1) { (0, 1) } else { (1, 0) };
    assert!(width(faster) > 50.0, "{page}");
    assert!((width(slower) - width(faster) * rate(slower) / rate(faster)).abs() < 2.5, "{page}");
    Ok(())
}

type Test = fn() -> Result<(), Failed>;

fn main() {
    let is_absent = Command::new(BROWSER).arg("--version").output().is_err();
    let tests: [(&str, Test); 3] = [
        (
            "a_failure_is_decoded_and_its_bytes_stay_text",
            a_failure_is_decoded_and_its_bytes_stay_text,
        ),
        ("a_timeline_shows_which_commands_overlap", a_timeline_shows_which_commands_overlap),
        ("a_benchmarks_bars_are_as_long_as_its_rates", a_benchmarks_bars_are_as_long_as_its_rates),
    ];
    let trials = tests.map(|(name, test)| {
        let kind = if is_absent { "needs chromium on PATH" } else { "" };
        Trial::test(name, test).with_kind(kind).with_ignored_flag(is_absent)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}
