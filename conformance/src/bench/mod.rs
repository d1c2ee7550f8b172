//! `lockstep bench`: the same workloads on several servers, in alternating rounds.

mod appends;
mod batch;
mod charts;
mod contender;
mod engine;
mod forms;
mod keyed;
mod live;
mod protocol;
mod report;
mod values;
mod workload;

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use wildmatch::WildMatch;

use crate::interrupt;
use crate::namespace::Namespace;
use crate::suite::{LOST_DATA, show_progress};
use crate::text::printable;
use crate::wire::session::{SessionOptions, parse_time};
use appends::Appends;
use contender::Contender;
pub use contender::{BENCH_TARGET_HELP, ContenderSpec};
use engine::{Pace, Round, Script};
use keyed::{Keyed, Phase};
use protocol::Protocol;
pub use report::{CutDown, Figures, Outcome, Report, Row, Table};
use values::Values;
use workload::{Shape, WORKLOADS, Workload};

const NEEDS_DISPOSABLE: &str = "left out, as it could exhaust a live server; --disposable runs it";

/// The options of `lockstep bench`.
#[derive(Debug, Clone, clap::Args)]
pub struct BenchOptions {
    /// Run only these workloads: names, or patterns with `*`
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub filter: Vec<String>,
    /// How many rounds each target gets of each workload
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// The length of a round
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = parse_time)]
    pub duration: Duration,
    /// Start N operations a second, and count latency from when each was due [default: as fast as replies come]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Use N keys in the `small` and `memory` workloads. Not on a live target
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(100..100_000_000))]
    pub keys: Option<u32>,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub session: SessionOptions,
}

impl BenchOptions {
    fn workloads(&self) -> Result<Vec<&'static Workload>> {
        let names = |pattern: &String, workload: &Workload| {
            WildMatch::new(pattern.trim()).matches(workload.name)
        };
        for pattern in &self.filter {
            let is_used = WORKLOADS.iter().any(|workload| names(pattern, workload));
            ensure!(is_used, "--filter {pattern:?} matches no workload; --list shows them");
        }
        let is_selected = |workload: &&Workload| {
            self.filter.is_empty() || self.filter.iter().any(|pattern| names(pattern, workload))
        };
        Ok(WORKLOADS.iter().filter(is_selected).collect())
    }

    /// The text of `--list`.
    pub fn listing(&self) -> Result<String> {
        let line = |workload: &Workload| format!("{:18}{}\n", workload.name, workload.description);
        Ok(self.workloads()?.into_iter().map(line).collect())
    }
}

/// Measures `targets`, and hands each workload's table to `show` as soon as it is complete. With a
/// live target the tables wait until the end, so that a loss of its data is the first thing shown.
pub fn bench(
    specs: &[ContenderSpec],
    options: &BenchOptions,
    mut show: impl FnMut(&dyn Display),
) -> Result<Report> {
    let workloads = options.workloads()?;
    let start = |spec: &ContenderSpec| spec.start(&options.session);
    let mut targets = specs.iter().map(start).collect::<Result<Vec<_>>>()?;
    let enter = |(spec, target)| Contender::new(spec, target, &options.session);
    let mut contenders = specs.iter().zip(&mut targets).map(enter).collect::<Result<Vec<_>>>()?;
    let live_targets = contenders.iter().filter(|it| it.session.is_live()).count();
    ensure!(
        live_targets == 0 || options.keys.is_none(),
        "--keys could exhaust a live server; add --disposable"
    );
    let mut report = Report::new(options);
    for workload in workloads {
        let table = Bench::new(*workload, options, live_targets).run(&mut contenders);
        show_progress("");
        if interrupt::requested() {
            break;
        }
        if live_targets == 0 {
            show(&table);
        }
        report.workloads.push(table);
        if has_lost_data(&contenders) {
            break;
        }
    }
    let left_behind: Vec<String> =
        contenders.iter_mut().flat_map(|it| it.session.close()).collect();
    let losses = contenders.iter().flat_map(|it| it.session.loss()).map(str::to_owned);
    report.problems = losses.chain(left_behind).collect();
    report.problems.iter().for_each(|problem| show(&format!("FAIL {}\n\n", printable(problem))));
    if live_targets > 0 {
        report.workloads.iter().for_each(|table| show(table));
    }
    ensure!(!interrupt::requested(), "interrupted");
    Ok(report)
}

fn has_lost_data(contenders: &[Contender<'_>]) -> bool {
    contenders.iter().any(|contender| contender.session.loss().is_some())
}

/// One workload, made ready for any target.
struct Bench<'b> {
    /// With no keys, if nothing of it fits a live target.
    workload: Workload,
    options: &'b BenchOptions,
    is_live: bool,
    values: Values,
}

/// One target's share of a workload.
struct Entry<'b> {
    scripts: Vec<Box<dyn Script<'b> + 'b>>,
    rounds: Result<Vec<Round>>,
}

impl<'b> Bench<'b> {
    fn new(mut workload: Workload, options: &'b BenchOptions, live_targets: usize) -> Self {
        let (mut values, is_live) = ((workload.values)(), live_targets > 0);
        if is_live {
            let nothing = Workload { keys: 0, ..workload };
            workload = live::cut_down(workload, &mut values, live_targets).unwrap_or(nothing);
        } else if let Some(keys) = options.keys.filter(|_| workload.scales()) {
            workload.keys = keys as usize;
        }
        Bench { workload, options, is_live, values }
    }

    fn run(&'b self, contenders: &mut [Contender<'_>]) -> Table {
        let outcomes = match self.workload.shape {
            Shape::Memory => {
                contenders.iter_mut().map(|contender| self.memory(contender)).collect()
            }
            _ => self.speed(contenders),
        };
        let rows = contenders
            .iter()
            .zip(outcomes)
            .map(|(contender, outcome)| Row { target: contender.name.clone(), outcome });
        Table {
            name: self.workload.name,
            description: self.workload.description,
            keys: self.workload.keys,
            cut_down: (self.is_live && self.workload.keys > 0).then(|| CutDown {
                connections: self.workload.connections,
                longest_value: self.values.iter().map(|it| it.text.len()).max().unwrap_or(0),
            }),
            rows: rows.collect(),
        }
    }

    fn reason_to_skip(&self, contender: &Contender<'_>) -> Option<&'static str> {
        let needs_cas = matches!(self.workload.shape, Shape::Mix | Shape::Appends);
        if self.workload.keys == 0 {
            Some(NEEDS_DISPOSABLE)
        } else {
            (needs_cas && contender.protocol != Protocol::Wire)
                .then_some("a peer runs only get and set")
        }
    }

    fn speed(&'b self, contenders: &mut [Contender<'_>]) -> Vec<Outcome> {
        let enter = |(position, contender): (usize, &Contender<'_>)| {
            self.reason_to_skip(contender).map_or_else(|| Ok(self.enter(position, contender)), Err)
        };
        let mut entries: Vec<Result<Entry<'b>, &str>> =
            contenders.iter().enumerate().map(enter).collect();
        let BenchOptions { rounds, duration, rate, .. } = *self.options;
        let timeout = self.options.session.timeout;
        // Round 0 warms up, and is dropped.
        for round in 0..=rounds {
            show_progress(&format!("{}: round {round} of {rounds}", self.workload.name));
            let duration = if round == 0 { duration / 4 } else { duration };
            let pace = Pace { duration: Some(duration), rate, timeout };
            for (contender, entry) in contenders.iter().zip(&mut entries) {
                let Ok(Entry { scripts, rounds }) = entry else { continue };
                let Ok(done) = rounds else { continue };
                if has_lost_data(contenders) {
                    *rounds = Err(anyhow!("stopped, as {LOST_DATA}"));
                    continue;
                }
                let before = contender.processor_time();
                match contender.run(scripts, pace) {
                    Ok(_) if round == 0 => {}
                    Ok(measured) => {
                        let times = contender.processor_time().zip(before);
                        let target_busy = times.and_then(|(now, before)| now.checked_sub(before));
                        done.push(Round { target_busy, ..measured });
                    }
                    Err(error) => *rounds = Err(error),
                }
            }
        }
        let leave = |(contender, entry): (&mut Contender<'_>, Result<Entry<'b>, &str>)| {
            let Entry { mut scripts, rounds } =
                entry.map_err(|reason| Outcome::Skipped(reason.to_owned()))?;
            let verified = rounds.and_then(|rounds| {
                self.pass(contender, &mut scripts, Phase::Verify).map(|_| rounds)
            });
            let removed = self.pass(contender, &mut scripts, Phase::Remove);
            // What this too leaves on a live server is named when its session closes.
            let _ = contender.session.remove_leftovers();
            let outcome = match (verified, removed) {
                (verified, Ok(_)) => verified,
                (Ok(_), Err(error)) => Err(error.context("while deleting its keys")),
                (Err(error), Err(_)) => Err(anyhow!("{error:#}; and deleting its keys failed too")),
            };
            outcome.map_err(|error| contender.fail(error))
        };
        report::compare(contenders.iter_mut().zip(entries).map(leave).collect())
    }

    fn enter(&'b self, position: usize, contender: &Contender<'_>) -> Entry<'b> {
        // The keys of a disposable target are 12 bytes, as in the memory workloads. Two targets may
        // be one server.
        let prefix =
            if self.is_live { Namespace::fresh().prefix } else { format!("k{position:02}:") };
        let mut scripts = match self.workload.shape {
            Shape::Appends => Appends::scripts(&self.workload, &self.values, &prefix),
            _ => Keyed::scripts(
                &self.workload,
                &self.values,
                &prefix,
                self.workload.keys,
                contender.protocol,
            ),
        };
        let rounds = self.pass(contender, &mut scripts, Phase::Load).map(|_| Vec::new());
        Entry { scripts, rounds }
    }

    /// Runs a phase that ends by itself.
    fn pass(
        &self,
        contender: &Contender<'_>,
        scripts: &mut [Box<dyn Script<'b> + 'b>],
        phase: Phase,
    ) -> Result<Round> {
        scripts.iter_mut().for_each(|script| script.begin(phase));
        let timeout = self.options.session.timeout;
        let pace = Pace { duration: None, rate: None, timeout };
        contender.run(scripts, pace)
    }

    /// Fills a fresh process: one that has freed memory before would reuse it unseen.
    fn memory(&'b self, contender: &mut Contender<'_>) -> Outcome {
        if self.workload.keys == 0 || contender.resident_bytes().is_none() {
            return Outcome::Skipped(
                "needs targets that Lockstep launches as processes, on Linux".to_owned(),
            );
        }
        show_progress(&format!("{}: {}", self.workload.name, contender.name));
        let mut fill = || {
            contender.restart()?;
            let mut scripts = Keyed::scripts(
                &self.workload,
                &self.values,
                "key:",
                self.workload.keys,
                contender.protocol,
            );
            let resident = |contender: &Contender<'_>| {
                contender.resident_bytes().context("its process has gone")
            };
            let before = resident(contender)?;
            let round = self.pass(contender, &mut scripts, Phase::Load)?;
            let bytes_per_key =
                resident(contender)?.saturating_sub(before) as f64 / self.workload.keys as f64;
            self.pass(contender, &mut scripts, Phase::Verify)?;
            contender.restart()?;
            Ok(Figures { bytes_per_key: Some(bytes_per_key), ..Figures::of(&[round]) }.into())
        };
        fill().map_or_else(|error| contender.fail(error), Outcome::Measured)
    }
}
