//! Conflicting operations as bars in time.

use maud::{Markup, html};

use super::page::prose;
use crate::run::Span;

/// Only the order of calls and replies matters, and a pause may be a million times as long as a
/// command, so those moments are evenly spaced.
pub(super) fn draw(spans: &[Span]) -> Markup {
    let moments = spans.iter().flat_map(|span| [Some(span.called), span.returned]).flatten();
    let moments = std::collections::BTreeSet::from_iter(moments);
    let percent =
        |time| 100.0 * (moments.range(..time).count() as f64 + 0.5) / moments.len() as f64;
    let place = |span: &Span| {
        let (left, right) = (percent(span.called), span.returned.map_or(100.0, percent));
        format!("left:{left:.2}%;width:{:.2}%", right - left)
    };
    html! {
        figure.timeline {
            ol { @for span in spans { li.(if span.is_stuck { "bad" } else { "neutral" }) {
                span { b { "#" (span.number) } " connection " (span.connection) }
                span.track {
                    @if let Some(stuck) = spans.iter().find(|it| it.is_stuck) { i.band style=(place(stuck)) {} }
                    i.bar.unanswered[span.returned.is_none()] style=(place(span)) {}
                }
                span { (prose(&span.text)) }
            } } }
            figcaption {
                "Each bar runs from a request to its reply, in order but not to scale. "
                "No order explains the red one; what ends before its band had already taken effect."
            }
        }
    }
}
