//! The charts of one workload.

use super::report::{Figures, Outcome, SATURATED_NOTE, Table, latency};
use crate::report::html::text;

/// A target keeps its colour from chart to chart.
const SERIES: [&str; 6] = ["#3b73de", "#e08a1e", "#1f9e8a", "#a05cd0", "#d4567f", "#7d8797"];

pub(super) fn workload(table: &Table) -> String {
    let is_memory = table.measured().any(|figures| figures.bytes_per_key.is_some());
    let charts = match table.measured().next() {
        None => chart(table, "", "", |_| Default::default()),
        Some(_) if is_memory => memory(table) + &throughput(table),
        Some(_) => throughput(table) + &latencies(table),
    };
    let note = if table.measured().any(Figures::is_saturated) {
        format!("<figcaption>{SATURATED_NOTE}</figcaption>")
    } else {
        String::new()
    };
    format!(
        "<article class=\"card workload\"><h3>{}</h3><p>{}</p><div class=\"charts\">\n{charts}</div>{note}</article>\n",
        text(table.name),
        text(&table.subtitle()),
    )
}

/// A row for each target. `draw` gives its marks and its label.
fn chart(
    table: &Table,
    caption: &str,
    axis: &str,
    draw: impl Fn(&Figures) -> (String, String),
) -> String {
    let mut rows = String::new();
    for (row, colour) in table.rows.iter().zip(SERIES.iter().cycle()) {
        let reason =
            |tone, why: &str| format!("<span class=\"reason {tone}\">{}</span>", text(why));
        let cells = match &row.outcome {
            Outcome::Measured(figures) => {
                let (marks, label) = draw(figures);
                format!(
                    "<span class=\"plot\" style=\"--series:{colour}\">{marks}</span><span>{label}</span>"
                )
            }
            Outcome::Skipped(why) => reason("muted", why),
            Outcome::Failed(why) => reason("bad", &format!("FAILED: {why}")),
        };
        rows += &format!("<span>{}</span>{cells}\n", text(&row.target));
    }
    format!("<figure class=\"chart\"><figcaption>{caption}</figcaption>\n{rows}{axis}</figure>\n")
}

fn bar(share: f64) -> String {
    format!("<i class=\"bar\" style=\"width:{:.2}%\"></i>", 100.0 * share)
}

fn mark(class: &str, share: f64) -> String {
    format!("<i class=\"{class}\" style=\"left:{:.2}%\"></i>", 100.0 * share)
}

fn throughput(table: &Table) -> String {
    let most = table.measured().flat_map(|figures| &figures.rounds).copied().fold(1.0, f64::max);
    let caption = "Operations a second: the median, with a tick for each round";
    chart(table, caption, "", |figures| {
        let rounds: String = figures.rounds.iter().map(|rate| mark("round", rate / most)).collect();
        let rate = figures.operations_per_second;
        let ratio =
            figures.first_is_faster_by.map(|[_, ratio, _]| format!(", the first is {ratio:.2}x"));
        let star = if figures.is_saturated() { "*" } else { "" };
        (bar(rate / most) + &rounds, format!("<b>{rate:.0}</b>{star}{}", ratio.unwrap_or_default()))
    })
}

fn memory(table: &Table) -> String {
    let most = table.measured().filter_map(|figures| figures.bytes_per_key).fold(1.0, f64::max);
    chart(table, "Bytes of memory a key", "", |figures| {
        let bytes = figures.bytes_per_key.unwrap_or_default();
        (bar(bytes / most), format!("<b>{bytes:.0}</b>"))
    })
}

fn latencies(table: &Table) -> String {
    let exponent = |micros: f64| micros.max(1.0).log10();
    let low =
        table.measured().map(|figures| exponent(figures.p50)).fold(f64::MAX, f64::min).floor();
    let high =
        table.measured().map(|figures| exponent(figures.p99_9)).fold(low + 1.0, f64::max).ceil();
    let share = |micros: f64| (exponent(micros) - low) / (high - low);
    let decades = || (low as i32..=high as i32).map(|power| 10f64.powi(power));
    let label = |micros: f64| {
        let name = latency(micros).replace(".0", "");
        format!("<span style=\"left:{:.2}%\">{name}</span>", 100.0 * share(micros))
    };
    let axis = format!("<span class=\"axis\">{}</span>", decades().map(label).collect::<String>());
    chart(table, "Latency: p50, p99 and p99.9", &axis, |figures| {
        let quantiles = [figures.p50, figures.p99, figures.p99_9];
        let (left, right) = (100.0 * share(figures.p50), 100.0 * share(figures.p99_9));
        let mut marks: String = decades().map(|micros| mark("grid", share(micros))).collect();
        marks += &format!(
            "<i class=\"range\" style=\"left:{left:.2}%;width:{:.2}%\"></i>",
            right - left
        );
        marks.extend(quantiles.map(|micros| mark("dot", share(micros))));
        let [p50, p99, p99_9] = quantiles.map(latency);
        (marks, format!("<b>{p50}</b>, {p99}, {p99_9}"))
    })
}
