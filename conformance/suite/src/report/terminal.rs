//! The form for a terminal. The alternate flag, `{:#}`, adds colour.

use std::fmt::{Display, Formatter, Result};
use std::io::Write;

use anstyle::{AnsiColor, Style};

use super::overview::{VERDICTS, problems};
use super::tally::Tally;
use crate::run::{CaseResult, Fact, Failure, Finding, Partial, Report, Role, Status};
use crate::text::{abbreviate, printable};
use crate::vector::Requirement;

/// So many findings are shown in full.
const FULL_FINDINGS: usize = 12;
const NAMED_PER_GROUP: usize = 6;

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

fn paint(out: &Formatter<'_>, style: Style, text: &str) -> String {
    if out.alternate() { format!("{style}{text}{style:#}") } else { text.to_owned() }
}

impl Display for CaseResult {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        writeln!(out, "{}: {}", self.name, printable(&self.headline()))?;
        write_rule(out, self.requirement)?;
        self.failure.iter().try_for_each(|failure| failure.fmt(out))
    }
}

fn write_rule(
    out: &mut Formatter<'_>,
    Requirement { name, level, rule, .. }: &Requirement,
) -> Result {
    writeln!(out, "  {name} ({level}): {rule}")
}

/// Everything but the summary, indented.
impl Display for Failure {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        if !self.exchange.is_empty() {
            writeln!(out)?;
            self.exchange
                .iter()
                .try_for_each(|line| writeln!(out, "    {}", printable(&line.line())))?;
            writeln!(out)?;
        }
        self.facts().try_for_each(|Fact(label, role, shown)| {
            let style = match role {
                Role::Expected => GOOD,
                Role::Actual => BAD,
                _ => Style::new(),
            };
            writeln!(out, "  {label:<9} {}", paint(out, style, &printable(&shown.text)))
        })
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let findings = self.findings();
        match &self.loss {
            Some(loss) => {
                writeln!(out, "{} {}\n", paint(out, BAD.bold(), "FAIL"), printable(loss))?
            }
            None if findings.is_empty() => {}
            None => writeln!(out, "{}\n", paint(out, BAD.bold(), &problems(findings.len())))?,
        }
        let seed = self.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
        writeln!(out, "lockstep {}: {}{seed}", self.suite, printable(&self.target))?;
        self.setup.iter().try_for_each(|fact| writeln!(out, "  {}", printable(fact)))?;
        writeln!(out)?;
        for (index, finding) in findings.iter().skip(self.loss.iter().count()).enumerate() {
            write!(out, "{} ", paint(out, BAD.bold(), "FAIL"))?;
            let name =
                finding.cases.first().map(|case| format!("{}: ", case.name)).unwrap_or_default();
            writeln!(
                out,
                "{}",
                paint(out, Style::new().bold(), &(name + &printable(&finding.summary)))
            )?;
            if index < FULL_FINDINGS {
                Body(finding).fmt(out)?;
            }
            writeln!(out)?;
        }
        for case in self.with_status(Status::Allowed) {
            let how = abbreviate(&printable(&case.headline()), 160);
            writeln!(out, "{} {}: {how}", paint(out, DOUBTFUL, "ALLOWED"), case.name)?;
        }
        Tally::by_level(&self.cases)
            .try_for_each(|(level, tally)| writeln!(out, "{level:<7} {tally}"))?;
        self.remarks().iter().try_for_each(|remark| writeln!(out, "{}", printable(remark)))?;
        let style = [GOOD, BAD, DOUBTFUL][usize::from(self.exit_status())].bold();
        let partial = self.partial.as_ref().map(|it| format!(". {it}")).unwrap_or_default();
        writeln!(
            out,
            "\n{}: {}{partial}",
            paint(out, style, VERDICTS[usize::from(self.exit_status())]),
            effort(self)
        )
    }
}

impl Report {
    /// Writes the terminal form to standard output, in colour only if that is a terminal.
    pub fn print(&self) {
        // A reader that has gone, such as `head`, must not change the exit status.
        let _ = anstream::stdout().write_all(format!("{self:#}").as_bytes());
    }
}

impl Display for Partial {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let (unjudged, all, in_part) =
            (self.unjudged.len(), self.requirements, self.judged_in_part.len());
        write!(
            out,
            "This verdict is partial, as the server is live: {unjudged} of {all} requirements could not be judged, and {in_part} more only in part. To judge them, run a copy of the server and pass --disposable."
        )
    }
}

pub(super) fn effort(report: &Report) -> String {
    format!("{} operations checked in {:.1} s", report.operations(), report.seconds)
}

/// What stands below a finding's title.
pub(super) struct Body<'f>(pub &'f Finding<'f>);

impl Display for Body<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let Finding { requirement, cause, mistake, cases, .. } = self.0;
        requirement.iter().try_for_each(|requirement| write_rule(out, requirement))?;
        cases.iter().take(1).flat_map(|case| &case.failure).try_for_each(|it| it.fmt(out))?;
        mistake.iter().try_for_each(|mistake| writeln!(out, "  hint      {mistake}"))?;
        let others = cases.get(1..).unwrap_or_default();
        let mut names =
            Vec::from_iter(others.iter().take(NAMED_PER_GROUP).map(|it| it.name.clone()));
        if others.len() > NAMED_PER_GROUP {
            names.push(format!("and {} more", others.len() - NAMED_PER_GROUP));
        }
        let shared = cause.map(|cause| format!(" (all have: {cause})")).unwrap_or_default();
        if names.is_empty() {
            Ok(())
        } else {
            writeln!(out, "  likewise  {}{shared}", names.join(", "))
        }
    }
}
