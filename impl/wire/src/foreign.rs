//! The commands and fields that forks add to the protocol.

use std::collections::BTreeMap;

use lockstep_php::{Document, Kind, Scalar};

use crate::Command;
use crate::decode::has_stock_fields;

const FIELDS: [&str; 5] = ["cmd", "key", "value", "md5", "step"];
/// Names come from clients, so their number and their length are bounded.
const MOST_NAMES: usize = 64;
const NAME_BYTES: usize = 40;

/// How often each foreign command and field was seen.
#[derive(Debug, Default)]
pub struct Foreign(BTreeMap<String, u64>);

impl Foreign {
    /// What is foreign in a request, as text that is safe to print, and whether its command is.
    pub fn names_in(payload: &[u8]) -> (Vec<String>, bool) {
        let document =
            (!has_stock_fields(payload)).then(|| Document::parse(payload).ok()).flatten();
        let Some(envelope) = document.as_ref().map(Document::root) else {
            return (Vec::new(), false);
        };
        let (Kind::Array, Some(Scalar::String(command))) =
            (envelope.kind(), envelope.field("cmd").and_then(|it| it.scalar()))
        else {
            return (Vec::new(), false);
        };
        let unless_among = |known: &[&str], kind: &str, name: &[u8]| {
            let shown = name[..name.len().min(NAME_BYTES)].escape_ascii();
            known.iter().all(|it| it.as_bytes() != name).then(|| format!("{kind} `{shown}`"))
        };
        let command = unless_among(&Command::NAMES, "command", command);
        let fields = (envelope.entries())
            .filter_map(|(field, _)| unless_among(&FIELDS, "field", &field.clone().into_bytes()));
        let is_foreign_command = command.is_some();
        (command.into_iter().chain(fields).take(MOST_NAMES).collect(), is_foreign_command)
    }

    /// Counts one of those names. The first time, it gives a warning.
    pub fn count(&mut self, name: String) -> Option<String> {
        let has_room = self.0.len() < MOST_NAMES || self.0.contains_key(&name);
        let name = if has_room { name } else { "commands and fields of further names".to_owned() };
        let count = self.0.entry(name.clone()).or_default();
        *count += 1;
        (*count == 1).then(|| warning((&name, 1)))
    }

    /// Each name, and how often it was seen.
    pub fn counts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, count)| (&**name, *count))
    }

    /// A line for each name.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.counts().map(warning)
    }
}

fn warning((name, count): (&str, u64)) -> String {
    let requests = if count == 1 { "request" } else { "requests" };
    format!("foreign {name} in {count} {requests}: lockstep-server will not honour it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_protocol_lacks_is_named() {
        let names = |payload: &str| Foreign::names_in(payload.as_bytes());
        assert_eq!(names(r#"a:2:{s:3:"key";i:1;s:3:"cmd";s:3:"get";}"#), (vec![], false));
        assert_eq!(names(r#"a:1:{s:3:"cmd";s:4:"keys";}"#), (vec!["command `keys`".into()], true));
        let expiring = "a:3:{s:3:\"cmd\";s:3:\"add\";s:3:\"key\";i:1;s:2:\"e\x1b\";i:5;}";
        assert_eq!(names(expiring), (vec![r"field `e\x1b`".into()], false));
    }

    #[test]
    fn the_number_of_names_is_bounded() {
        let mut foreign = Foreign::default();
        let warned = (0..1000).filter_map(|number| foreign.count(number.to_string())).count();
        assert_eq!((warned, foreign.counts().map(|it| it.1).sum::<u64>()), (MOST_NAMES + 1, 1000));
    }
}
