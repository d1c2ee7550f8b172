//! Lists of known failures: one case name or pattern a line, then its reason.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use wildmatch::WildMatch;

use super::case::Case;
use super::result::{CaseResult, Status};
use crate::vector::{FORMAT_VERSION, Line, Source, replace_file};

const FORMAT: &str = "lockstep-known-failures";

/// A list of known failures. The default is empty.
#[derive(Debug)]
pub struct KnownFailures {
    source: Source,
    entries: Vec<(WildMatch, Line)>,
}

impl Default for KnownFailures {
    fn default() -> Self {
        KnownFailures {
            source: Source { name: String::new(), text: format!("{FORMAT} {FORMAT_VERSION}\n") },
            entries: Vec::new(),
        }
    }
}

impl KnownFailures {
    /// Reads a list.
    pub fn parse(source: Source) -> Result<Self> {
        let lines = source.lines(FORMAT)?;
        if let Some(bare) = lines.iter().find(|line| line.rest.is_empty()) {
            return Err(source.error(bare, "a known failure needs a reason after its name"));
        }
        Ok(KnownFailures {
            entries: lines.into_iter().map(|line| (WildMatch::new(&line.word), line)).collect(),
            source,
        })
    }

    /// Why `case` is known to fail, if it is.
    pub fn reason(&self, case: &str) -> Option<&str> {
        self.entries.iter().find(|(pattern, _)| pattern.matches(case)).map(|(_, line)| &*line.rest)
    }

    /// A complaint for each line that matches no case of `catalogue`.
    pub fn stale(&self, catalogue: &[Case]) -> Vec<String> {
        let stale = self
            .entries
            .iter()
            .filter(|(pattern, _)| !catalogue.iter().any(|case| pattern.matches(&case.name)));
        stale
            .map(|(_, line)| {
                self.source.error(line, format!("{} matches no case", line.word)).to_string()
            })
            .collect()
    }

    /// Writes the list as `results` found things. Comments, reasons and cases that did not run stay.
    pub fn save_updated(
        &self,
        path: &Path,
        catalogue: &[Case],
        results: &[CaseResult],
    ) -> Result<()> {
        let fixed: HashSet<&str> = results
            .iter()
            .filter(|result| result.status == Status::UnexpectedPass)
            .map(|result| &*result.name)
            .collect();
        let mut lines = Vec::new();
        for (text, number) in self.source.text.lines().zip(1..) {
            let Some((pattern, entry)) =
                self.entries.iter().find(|(_, entry)| entry.number == number)
            else {
                lines.push(text.to_owned());
                continue;
            };
            let matched =
                catalogue.iter().map(|case| &*case.name).filter(|name| pattern.matches(name));
            let (gone, staying): (Vec<&str>, Vec<&str>) =
                matched.partition(|name| fixed.contains(name));
            if gone.is_empty() && !staying.is_empty() {
                lines.push(text.to_owned());
            } else {
                lines.extend(staying.iter().map(|name| format!("{name}  {}", entry.rest)));
            }
        }
        let mut added = HashSet::new();
        for result in results.iter().filter(|result| result.status == Status::Failed) {
            let pattern = pattern_for(&result.name, catalogue);
            if let Some(failure) = result.failure.as_ref().filter(|_| added.insert(pattern.clone()))
            {
                lines.push(format!("{pattern}  {}", failure.summary));
            }
        }
        replace_file(path, &(lines.join("\n") + "\n"))
    }
}

/// How to list the case `name`. Where a whole group is random, one fault fails other cases of it in
/// each run, so a list of today's would fail tomorrow's gate.
fn pattern_for(name: &str, catalogue: &[Case]) -> String {
    let group = name.rfind('/').map(|slash| &name[..=slash]).filter(|group| {
        let mut members = catalogue.iter().filter(|case| case.name.starts_with(group));
        members.clone().count() > 1 && members.all(|case| case.is_random)
    });
    group.map_or_else(|| name.to_owned(), |group| format!("{group}*"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::run::{Failure, Outcome, Run, Subject, Verdict};
    use crate::{Options, Target};

    #[test]
    fn an_accepted_fault_may_show_in_other_generated_cases_until_it_is_fixed() {
        let folder = tempfile::TempDir::new().unwrap();
        let catalogue = Target::server("localhost:1").unwrap().cases(&Options::default()).unwrap();
        let gate = |failing: &[&str], update_known_failures: bool| {
            let known_failures = Some(folder.path().join("known.txt"));
            let options = Options { known_failures, update_known_failures, ..Default::default() };
            let mut run = Run::start(Subject::default(), &options, catalogue.clone()).unwrap();
            for case in &catalogue {
                let verdict = match failing.contains(&&*case.name) {
                    true => Failure::new("wrong").into(),
                    false => Verdict::Passed,
                };
                run.record(case, Outcome(verdict, 1), Duration::ZERO);
            }
            run.finish().unwrap().exit_status()
        };
        assert_eq!(gate(&["increment/sequence", "generated/numbers", "generated/crowds"], true), 0);
        assert_eq!(gate(&["increment/sequence", "generated/values"], false), 0);
        assert_eq!(gate(&["increment/sequence", "increment/max-plus-min"], false), 1);
        assert_eq!(gate(&[], false), 1);
    }
}
