use std::collections::{BTreeMap, HashSet};
use std::fmt::{Display, Formatter, Result};

use super::{CaseResult, Failure, Report, Status};
use crate::requirements::Level;
use crate::text::printable;

/// One fault often fails many cases. Only so many are shown in full, each of another requirement.
const FULL_FAILURES: usize = 6;
const LISTED_FAILURES: usize = 40;

impl CaseResult {
    /// How the case ended, in one line.
    pub fn headline(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        match self.status {
            Status::Passed => "passed".to_owned(),
            Status::Failed => {
                self.failure.as_ref().map(|failure| failure.summary.clone()).unwrap_or_default()
            }
            Status::KnownFailure => format!("known failure: {reason}"),
            Status::UnexpectedPass => {
                "passes now; remove it from the known failures, or use --update-known-failures"
                    .to_owned()
            }
            Status::Skipped | Status::Unknown => reason.to_owned(),
        }
    }
}

impl Display for CaseResult {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        writeln!(out, "{}: {}", self.name, printable(&self.headline()))?;
        writeln!(
            out,
            "  {} ({}): {}",
            self.requirement.name, self.requirement.level, self.requirement.text
        )?;
        self.failure.iter().try_for_each(|failure| failure.fmt(out))
    }
}

/// Everything but the summary, indented.
impl Display for Failure {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        if !self.exchange.is_empty() {
            writeln!(out)?;
            self.exchange.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
            writeln!(out)?;
        }
        let details = self.details.iter().map(|(label, text)| (label.as_str(), text));
        let log = self.log.iter().map(|line| ("log", line));
        let places = self
            .location
            .iter()
            .map(|place| ("at", place))
            .chain(self.rerun.iter().map(|command| ("rerun", command)));
        details
            .chain(log)
            .chain(places)
            .try_for_each(|(label, text)| writeln!(out, "  {label:<9} {}", printable(text)))
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let seed = self.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
        writeln!(out, "lockstep {}: {}{seed}\n", self.suite, printable(&self.target))?;
        self.write_failures(out)?;
        self.write_counts(out)?;
        let verdict = ["conforms", "DOES NOT CONFORM", "COULD NOT BE JUDGED"]
            [usize::from(self.exit_status())];
        writeln!(
            out,
            "\n{verdict}: {} operations checked in {:.1} s",
            self.operations(),
            self.seconds
        )
    }
}

impl Report {
    fn write_failures(&self, out: &mut Formatter<'_>) -> Result {
        let mut failed: Vec<&CaseResult> = self.with_status(Status::Failed).collect();
        failed.sort_by_key(|case| case.requirement.level);
        let mut shown = HashSet::new();
        let (full, brief): (Vec<&CaseResult>, Vec<&CaseResult>) = failed
            .into_iter()
            .partition(|case| shown.len() < FULL_FAILURES && shown.insert(&case.requirement.name));
        full.iter().try_for_each(|case| writeln!(out, "FAIL {case}"))?;

        let brief = brief.into_iter().chain(self.with_status(Status::UnexpectedPass));
        let lines: Vec<String> = self
            .problems
            .iter()
            .cloned()
            .chain(brief.map(|case| format!("{}: {}", case.name, case.headline())))
            .collect();
        lines
            .iter()
            .take(LISTED_FAILURES)
            .try_for_each(|line| writeln!(out, "FAIL {}", printable(line)))?;
        match lines.len() {
            0 => Ok(()),
            1..=LISTED_FAILURES => writeln!(out),
            all => writeln!(
                out,
                "and {} more; --json and --junit hold every failure in full\n",
                all - LISTED_FAILURES
            ),
        }
    }

    fn write_counts(&self, out: &mut Formatter<'_>) -> Result {
        let labels = [
            (Status::Passed, "passed"),
            (Status::Failed, "failed"),
            (Status::UnexpectedPass, "passed unexpectedly"),
            (Status::KnownFailure, "failed as known"),
            (Status::Skipped, "left out"),
            (Status::Unknown, "not judged"),
        ];
        for level in [Level::Core, Level::Php, Level::Robust] {
            let counts = labels.map(|(status, label)| {
                (
                    self.with_status(status).filter(|case| case.requirement.level == level).count(),
                    label,
                )
            });
            let counts: Vec<String> = counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, label)| format!("{count} {label}"))
                .collect();
            if !counts.is_empty() {
                writeln!(out, "{level:<7} {}", counts.join(", "))?;
            }
        }
        let mut reasons: BTreeMap<String, usize> = BTreeMap::new();
        for case in self.with_status(Status::Skipped).chain(self.with_status(Status::Unknown)) {
            *reasons.entry(case.headline()).or_default() += 1;
        }
        reasons
            .iter()
            .try_for_each(|(reason, count)| writeln!(out, "{count} {}", printable(reason)))
    }
}
