//! The charts of one workload.

use lockstep_suite::text::printable;
use maud::{Markup, html};

use crate::report::{Figures, Outcome, SATURATED_NOTE, Table, latency};

/// A target keeps its colour from chart to chart.
const SERIES: [&str; 6] = ["#3b73de", "#e08a1e", "#1f9e8a", "#a05cd0", "#d4567f", "#7d8797"];

pub(super) fn workload(table: &Table) -> Markup {
    html! {
        article.card.workload {
            h3 { (table.name) }
            p { (table.subtitle()) }
            .charts {
                @match table.measured().next() {
                    None => (chart(table, "", html! {}, |_| Default::default())),
                    Some(Figures { bytes_per_key: Some(_), .. }) => { (memory(table)) (throughput(table)) }
                    Some(_) => { (throughput(table)) (latencies(table)) }
                }
            }
            @if table.measured().any(Figures::is_saturated) { figcaption { (SATURATED_NOTE) } }
        }
    }
}

/// A row for each target. `draw` gives its marks and its label.
fn chart(
    table: &Table,
    caption: &str,
    axis: Markup,
    draw: impl Fn(&Figures) -> [Markup; 2],
) -> Markup {
    html! {
        figure.chart {
            figcaption { (caption) }
            @for (row, colour) in table.rows.iter().zip(SERIES.iter().cycle()) {
                span { (printable(&row.target)) }
                @match &row.outcome {
                    Outcome::Measured(figures) => {
                        @let [marks, label] = draw(figures);
                        span.plot style={"--series:" (colour)} { (marks) }
                        span { (label) }
                    }
                    Outcome::Skipped(why) => span.reason.muted { (why) }
                    Outcome::Failed(why) => span.reason.bad { "FAILED: " (printable(why)) }
                }
            }
            (axis)
        }
    }
}

/// A share of the plot's width, as a style.
fn percent(property: &str, share: f64) -> String {
    format!("{property}:{:.2}%;", 100.0 * share)
}

fn throughput(table: &Table) -> Markup {
    let most = table.measured().flat_map(|figures| &figures.rounds).copied().fold(1.0, f64::max);
    chart(
        table,
        "Operations a second: the median, with a tick for each round",
        html! {},
        |figures| {
            let marks = html! {
                i.bar style=(percent("width", figures.operations_per_second / most)) {}
                @for rate in &figures.rounds { i.round style=(percent("left", rate / most)) {} }
            };
            let label = html! {
                b { (figures.operations_per_second.round()) }
                @if figures.is_saturated() { "*" }
                @if let Some([_, ratio, _]) = figures.first_is_faster_by { (format!(", the first is {ratio:.2}x")) }
            };
            [marks, label]
        },
    )
}

fn memory(table: &Table) -> Markup {
    let most = table.measured().filter_map(|figures| figures.bytes_per_key).fold(1.0, f64::max);
    chart(table, "Bytes of memory a key", html! {}, |figures| {
        let bytes = figures.bytes_per_key.unwrap_or_default();
        [html! { i.bar style=(percent("width", bytes / most)) {} }, html! { b { (bytes.round()) } }]
    })
}

fn latencies(table: &Table) -> Markup {
    let exponent = |micros: f64| micros.max(1.0).log10();
    let low = table.measured().map(|it| exponent(it.p50)).fold(f64::MAX, f64::min).floor();
    let high = table.measured().map(|it| exponent(it.p99_9)).fold(low + 1.0, f64::max).ceil();
    let share = |micros: f64| (exponent(micros) - low) / (high - low);
    let left = |micros: f64| percent("left", share(micros));
    let decades = || (low as i32..=high as i32).map(|power| 10f64.powi(power));
    let axis = html! { span.axis { @for it in decades() { span style=(left(it)) { (latency(it).replace(".0", "")) } } } };
    chart(table, "Latency: p50, p99 and p99.9", axis, |&Figures { p50, p99, p99_9, .. }| {
        let marks = html! {
            @for micros in decades() { i.grid style=(left(micros)) {} }
            i.range style={(left(p50)) (percent("width", share(p99_9) - share(p50)))} {}
            @for micros in [p50, p99, p99_9] { i.dot style=(left(micros)) {} }
        };
        [marks, html! { b { (latency(p50)) } ", " (latency(p99)) ", " (latency(p99_9)) }]
    })
}
