//! The rounds of each workload.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_suite::console::{parse_time, show_progress};
use lockstep_suite::namespace::Namespace;
use lockstep_suite::run::LOST_DATA;
use lockstep_suite::text::printable;
use lockstep_suite::{Options, interrupt};
use wildmatch::WildMatch;

use crate::appends::Appends;
use crate::contender::{Contender, ContenderSpec};
use crate::engine::{Driver, Phase, Round};
use crate::keyed::Keyed;
use crate::live;
use crate::protocol::Protocol;
use crate::report::{self, CutDown, Figures, Outcome, Report, Row, Table};
use crate::values::Values;
use crate::workload::{Shape, WORKLOADS, Workload};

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
    treatment: &Options,
    mut show: impl FnMut(&dyn Display),
) -> Result<Report> {
    let workloads = options.workloads()?;
    let mut contenders =
        specs.iter().map(|it| Contender::new(it, treatment)).collect::<Result<Vec<_>>>()?;
    let live_targets = contenders.iter().filter(|it| it.server.is_live()).count();
    ensure!(
        live_targets == 0 || options.keys.is_none(),
        "--keys could exhaust a live server; add --disposable"
    );
    let mut report = Report::new(options.duration, options.rate);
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
    let left_behind: Vec<String> = contenders.iter_mut().flat_map(|it| it.server.close()).collect();
    let losses = contenders.iter().flat_map(|it| it.server.loss()).map(str::to_owned);
    report.problems = losses.chain(left_behind).collect();
    report.problems.iter().for_each(|problem| show(&format!("FAIL {}\n\n", printable(problem))));
    if live_targets > 0 {
        report.workloads.iter().for_each(|table| show(table));
    }
    ensure!(!interrupt::requested(), "interrupted");
    Ok(report)
}

fn has_lost_data(contenders: &[Contender]) -> bool {
    contenders.iter().any(|contender| contender.server.loss().is_some())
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
    drivers: Vec<Box<dyn Driver<'b> + 'b>>,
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

    fn run(&'b self, contenders: &mut [Contender]) -> Table {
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

    fn reason_to_skip(&self, contender: &Contender) -> Option<&'static str> {
        let needs_cas = matches!(self.workload.shape, Shape::Mix | Shape::Appends);
        if self.workload.keys == 0 {
            Some(NEEDS_DISPOSABLE)
        } else {
            (needs_cas && contender.protocol != Protocol::Wire)
                .then_some("a peer runs only get and set")
        }
    }

    fn speed(&'b self, contenders: &mut [Contender]) -> Vec<Outcome> {
        let enter = |(position, contender): (usize, &Contender)| {
            self.reason_to_skip(contender).map_or_else(|| Ok(self.enter(position, contender)), Err)
        };
        let mut entries: Vec<Result<Entry<'b>, &str>> =
            contenders.iter().enumerate().map(enter).collect();
        let BenchOptions { rounds, duration, rate, .. } = *self.options;
        // Round 0 warms up, and is dropped.
        for round in 0..=rounds {
            show_progress(&format!("{}: round {round} of {rounds}", self.workload.name));
            let duration = if round == 0 { duration / 4 } else { duration };
            for (contender, entry) in contenders.iter().zip(&mut entries) {
                let Ok(Entry { drivers, rounds }) = entry else { continue };
                let Ok(done) = rounds else { continue };
                if has_lost_data(contenders) {
                    *rounds = Err(anyhow!("stopped, as {LOST_DATA}"));
                    continue;
                }
                let before = contender.processor_time();
                match contender.run(drivers, Some(duration), rate) {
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
        let leave = |(contender, entry): (&mut Contender, Result<Entry<'b>, &str>)| {
            let Entry { mut drivers, rounds } =
                entry.map_err(|reason| Outcome::Skipped(reason.to_owned()))?;
            let verified = rounds.and_then(|rounds| {
                self.pass(contender, &mut drivers, Phase::Verify).map(|_| rounds)
            });
            let removed = self.pass(contender, &mut drivers, Phase::Remove);
            // What this too leaves on a live server is named when it is closed.
            let _ = contender.server.remove_leftovers();
            let outcome = match (verified, removed) {
                (verified, Ok(_)) => verified,
                (Ok(_), Err(error)) => Err(error.context("while deleting its keys")),
                (Err(error), Err(_)) => Err(anyhow!("{error:#}; and deleting its keys failed too")),
            };
            outcome.map_err(|error| contender.fail(error))
        };
        report::compare(contenders.iter_mut().zip(entries).map(leave).collect())
    }

    fn enter(&'b self, position: usize, contender: &Contender) -> Entry<'b> {
        // The keys of a disposable target are 12 bytes, as in the memory workloads. Two targets may
        // be one server.
        let prefix =
            if self.is_live { Namespace::fresh().prefix } else { format!("k{position:02}:") };
        let mut drivers = match self.workload.shape {
            Shape::Appends => Appends::drivers(&self.workload, &self.values, &prefix),
            _ => Keyed::drivers(
                &self.workload,
                &self.values,
                &prefix,
                self.workload.keys,
                contender.protocol,
            ),
        };
        let rounds = self.pass(contender, &mut drivers, Phase::Load).map(|_| Vec::new());
        Entry { drivers, rounds }
    }

    /// Runs a phase that ends by itself.
    fn pass(
        &self,
        contender: &Contender,
        drivers: &mut [Box<dyn Driver<'b> + 'b>],
        phase: Phase,
    ) -> Result<Round> {
        drivers.iter_mut().for_each(|driver| driver.begin(phase));
        contender.run(drivers, None, None)
    }

    /// Fills a fresh process: one that has freed memory before would reuse it unseen.
    fn memory(&'b self, contender: &mut Contender) -> Outcome {
        if self.workload.keys == 0 || contender.resident_bytes().is_none() {
            return Outcome::Skipped(
                "needs targets that Lockstep launches as processes, on Linux".to_owned(),
            );
        }
        show_progress(&format!("{}: {}", self.workload.name, contender.name));
        let mut fill = || {
            contender.restart()?;
            let mut drivers = Keyed::drivers(
                &self.workload,
                &self.values,
                "key:",
                self.workload.keys,
                contender.protocol,
            );
            let resident =
                |contender: &Contender| contender.resident_bytes().context("its process has gone");
            let before = resident(contender)?;
            let round = self.pass(contender, &mut drivers, Phase::Load)?;
            let bytes_per_key =
                resident(contender)?.saturating_sub(before) as f64 / self.workload.keys as f64;
            self.pass(contender, &mut drivers, Phase::Verify)?;
            contender.restart()?;
            Ok(Figures { bytes_per_key: Some(bytes_per_key), ..Figures::of(&[round]) }.into())
        };
        fill().map_or_else(|error| contender.fail(error), Outcome::Measured)
    }
}
