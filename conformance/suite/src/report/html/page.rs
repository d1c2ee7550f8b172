//! The frame of a page, and what its parts share. maud escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::run::{CaseResult, Status};
use crate::text::printable;

/// Should an escape ever be missed, the page still can neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// By exit status.
pub(super) const TONES: [&str; 3] = ["good", "bad", "doubtful"];

/// The whole document, under a heading in the colour of its exit status.
pub fn page(suite: &str, exit_status: u8, heading: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "lockstep " (suite) ": " (heading) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header.(TONES[usize::from(exit_status)]) { p { "lockstep " (suite) } h1 { (heading) } }
                main { (body) }
                footer { "Lockstep " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    page.into_string()
}

pub fn list(class: &str, items: impl IntoIterator<Item = String>) -> Markup {
    let items = Vec::from_iter(items);
    html! { @if !items.is_empty() { ul.(class) { @for item in items { li { (prose(&item)) } } } } }
}

/// `content`, with what stands between backticks set as code.
pub(super) fn prose(content: &str) -> Markup {
    let (content, is_paired) = (printable(content), content.matches('`').count().is_multiple_of(2));
    html! {
        @for (index, part) in content.split(|letter| is_paired && letter == '`').enumerate() {
            @if index % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}

pub(super) fn tone(status: Status) -> &'static str {
    match status {
        Status::Passed | Status::Allowed => "good",
        Status::Failed | Status::UnexpectedPass => "bad",
        Status::KnownFailure | Status::Unknown => "doubtful",
        Status::Skipped => "muted",
    }
}

/// Where the page shows the failure of `case`.
pub(super) fn anchor(run: usize, case: &CaseResult) -> String {
    format!("{run}-{}", case.name)
}
