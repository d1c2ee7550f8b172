//! The summary for a CI job. Whatever comes from a target or a user stands as code.

use maud::html;

use super::overview::Overview;
use super::tally::Tally;
use super::terminal::{Body, effort};
use crate::run::{CaseResult, Report};
use crate::text::{abbreviate, printable};

/// GitHub drops a summary of more than 1 MiB.
const SHOWN_GROUPS: usize = 20;
const SHOWN_LINES: usize = 80;
const LINE_CHARACTERS: usize = 400;

/// More backticks than any run of them in `content`.
fn fence(content: &str, least: usize) -> String {
    let longest = content.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// `content` as code within a line.
pub fn code(content: &str) -> String {
    let content = abbreviate(&printable(content), LINE_CHARACTERS);
    let space = if content.contains('`') { " " } else { "" };
    format!("{0}{space}{content}{space}{0}", fence(&content, 1))
}

/// A block of code, or nothing if there are no lines.
pub fn block(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let lines = lines.into_iter().take(SHOWN_LINES);
    let content: String =
        lines.map(|line| abbreviate(&printable(line.as_ref()), LINE_CHARACTERS) + "\n").collect();
    if content.is_empty() {
        content
    } else {
        format!("{0}text\n{content}{0}\n\n", fence(&content, 3))
    }
}

/// A table whose first row is its heading.
pub fn table(rows: &[Vec<String>]) -> String {
    let line = |cells: &Vec<String>| {
        let cells: Vec<String> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let body: String = rows[1..].iter().map(line).collect();
    format!("{}{}|\n{body}\n", line(&rows[0]), "|---".repeat(rows[0].len()))
}

pub(super) fn summary(overview: &Overview<'_>) -> String {
    let status = overview.exit_status();
    let mark = ["✅", "❌", "⚠️"][usize::from(status)];
    let mut out = format!("## {mark} lockstep {}: {}\n\n", overview.suite, overview.heading());
    out += &block(overview.warnings());
    out += &counts(overview);
    let groups = SHOWN_GROUPS.div_ceil(overview.runs.len().max(1));
    overview.runs.iter().for_each(|(_, report)| out += &run(report, groups));
    out + &block(overview.missing())
}

/// Each level, and under it each requirement that is not met.
fn counts(overview: &Overview<'_>) -> String {
    let columns = overview.columns();
    let row = |name: String, belongs: &dyn Fn(&CaseResult) -> bool| {
        let cell = |column: &&str| {
            let cases = overview.cases(column).map(|(_, case)| case);
            Tally::of(cases.filter(|case| belongs(case))).to_string()
        };
        [name].into_iter().chain(columns.iter().map(cell)).collect::<Vec<String>>()
    };
    let headings = columns.iter().map(|column| code(column));
    let mut rows = vec![["Requirements".to_owned()].into_iter().chain(headings).collect()];
    for requirements in overview.requirements().chunk_by(|left, right| left.level == right.level) {
        let level = requirements[0].level;
        rows.push(row(format!("**{level}**"), &|case| case.requirement.level == level));
        for &requirement in requirements {
            let mut cases = overview.runs.iter().flat_map(|(_, report)| &report.cases);
            if cases.any(|case| case.requirement == requirement && case.failure.is_some()) {
                rows.push(row(code(&requirement.name), &|case| case.requirement == requirement));
            }
        }
    }
    table(&rows)
}

fn run(report: &Report, shown_groups: usize) -> String {
    let seed = report.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
    let mut out =
        format!("{} on {}{seed}: {}.\n\n", report.suite, code(&report.target), effort(report));
    out += &block(&report.setup);
    let (findings, of_the_run): (Vec<_>, Vec<_>) =
        report.findings().into_iter().partition(|it| !it.cases.is_empty());
    for (index, finding) in findings.iter().take(shown_groups).enumerate() {
        let (first, open) = (finding.cases[0], if index == 0 { " open" } else { "" });
        let headline = printable(&abbreviate(&finding.summary, LINE_CHARACTERS));
        let summary = html! { summary { b { (first.name) } ": " code { (headline) } } };
        let body = Body(finding).to_string();
        out += &format!("<details{open}>{}\n\n{}</details>\n\n", summary.0, block(body.lines()));
    }
    if findings.len() > shown_groups {
        let rest = findings.len() - shown_groups;
        out += &format!("There are {rest} more problems; `--html` shows them all.\n\n");
    }
    let of_the_run = of_the_run.iter().map(|finding| format!("FAIL {}", finding.summary));
    out + &block(of_the_run.chain(report.remarks()))
}
