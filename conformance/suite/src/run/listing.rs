//! `--list`.

use anyhow::Result;

use super::case::select;
use super::causes::Avoided;
use super::suite::{Kind, Plan, Suite};
use crate::options::Options;
use crate::vector::{FORMAT_VERSION, Requirement};

impl<S: Suite> Plan<S> {
    /// Each requirement with its selected cases, or the steps of the only one.
    pub fn listing(&self, options: &Options) -> Result<String> {
        let mut cases = select(&self.catalogue(), options)?;
        if let [only] = &cases[..] {
            let (_, kind) = self.0.iter().find(|it| it.0.name == only.name).expect("it is planned");
            let Requirement { name, level, rule, .. } = only.requirement;
            let (format, steps) = (S::FORMAT, steps(kind, options.seed.unwrap_or(1)).join("\n"));
            return Ok(format!(
                "{format} {FORMAT_VERSION}\n\n# {name} ({level}): {rule}\ncase {}\nrequires {name}\n{steps}\n",
                only.name
            ));
        }
        cases.sort_by_key(|case| (case.requirement.level, &case.requirement.name));
        let mut text = String::new();
        for cases in cases.chunk_by(|left, right| left.requirement == right.requirement) {
            let Requirement { name, level, text: asks, .. } = cases[0].requirement;
            text += &format!("{name} ({level}): {asks}\n");
            text.extend(cases.iter().map(|case| format!("  {}\n", case.name)));
        }
        Ok(text)
    }
}

fn steps<S: Suite>(kind: &Kind<S>, seed: u64) -> Vec<String> {
    match kind {
        Kind::Vector(vector) => vector.lines(),
        Kind::Generated(generator) => {
            let history = (generator.draw)(seed, 0, false).expect("a disposable target gets any");
            let origin =
                format!("origin generated from seed {seed}, the first of {}", generator.rounds);
            [vec![origin], S::write(&S::script(&history, Default::default()))].concat()
        }
        Kind::Race(race) => {
            let situations = (race.situations)(&Avoided::default()).into_keys();
            let racing = Vec::from_iter(situations.filter(|it| it.starts_with("racing-")));
            vec![format!("# Its steps depend on timing. It tries: {}.", racing.join(", "))]
        }
        Kind::Program(_) => {
            vec!["# It is a program, with no fixed steps. The manual describes it.".to_owned()]
        }
    }
}
