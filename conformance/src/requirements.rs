//! The named requirements in `vectors/requirements`, one of which every case cites.

use std::sync::LazyLock;

use clap::ValueEnum;
use serde::Serialize;

use crate::source::{Source, split_word};

/// How much a requirement asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The specification, and what the stock clients send in ordinary use.
    Core,
    /// PHP's leniencies.
    Php,
    /// Where an original crashes, hangs or loses data.
    Robust,
}

impl std::fmt::Display for Level {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(self.to_possible_value().unwrap_or_default().get_name())
    }
}

/// One thing that an implementation must do.
#[derive(Debug, PartialEq, Serialize)]
pub struct Requirement {
    /// `group.name`.
    pub name: String,
    /// Its level.
    pub level: Level,
    /// What it asks, in a sentence or two.
    pub text: String,
    /// The file that states it.
    #[serde(skip)]
    pub file: String,
}

static ALL: LazyLock<Vec<Requirement>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for source in Source::embedded("requirements") {
        for line in source
            .lines("lockstep-requirements")
            .expect("the built-in requirements are well formed")
        {
            let (level, text) = split_word(&line.rest);
            let level = Level::from_str(level, false).expect("a built-in requirement has a level");
            all.push(Requirement {
                name: line.word.clone(),
                level,
                text: text.to_owned(),
                file: source.name.clone(),
            });
        }
    }
    all
});

/// The requirements of every suite.
pub fn all() -> &'static [Requirement] {
    &ALL
}

/// The requirement with this name.
pub fn find(name: &str) -> Option<&'static Requirement> {
    ALL.iter().find(|requirement| requirement.name == name)
}
