//! Requirements against targets.

use maud::{Markup, html};

use super::page::{anchor, prose, tone};
use crate::report::overview::Overview;
use crate::report::tally::Tally;
use crate::run::CaseResult;
use crate::text::printable;

pub(super) fn table(overview: &Overview<'_>) -> Markup {
    let (columns, requirements) = (overview.columns(), overview.requirements());
    html! {
        .scroll { table.requirements {
            @for level in requirements.chunk_by(|left, right| left.level == right.level) { tbody {
                tr.level { th { (level[0].level) } @for name in &columns { th { (printable(name)) } } }
                @for &requirement in level { tr {
                    th { b { (requirement.name) } span { (prose(&requirement.text)) } }
                    @for column in &columns {
                        (cell(overview.cases(column).filter(|(_, it)| it.requirement == requirement).collect()))
                    }
                } }
            } }
        } }
    }
}

/// A badge for each status, which leads to its first failure or tells its first reason.
fn cell(cases: Vec<(usize, &CaseResult)>) -> Markup {
    html! {
        td {
            @for (status, count, label) in Tally::of(cases.iter().map(|(_, case)| *case)).0 {
                @let (run, first) = cases.iter().find(|(_, case)| case.status == status).expect("it was counted");
                @let link = first.failure.as_ref().map(|_| format!("#{}", anchor(*run, first)));
                @let reason = first.reason.as_ref().map(|_| printable(&first.headline()));
                a.badge.(tone(status)) href=[link] title=[reason] { (count) " " (label) } " "
            }
        }
    }
}
