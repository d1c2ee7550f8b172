//! A page of runs: a card for each, their failures, and the requirements.

use maud::{Markup, html};

use super::failure::details;
use super::page::{TONES, list, page, tone};
use super::requirements;
use crate::report::overview::Overview;
use crate::report::tally::Tally;
use crate::report::terminal::effort;
use crate::run::{Report, Status};
use crate::text::printable;

const OPEN_FAILURES: usize = 3;

pub fn overview(overview: &Overview<'_>) -> String {
    let body = html! {
        (list("remarks", overview.warnings()))
        .cards { @for (column, report) in &overview.runs { (card(column, report)) } }
        (list("remarks", overview.missing()))
        (section("Failures", overview, failures))
        section { h2 { "Requirements" } (requirements::table(overview)) }
        (section("Known failures", overview, known_failures))
    };
    page(overview.suite, overview.exit_status(), &overview.heading().to_lowercase(), body)
}

/// `part` of each run that has one, under the run's name if there are several.
fn section(title: &str, overview: &Overview<'_>, part: fn(usize, &Report) -> Markup) -> Markup {
    let parts = html! {
        @for (run, (column, report)) in overview.runs.iter().enumerate() {
            @let part = part(run, report);
            @if !part.0.is_empty() && overview.runs.len() > 1 { h3 { (printable(column)) ": " (report.suite) } }
            (part)
        }
    };
    html! { @if !parts.0.is_empty() { section { h2 { (title) } (parts) } } }
}

fn card(column: &str, report: &Report) -> Markup {
    html! {
        article.card.(TONES[usize::from(report.exit_status())]) {
            h3 { (printable(column)) }
            p {
                @if column != report.target { (report.suite) " on " (printable(&report.target)) ": " }
                (effort(report))
                @if let Some(seed) = report.seed { ", seed " (seed) }
            }
            .levels {
                @for (level, tally) in Tally::by_level(&report.cases) {
                    b { (level) }
                    span.meter { @for (status, count, _) in &tally.0 { i.(tone(*status)) style={"flex-grow:" (count)} {} } }
                    span { (tally) }
                }
            }
            (list("remarks", report.setup.iter().cloned().chain(report.remarks())))
        }
    }
}

fn failures(run: usize, report: &Report) -> Markup {
    html! {
        @for (index, finding) in report.findings().iter().enumerate() {
            @if let [first, others @ ..] = &finding.cases[..] {
                (details(run, first, index < OPEN_FAILURES, Some(finding), others))
            } @else {
                (list("complaints bad", [finding.summary.clone()]))
            }
        }
    }
}

fn known_failures(run: usize, report: &Report) -> Markup {
    html! { @for case in report.with_status(Status::KnownFailure) { (details(run, case, false, None, &[])) } }
}
