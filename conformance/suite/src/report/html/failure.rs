//! One failure: what was required, the exchange, and the facts, with values decoded beside them.

use maud::{Markup, html};

use super::page::{anchor, prose, tone};
use super::timeline;
use crate::run::{CaseResult, Fact, Failure, Finding, Role, Shown, Turn};
use crate::text::printable;

/// `others` failed in the same way.
pub(super) fn details(
    run: usize,
    case: &CaseResult,
    is_open: bool,
    finding: Option<&Finding<'_>>,
    others: &[&CaseResult],
) -> Markup {
    let requirement = finding.and_then(|it| it.requirement).unwrap_or(case.requirement);
    html! {
        details.failure.(tone(case.status)) open[is_open] {
            summary { b { (case.name) } " " (prose(&case.headline())) }
            div id=(anchor(run, case)) {
                p.asks { b { (requirement.name) } " (" (requirement.level) ") " (prose(&requirement.rule)) }
                @if let Some(mistake) = finding.and_then(|it| it.mistake) { p.asks { (prose(mistake)) } }
                @if let Some(failure) = &case.failure { (body(failure)) }
                @if !others.is_empty() {
                    details.likewise {
                        summary { (others.len()) " more like it" }
                        @for other in others { (details(run, other, false, None, &[])) }
                    }
                }
            }
        }
    }
}

fn body(failure: &Failure) -> Markup {
    let exchange = html! { table.exchange { @for Turn(role, shown) in &failure.exchange { (row("", *role, shown)) } } };
    html! {
        @if !failure.timeline.is_empty() {
            (timeline::draw(&failure.timeline))
            details.times { summary { "With their times" } (exchange) }
        } @else if !failure.exchange.is_empty() {
            (exchange)
        }
        table.facts { @for Fact(label, role, shown) in failure.facts() { (row(label, role, &shown)) } }
    }
}

fn row(label: &str, role: Role, Shown { text, php }: &Shown) -> Markup {
    let class = match role {
        Role::Request => "request",
        Role::Reply => "reply",
        Role::Event => "event",
        Role::Expected => "due good",
        Role::Actual => "due bad",
        Role::Command => "rerun",
        Role::Remark => "remark",
    };
    html! {
        tr.(class) {
            th { (label) }
            td colspan=[php.is_none().then_some(2)] { (printable(text)) }
            @if let Some(php) = php { td.decoded { (printable(php)) } }
        }
    }
}
