//! What a run on a live server could not judge.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::{CaseResult, Status};

/// The requirements that have cases which were left out or not reached. `Display` says so in a sentence.
#[derive(Debug, Clone, Serialize)]
pub struct Partial {
    /// How many requirements the selected cases cite.
    pub requirements: usize,
    /// Those whose cases were all left out.
    pub unjudged: BTreeSet<&'static str>,
    /// Those of which only some were.
    pub judged_in_part: BTreeSet<&'static str>,
}

impl Partial {
    /// From the results of a run.
    pub fn of(cases: &[CaseResult]) -> Self {
        let mut left_out: BTreeMap<&'static str, Vec<bool>> = BTreeMap::new();
        for case in cases {
            left_out
                .entry(&case.requirement.name)
                .or_default()
                .push(matches!(case.status, Status::Skipped | Status::Unknown));
        }
        let touched = left_out.iter().filter(|(_, cases)| cases.contains(&true));
        let (judged_in_part, unjudged) =
            touched.map(|(name, _)| *name).partition(|name| left_out[name].contains(&false));
        Partial { requirements: left_out.len(), unjudged, judged_in_part }
    }
}

impl fmt::Display for Partial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "This verdict is partial, as the server is live: {} of {} requirements could not be judged, and {} more only in part. To judge them, run a copy of the server and pass --disposable.",
            self.unjudged.len(),
            self.requirements,
            self.judged_in_part.len()
        )
    }
}
