//! Requirements against targets.

use super::{anchor, prose, text};
use crate::report::tally::Tally;
use crate::report::{CaseResult, Overview, Status};
use crate::requirements::Requirement;

pub(super) fn table(overview: &Overview<'_>) -> String {
    let columns = overview.columns();
    let headings: String = columns.iter().map(|name| format!("<th>{}</th>", text(name))).collect();
    let row = |requirement: &&Requirement| {
        let cell = |column: &&str| {
            let cases = overview.cases(column).filter(|(_, case)| case.requirement == *requirement);
            cell(&cases.collect::<Vec<_>>())
        };
        let (name, asks) = (text(&requirement.name), prose(&requirement.text));
        let cells: String = columns.iter().map(cell).collect();
        format!("<tr><th><b>{name}</b><span>{asks}</span></th>{cells}</tr>\n")
    };
    let level = |requirements: &[&Requirement]| {
        let (level, rows) =
            (requirements[0].level, requirements.iter().map(row).collect::<String>());
        format!("<tbody><tr class=\"level\"><th>{level}</th>{headings}</tr>\n{rows}</tbody>\n")
    };
    let requirements = overview.requirements();
    let levels: String =
        requirements.chunk_by(|left, right| left.level == right.level).map(level).collect();
    format!("<div class=\"scroll\"><table class=\"requirements\">\n{levels}</table></div>\n")
}

/// A badge for each status, which leads to its first failure or tells its first reason.
fn cell(cases: &[(usize, &CaseResult)]) -> String {
    let badge = |&(status, count, label): &(Status, usize, &str)| {
        let &(run, first) = cases.iter().find(|(_, case)| case.status == status)?;
        let link = first.failure.as_ref().map(|_| format!(" href=\"#{}\"", anchor(run, first)));
        let reason =
            first.reason.as_ref().map(|_| format!(" title=\"{}\"", text(&first.headline())));
        let (tone, link, reason) =
            (status.tone(), link.unwrap_or_default(), reason.unwrap_or_default());
        Some(format!("<a class=\"badge {tone}\"{link}{reason}>{count} {label}</a>"))
    };
    let tally = Tally::of(cases.iter().map(|(_, case)| *case));
    format!("<td>{}</td>", tally.0.iter().filter_map(badge).collect::<Vec<String>>().join(" "))
}
