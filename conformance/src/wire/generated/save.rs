//! A failing history as an ordinary vector.

use crate::namespace::Namespace;
use crate::source::FORMAT_VERSION;
use crate::suite::CaseInfo;
use crate::wire::script::Step;
use crate::wire::spell::Speller;
use crate::wire::vector::FORMAT;

/// Fewer rounds than this read better written out.
const FEWEST_ROUNDS: usize = 4;

/// The text of a vector file with one case, whose steps have no `either`.
pub fn vector_text(case: &CaseInfo, origin: &str, steps: &[Step], namespace: &Namespace) -> String {
    let mut speller = Speller::new(namespace);
    let lines: Vec<String> = steps.iter().map(|step| speller.line(&step.action)).collect();
    let header = format!(
        "{FORMAT} {FORMAT_VERSION}\n\ncase {}\nrequires {}\norigin {origin}\n",
        case.name, case.requirement.name
    );
    header + &fold(&lines).join("\n") + "\n"
}

/// Turns runs of lines that are the same, or that count up, into `repeat` blocks.
fn fold(mut lines: &[String]) -> Vec<String> {
    let mut folded = Vec::new();
    while let [first, rest @ ..] = lines {
        let template = rest.first().and_then(|second| template(first, second));
        let counts_on = |(line, round): &(&String, i64)| {
            template.as_ref().is_some_and(|parts| spell(parts, Some(*round)) == **line)
        };
        let rounds = lines.iter().zip(0..).take_while(counts_on).count();
        match template.filter(|_| rounds >= FEWEST_ROUNDS) {
            Some(parts) => {
                folded.extend([
                    format!("repeat {rounds}"),
                    format!("  {}", spell(&parts, None)),
                    "end".to_owned(),
                ]);
                lines = &lines[rounds..];
            }
            None => {
                folded.push(first.clone());
                lines = rest;
            }
        }
    }
    folded
}

enum Part<'a> {
    Fixed(&'a str),
    Counter(i64),
}

/// `first`, with a counter for each integer or key number that is one more in `second`.
fn template<'a>(first: &'a str, second: &str) -> Option<Vec<Part<'a>>> {
    fn runs(line: &str) -> impl Iterator<Item = &str> {
        line.as_bytes()
            .chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit())
            .filter_map(|run| str::from_utf8(run).ok())
    }
    let mut parts = Vec::new();
    for (run, next) in runs(first).zip(runs(second)) {
        let may_count = matches!(parts.last(), Some(Part::Fixed(before)) if before.ends_with("i:") || before.ends_with("<key m"));
        parts.push(if run == next {
            Part::Fixed(run)
        } else {
            Part::Counter(run.parse().ok().filter(|_| may_count)?)
        });
    }
    Some(parts)
}

fn spell(parts: &[Part<'_>], round: Option<i64>) -> String {
    let part = |part: &Part<'_>| match (part, round) {
        (Part::Fixed(text), _) => (*text).to_owned(),
        (Part::Counter(first), Some(round)) => first.saturating_add(round).to_string(),
        (Part::Counter(first), None) => format!("<n {first}>"),
    };
    parts.iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;
    use crate::wire::generated::lower::lower;
    use crate::wire::generated::profiles::PROFILES;
    use crate::wire::script::Action;
    use crate::wire::vector;

    #[test]
    fn a_saved_history_reads_back_as_the_same_steps_in_another_namespace() {
        for profile in PROFILES.iter().filter(|profile| profile.rounds > 5) {
            let draft = profile.draft(7, 3, false);
            let (history, namespace) = (draft.history(), Namespace::fresh());
            let steps = lower(&history, &namespace).steps;
            let source = Source {
                name: "saved".into(),
                text: vector_text(&profile.info(), "a test", &steps, &namespace),
            };
            let case = source.cases(FORMAT).unwrap().remove(0);
            // A frame that is cut inside its key's prefix can only be saved for the namespace that it ran in.
            let is_whole = !steps.iter().any(|step| matches!(step.action, Action::Write(_)));
            let other = if is_whole { Namespace::fresh() } else { namespace };
            let actions = |steps: Vec<Step>| {
                steps.into_iter().map(|step| step.action).collect::<Vec<Action>>()
            };
            assert!(
                actions(vector::script(&case, &other).unwrap())
                    == actions(lower(&history, &other).steps),
                "{}",
                case.name
            );
        }
    }

    #[test]
    fn counting_lines_fold() {
        let lines: Vec<String> = (8..13)
            .map(|index| format!("set <key m{index}> i:{};", index + 1))
            .chain(["get i:1;".to_owned()])
            .collect();
        assert_eq!(fold(&lines), ["repeat 5", "  set <key m<n 8>> i:<n 9>;", "end", "get i:1;"]);
    }
}
