//! The named requirements in `vectors/requirements`, one of which every case cites.

use std::sync::LazyLock;

use serde::Serialize;

use super::source::Source;
use crate::text::split_word;

/// How much a requirement asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The specification, and what the stock clients send in ordinary use.
    Core,
    /// PHP's leniencies.
    Php,
    /// Where an original crashes, hangs or loses data.
    Robust,
}

impl Level {
    /// Every level, the most basic first.
    pub const ALL: [Level; 3] = [Level::Core, Level::Php, Level::Robust];
}

impl std::str::FromStr for Level {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let level = Level::ALL.into_iter().find(|level| level.to_string() == text);
        level.ok_or("the levels are core, php and robust")
    }
}

impl std::fmt::Display for Level {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(["core", "php", "robust"][*self as usize])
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
    /// How the specification opens its rule, or else the same text.
    #[serde(skip)]
    pub rule: String,
    /// The file that states it.
    #[serde(skip)]
    pub file: String,
}

static ALL: LazyLock<Vec<Requirement>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for source in Source::embedded("requirements") {
        for line in source.lines("lockstep-requirements").expect("they are well formed") {
            let (level, text) = split_word(&line.rest);
            let (level, text) = (level.parse().expect("each has a level"), text.to_owned());
            let rule = rule(&line.word).unwrap_or_else(|| text.clone());
            all.push(Requirement { name: line.word, level, text, rule, file: source.name.clone() });
        }
    }
    all
});

/// The first paragraph under the requirement's heading in the manual, as one line with no links.
fn rule(name: &str) -> Option<String> {
    const PAGES: [&str; 2] =
        [include_str!("../../protocol.md"), include_str!("../../chunk-format.md")];
    let heading = format!("### `{name}` (");
    let (_, section) = PAGES.iter().find_map(|page| page.split_once(&heading))?;
    let paragraph = section.split("\n\n").nth(1)?.replace('\n', " ");
    let unlinked = paragraph.split('[').enumerate().map(|(index, part)| {
        match part.split_once("](").and_then(|(text, rest)| Some((text, rest.split_once(')')?.1))) {
            Some((text, rest)) => format!("{text}{rest}"),
            None => format!("{}{part}", if index > 0 { "[" } else { "" }),
        }
    });
    Some(unlinked.collect())
}

/// The requirements of every suite.
pub fn all() -> &'static [Requirement] {
    &ALL
}

/// The requirement with this name.
pub fn find(name: &str) -> Option<&'static Requirement> {
    ALL.iter().find(|requirement| requirement.name == name)
}
