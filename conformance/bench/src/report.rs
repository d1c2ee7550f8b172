//! The figures of a benchmark, and their form for a terminal.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::engine::Round;
use lockstep_suite::text::printable;

/// Above this share of a core, the generator may be what limits the result.
const SATURATED: f64 = 0.95;
pub(super) const SATURATED_NOTE: &str =
    "* the generator was hardly ever idle, so this target may be faster than it shows";

/// A whole run.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version of the JSON form.
    pub format: u32,
    /// The length of a round.
    pub round_seconds: f64,
    /// The operations a second that were asked for, if the rate was fixed.
    pub rate: Option<u32>,
    /// In the order in which they ran.
    pub workloads: Vec<Table>,
    /// That a live server lost its data, which ended the run, or keeps some of the run's keys.
    pub problems: Vec<String>,
}

/// One workload on every target.
#[derive(Debug, Clone, Serialize)]
pub struct Table {
    pub name: &'static str,
    pub description: &'static str,
    pub keys: usize,
    pub cut_down: Option<CutDown>,
    pub rows: Vec<Row>,
}

/// What is left of a workload when a target is live.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct CutDown {
    /// How many connections it had.
    pub connections: usize,
    /// The bytes of its longest value.
    pub longest_value: usize,
}

/// One workload on one target.
#[derive(Debug, Clone, Serialize)]
pub struct Row {
    pub target: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// How a workload ended on a target.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Every reply was right.
    Measured(Box<Figures>),
    /// It did not run, for this reason.
    Skipped(String),
    /// A reply was wrong or missing, so there are no figures.
    Failed(String),
}

/// What was measured. Latencies are in microseconds, over all rounds.
#[derive(Debug, Clone, Serialize)]
pub struct Figures {
    /// The median of `rounds`.
    pub operations_per_second: f64,
    /// Operations a second in each round.
    pub rounds: Vec<f64>,
    /// The first target's rate over this one's, round by round: the least, the median, the most.
    pub first_is_faster_by: Option<[f64; 3]>,
    pub p50: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub max: f64,
    /// The share of one core that the generator used, unless the rate was fixed.
    pub generator_load: Option<f64>,
    /// A launched target's processor time for one operation, in microseconds. It holds even where
    /// the generator limits the rate.
    pub processor_time: Option<f64>,
    /// Growth of resident memory, in the memory workloads.
    pub bytes_per_key: Option<f64>,
}

impl Report {
    pub(super) fn new(round: Duration, rate: Option<u32>) -> Self {
        Report {
            format: 1,
            round_seconds: round.as_secs_f64(),
            rate,
            workloads: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// 0 if every reply was right, 1 if one was not, 2 if nothing could be measured.
    pub fn exit_status(&self) -> u8 {
        let outcomes =
            || self.workloads.iter().flat_map(|table| &table.rows).map(|row| &row.outcome);
        if !self.problems.is_empty()
            || outcomes().any(|outcome| matches!(outcome, Outcome::Failed(_)))
        {
            1
        } else if outcomes().all(|outcome| matches!(outcome, Outcome::Skipped(_))) {
            2
        } else {
            0
        }
    }
}

impl Table {
    pub(super) fn measured(&self) -> impl DoubleEndedIterator<Item = &Figures> {
        self.rows.iter().filter_map(|row| match &row.outcome {
            Outcome::Measured(figures) => Some(&**figures),
            _ => None,
        })
    }

    pub(super) fn subtitle(&self) -> String {
        let keys = if self.keys > 1 { format!("; {} keys", self.keys) } else { String::new() };
        let cut_down = self.cut_down.map(|CutDown { connections, longest_value }| {
            format!("; on a live server, connections: {connections}, longest value: {longest_value} bytes")
        });
        format!("{}{}{keys}", self.description, cut_down.unwrap_or_default())
    }
}

impl Figures {
    pub(super) fn is_saturated(&self) -> bool {
        self.generator_load > Some(SATURATED)
    }

    pub(super) fn ratio(&self) -> Option<String> {
        let [least, median, most] = self.first_is_faster_by?;
        Some(format!("{median:.2}x ({least:.2} to {most:.2})"))
    }

    /// `rounds` must not be empty.
    pub(super) fn of(rounds: &[Round]) -> Self {
        let rates: Vec<f64> = rounds
            .iter()
            .map(|round| round.operations as f64 / round.elapsed.as_secs_f64())
            .collect();
        let mut latencies = rounds[0].latencies.clone();
        rounds[1..].iter().for_each(|round| latencies += &round.latencies);
        let [p50, p99, p99_9, max] =
            [0.5, 0.99, 0.999, 1.0].map(|share| latencies.value_at_quantile(share) as f64 / 1e3);
        let loads: Option<Vec<f64>> =
            rounds.iter().map(|round| Some(round.busy?.div_duration_f64(round.elapsed))).collect();
        let target_busy: Option<Duration> = rounds.iter().map(|round| round.target_busy).sum();
        let operations: u64 = rounds.iter().map(|round| round.operations).sum();
        Figures {
            processor_time: target_busy.map(|busy| busy.as_secs_f64() * 1e6 / operations as f64),
            operations_per_second: spread(rates.iter().copied())[1],
            rounds: rates,
            first_is_faster_by: None,
            p50,
            p99,
            p99_9,
            max,
            generator_load: loads.map(|loads| spread(loads.into_iter())[1]),
            bytes_per_key: None,
        }
    }
}

/// Each target's figures, with its ratio to the first.
pub(super) fn compare(targets: Vec<Result<Vec<Round>, Outcome>>) -> Vec<Outcome> {
    let measure = |rounds: Result<Vec<Round>, Outcome>| {
        rounds.map_or_else(|other| other, |rounds| Outcome::Measured(Figures::of(&rounds).into()))
    };
    let mut outcomes: Vec<Outcome> = targets.into_iter().map(measure).collect();
    if let [Outcome::Measured(first), others @ ..] = &mut outcomes[..] {
        for other in others {
            let Outcome::Measured(other) = other else { continue };
            let ratios = first.rounds.iter().zip(&other.rounds).map(|(first, other)| first / other);
            other.first_is_faster_by = Some(spread(ratios));
        }
    }
    outcomes
}

/// The least, the median and the most.
fn spread(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = figures.collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    [sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]]
}

pub(super) fn latency(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros:.0} µs"),
        ..1e6 => format!("{:.1} ms", micros / 1e3),
        _ => format!("{:.1} s", micros / 1e6),
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.rows.iter().map(|row| printable(&row.target)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let line = |out: &mut fmt::Formatter<'_>, name: &str, cells: [&str; 9]| {
            let [rate, spread, p50, p99, p99_9, max, cost, load, last] = cells;
            let text = format!(
                "  {name:width$} {rate:>9} {spread:>6} {p50:>8} {p99:>8} {p99_9:>8} {max:>8} {cost:>10} {load:>9}  {last}"
            );
            writeln!(out, "{}", text.trim_end())
        };
        writeln!(out, "{}: {}", self.name, self.subtitle())?;
        if let Some(figures) = self.measured().next_back() {
            let last = match figures {
                Figures { bytes_per_key: Some(_), .. } => "bytes a key".to_owned(),
                Figures { first_is_faster_by: Some(_), .. } => format!("{} is", names[0]),
                _ => String::new(),
            };
            line(
                out,
                "",
                ["ops/s", "spread", "p50", "p99", "p99.9", "max", "CPU an op", "generator", &last],
            )?;
        }
        for (row, name) in self.rows.iter().zip(&names) {
            let figures = match &row.outcome {
                Outcome::Measured(figures) => figures,
                Outcome::Skipped(reason) => {
                    writeln!(out, "  {name:width$} {reason}")?;
                    continue;
                }
                Outcome::Failed(cause) => {
                    writeln!(out, "  {name:width$} FAILED: {}", printable(cause))?;
                    continue;
                }
            };
            let [least, median, most] = spread(figures.rounds.iter().copied());
            let spread = if most > least {
                format!("±{:.0}%", (most - least) / median * 50.0)
            } else {
                String::new()
            };
            let [p50, p99, p99_9, max] =
                [figures.p50, figures.p99, figures.p99_9, figures.max].map(latency);
            let cost = figures.processor_time.map(|it| format!("{it:.2} µs")).unwrap_or_default();
            let mark = if figures.is_saturated() { "*" } else { " " };
            let load = figures
                .generator_load
                .map(|load| format!("{:.0}%{mark}", load * 100.0))
                .unwrap_or_default();
            let last = figures
                .bytes_per_key
                .map(|bytes| format!("{bytes:.0}"))
                .or(figures.ratio())
                .unwrap_or_default();
            line(
                out,
                name,
                [&format!("{median:.0}"), &spread, &p50, &p99, &p99_9, &max, &cost, &load, &last],
            )?;
        }
        if self.measured().any(Figures::is_saturated) {
            writeln!(out, "  {SATURATED_NOTE}")?;
        }
        writeln!(out)
    }
}
