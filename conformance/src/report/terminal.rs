use std::collections::BTreeMap;
use std::fmt::{Display, Formatter, Result};

use super::{CaseResult, Failure, Report, Status};
use crate::requirements::Level;
use crate::text::{abbreviate, printable};

/// One fault often fails many cases. The first of each group is shown in full, for so many groups.
const FULL_FAILURES: usize = 8;
const NAMED_PER_GROUP: usize = 6;

impl CaseResult {
    fn cause(&self) -> &str {
        self.failure
            .as_ref()
            .and_then(|failure| failure.cause.as_deref())
            .unwrap_or(&self.requirement.name)
    }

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
            Status::Allowed | Status::Skipped | Status::Unknown => reason.to_owned(),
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
        for case in self.with_status(Status::Allowed) {
            writeln!(
                out,
                "ALLOWED {}: {}",
                case.name,
                abbreviate(&printable(&case.headline()), 160)
            )?;
        }
        self.write_counts(out)?;
        self.notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))?;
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
    /// Failures that probably have one cause, the most basic and then the shortest first.
    fn failure_groups(&self) -> Vec<Vec<&CaseResult>> {
        let mut failed: Vec<&CaseResult> = self.with_status(Status::Failed).collect();
        failed.sort_by_key(|case| {
            (case.requirement.level, case.failure.as_ref().map(|failure| failure.exchange.len()))
        });
        let mut groups: Vec<Vec<&CaseResult>> = Vec::new();
        for case in failed {
            match groups.iter_mut().find(|group| group[0].cause() == case.cause()) {
                Some(group) => group.push(case),
                None => groups.push(vec![case]),
            }
        }
        groups
    }

    fn write_failures(&self, out: &mut Formatter<'_>) -> Result {
        for (index, group) in self.failure_groups().iter().enumerate() {
            let (first, others) = (group[0], &group[1..]);
            if index < FULL_FAILURES {
                write!(out, "FAIL {first}")?;
            } else {
                writeln!(out, "FAIL {}: {}", first.name, printable(&first.headline()))?;
            }
            let mut names: Vec<String> =
                others.iter().take(NAMED_PER_GROUP).map(|case| case.name.clone()).collect();
            names.extend(
                (others.len() > NAMED_PER_GROUP)
                    .then(|| format!("and {} more", others.len() - NAMED_PER_GROUP)),
            );
            if !names.is_empty() {
                writeln!(out, "  {:<9} {}", "likewise", names.join(", "))?;
            }
            writeln!(out)?;
        }
        let fixed = self
            .with_status(Status::UnexpectedPass)
            .map(|case| format!("{}: {}", case.name, case.headline()));
        self.problems
            .iter()
            .cloned()
            .chain(fixed)
            .try_for_each(|line| writeln!(out, "FAIL {}\n", printable(&line)))
    }

    fn write_counts(&self, out: &mut Formatter<'_>) -> Result {
        let labels = [
            (Status::Passed, "passed"),
            (Status::Allowed, "differ as allowed"),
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
