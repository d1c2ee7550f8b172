//! Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

/// A page of metrics, as it is written.
#[derive(Debug, Default)]
pub struct Metrics(pub(crate) String);

impl Metrics {
    /// Adds a counter if `name` ends in `_total`, and otherwise a gauge.
    pub fn plain(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, help, None);
        let _ = writeln!(self.0, "lockstep_{name} {value}");
    }

    /// The same, with a sample for each value of `label`.
    pub fn by(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (impl Display, u64)>,
    ) {
        self.family(name, help, None);
        for (which, value) in samples {
            let which = which.to_string().replace('\\', r"\\").replace('"', "\\\"");
            let _ = writeln!(self.0, "lockstep_{name}{{{label}=\"{which}\"}} {value}");
        }
    }

    /// `per_unit` of what `histogram` counts make one unit of the metric.
    pub(crate) fn histogram(
        &mut self,
        name: &str,
        help: &str,
        histogram: &Histogram,
        per_unit: f64,
    ) {
        self.family(name, help, Some("histogram"));
        let bounds = histogram.bounds.iter().map(|bound| (*bound as f64 / per_unit).to_string());
        let mut count = 0;
        for (bound, bucket) in bounds.chain(["+Inf".to_owned()]).zip(&histogram.buckets) {
            count += bucket.load(Relaxed);
            let _ = writeln!(self.0, "lockstep_{name}_bucket{{le=\"{bound}\"}} {count}");
        }
        let sum = histogram.sum.load(Relaxed) as f64 / per_unit;
        let _ = writeln!(self.0, "lockstep_{name}_sum {sum}\nlockstep_{name}_count {count}");
    }

    fn family(&mut self, name: &str, help: &str, kind: Option<&str>) {
        let kind = kind.unwrap_or(if name.ends_with("_total") { "counter" } else { "gauge" });
        let _ = writeln!(self.0, "# HELP lockstep_{name} {help}\n# TYPE lockstep_{name} {kind}");
    }
}

#[derive(Debug)]
pub(crate) struct Histogram {
    /// The most that each bucket but the last takes.
    bounds: Vec<u64>,
    buckets: Vec<AtomicU64>,
    sum: AtomicU64,
}

impl Histogram {
    /// Its bounds start at `least`, and each is four times the one before.
    pub fn new(least: u64, count: u32) -> Self {
        Histogram {
            bounds: (0..count).map(|step| least << (2 * step)).collect(),
            buckets: (0..=count).map(|_| AtomicU64::new(0)).collect(),
            sum: AtomicU64::new(0),
        }
    }

    pub fn observe(&self, value: u64, times: u64) {
        self.buckets[self.bounds.partition_point(|bound| *bound < value)].fetch_add(times, Relaxed);
        self.sum.fetch_add(value * times, Relaxed);
    }
}

/// Now, as a metric gives a time.
pub(crate) fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}
