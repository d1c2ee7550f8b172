//! A failing history as an ordinary vector.

use std::io;
use std::path::{Path, PathBuf};

use super::lines::FORMAT_VERSION;

/// Fewer rounds than this read better written out.
const FEWEST_ROUNDS: usize = 4;

/// Writes a file with one vector into `folder`, beside any other that has taken the name `stem`.
pub fn save_vector(
    folder: &Path,
    stem: &str,
    format: &str,
    [requirement, origin]: [&str; 2],
    steps: &[String],
) -> io::Result<PathBuf> {
    std::fs::create_dir_all(folder)?;
    let (steps, mut name, mut copies) = (fold(steps).join("\n"), stem.to_owned(), 1);
    loop {
        let header = format!("case saved/{name}\nrequires {requirement}\norigin {origin}");
        let text = format!("{format} {FORMAT_VERSION}\n\n{header}\n{steps}\n");
        let path = folder.join(format!("{name}.vec"));
        if !path.exists() || std::fs::read(&path)? == text.as_bytes() {
            return std::fs::write(&path, text).map(|()| path);
        }
        copies += 1;
        name = format!("{stem}-{copies}");
    }
}

/// Turns runs of lines that are the same, or that count up, into `repeat` blocks.
fn fold(mut lines: &[String]) -> Vec<String> {
    let mut folded = Vec::new();
    while let [first, rest @ ..] = lines {
        let template = rest.first().and_then(|second| template(first, second));
        let counts_on = |(line, round): &(&String, i64)| {
            template.as_ref().is_some_and(|parts| instance(parts, Some(*round)) == **line)
        };
        let rounds = lines.iter().zip(0..).take_while(counts_on).count();
        match template.filter(|_| rounds >= FEWEST_ROUNDS) {
            Some(parts) => {
                folded.extend([
                    format!("repeat {rounds}"),
                    format!("  {}", instance(&parts, None)),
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

fn instance(parts: &[Part<'_>], round: Option<i64>) -> String {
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

    #[test]
    fn counting_lines_fold() {
        let lines: Vec<String> = (8..13)
            .map(|index| format!("set <key m{index}> i:{};", index + 1))
            .chain(["get i:1;".to_owned()])
            .collect();
        assert_eq!(fold(&lines), ["repeat 5", "  set <key m<n 8>> i:<n 9>;", "end", "get i:1;"]);
    }
}
