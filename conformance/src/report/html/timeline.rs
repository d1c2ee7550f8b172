//! Conflicting operations as bars in time.

use super::prose;
use crate::report::Span;

/// Only the order of calls and replies matters, and a pause may be a million times as long as a
/// command, so those moments are evenly spaced.
pub(super) fn draw(spans: &[Span]) -> String {
    let mut moments: Vec<u64> =
        spans.iter().flat_map(|span| [Some(span.called), span.returned]).flatten().collect();
    moments.sort_unstable();
    moments.dedup();
    let percent = |time: u64| {
        100.0 * (moments.partition_point(|moment| *moment < time) as f64 + 0.5)
            / moments.len() as f64
    };
    let place = |span: &Span| {
        let (left, right) = (percent(span.called), span.returned.map_or(100.0, percent));
        format!("style=\"left:{left:.2}%;width:{:.2}%\"", right - left)
    };
    let stuck = spans.iter().find(|span| span.is_stuck);
    let band = stuck.map(|span| format!("<i class=\"band\" {}></i>", place(span)));
    let band = band.unwrap_or_default();
    let row = |span: &Span| {
        format!(
            "<li class=\"{}\"><span><b>#{}</b> connection {}</span>\
             <span class=\"track\">{band}<i class=\"bar{}\" {}></i></span><span>{}</span></li>\n",
            if span.is_stuck { "bad" } else { "neutral" },
            span.number,
            span.connection,
            if span.returned.is_none() { " unanswered" } else { "" },
            place(span),
            prose(&span.text),
        )
    };
    format!(
        "<figure class=\"timeline\"><ol>\n{}</ol><figcaption>Each bar runs from a request to its \
         reply, in order but not to scale. No order explains the red one; what ends before its band \
         had already taken effect.</figcaption></figure>\n",
        spans.iter().map(row).collect::<String>()
    )
}
