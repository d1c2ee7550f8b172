//! One self-contained page, with no script. Everything that is not ours passes through [`text`].

mod failure;
mod requirements;
mod timeline;

use super::tally::Tally;
use super::{CaseResult, Overview, Report, Status};
use crate::text::printable;

const STYLE: &str = include_str!("style.css");
/// Should an escape ever be missed, the page still can neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const OPEN_FAILURES: usize = 3;

/// `content` as the text of an element or of a quoted attribute.
pub(crate) fn text(content: &str) -> String {
    quick_xml::escape::escape(printable(content)).into_owned()
}

/// Like [`text`], with what stands between backticks set as code.
fn prose(content: &str) -> String {
    if content.matches('`').count() % 2 == 1 {
        return text(content);
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => text(part),
        _ => format!("<code>{}</code>", text(part)),
    };
    content.split('`').enumerate().map(part).collect()
}

/// The whole document, under a heading in the colour of its exit status.
pub(crate) fn page(suite: &str, exit_status: u8, heading: &str, body: &str) -> String {
    let (suite, heading, tone) = (text(suite), text(heading), tone(exit_status));
    let version = env!("CARGO_PKG_VERSION");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lockstep {suite}: {heading}</title>
<style>
{STYLE}</style>
</head>
<body>
<header class="{tone}"><p>lockstep {suite}</p><h1>{heading}</h1></header>
<main>
{body}</main>
<footer>Lockstep {version}</footer>
</body>
</html>
"#
    )
}

fn tone(exit_status: u8) -> &'static str {
    ["good", "bad", "doubtful"][usize::from(exit_status)]
}

impl Status {
    fn tone(self) -> &'static str {
        match self {
            Status::Passed | Status::Allowed => "good",
            Status::Failed | Status::UnexpectedPass => "bad",
            Status::KnownFailure | Status::Unknown => "doubtful",
            Status::Skipped => "muted",
        }
    }
}

/// Where the page shows the failure of `case`.
fn anchor(run: usize, case: &CaseResult) -> String {
    format!("{run}-{}", text(&case.name))
}

pub(super) fn overview(overview: &Overview<'_>) -> String {
    let cards: String = overview.runs.iter().map(|(column, report)| card(column, report)).collect();
    let body = [
        list("remarks", overview.warnings()),
        format!("<div class=\"cards\">\n{cards}</div>\n"),
        list("remarks", overview.missing()),
        section("Failures", per_run(overview, failures)),
        section("Requirements", requirements::table(overview)),
        section("Known failures", per_run(overview, known_failures)),
    ];
    page(overview.suite, overview.exit_status(), &overview.heading().to_lowercase(), &body.concat())
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("<section>\n<h2>{title}</h2>\n{body}</section>\n") }
}

pub(crate) fn list(class: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String =
        items.into_iter().map(|item| format!("<li>{}</li>", prose(&item))).collect();
    if items.is_empty() { items } else { format!("<ul class=\"{class}\">{items}</ul>\n") }
}

/// `part` of each run that has one, under the run's name if there are several.
fn per_run(overview: &Overview<'_>, part: fn(usize, &Report) -> String) -> String {
    let named = |(run, (column, report)): (usize, &(&str, &Report))| match part(run, report) {
        part if part.is_empty() || overview.runs.len() == 1 => part,
        part => format!("<h3>{}: {}</h3>\n{part}", text(column), text(&report.suite)),
    };
    overview.runs.iter().enumerate().map(named).collect()
}

fn card(column: &str, report: &Report) -> String {
    let level = |(level, tally): (_, Tally)| {
        let share = |(status, count, _): &(Status, usize, &str)| {
            format!("<i class=\"{}\" style=\"flex-grow:{count}\"></i>", status.tone())
        };
        let shares: String = tally.0.iter().map(share).collect();
        format!("<b>{level}</b><span class=\"meter\">{shares}</span><span>{tally}</span>")
    };
    let levels: String = Tally::by_level(&report.cases).map(level).collect();
    let seed = report.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
    let run = if column == report.target {
        String::new()
    } else {
        format!("{} on {}: ", report.suite, report.target)
    };
    format!(
        "<article class=\"card {}\"><h3>{}</h3><p>{}{}{seed}</p><div class=\"levels\">{levels}</div>{}</article>\n",
        tone(report.exit_status()),
        text(column),
        text(&run),
        report.effort(),
        list("remarks", report.remarks()),
    )
}

fn failures(run: usize, report: &Report) -> String {
    let group = |(index, group): (usize, &Vec<&CaseResult>)| {
        let others: String =
            group[1..].iter().map(|case| failure::details(run, case, false, "")).collect();
        let likewise = match group.len() - 1 {
            0 => others,
            count => format!(
                "<details class=\"likewise\"><summary>{count} more like it</summary>\n{others}</details>"
            ),
        };
        failure::details(run, group[0], index < OPEN_FAILURES, &likewise)
    };
    let groups: String = report.failure_groups().iter().enumerate().map(group).collect();
    list("complaints bad", report.complaints()) + &groups
}

fn known_failures(run: usize, report: &Report) -> String {
    let cases = report.with_status(Status::KnownFailure);
    cases.map(|case| failure::details(run, case, false, "")).collect()
}
