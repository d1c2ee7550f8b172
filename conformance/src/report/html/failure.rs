//! One failure: what was required, the exchange, and the facts, with values decoded beside them.

use super::{anchor, prose, text, timeline};
use crate::report::{CaseResult, Failure};
use crate::source::split_word;
use crate::text::{php_literal, split_argument};

/// The most words that come before a value in a line.
const LEADING_WORDS: usize = 12;

/// `more` is markup to end it with.
pub(super) fn details(run: usize, case: &CaseResult, is_open: bool, more: &str) -> String {
    let requirement = case.requirement;
    format!(
        "<details class=\"failure {}\"{}><summary><b>{}</b> {}</summary><div id=\"{}\">\n\
         <p class=\"asks\"><b>{}</b> ({}) {}</p>\n{}{more}</div></details>\n",
        case.status.tone(),
        if is_open { " open" } else { "" },
        text(&case.name),
        prose(&case.headline()),
        anchor(run, case),
        text(&requirement.name),
        requirement.level,
        prose(&requirement.text),
        case.failure.as_ref().map(body).unwrap_or_default(),
    )
}

fn body(failure: &Failure) -> String {
    let event = |line: &String| row("event", "", &text(line), None);
    let steps: String = match failure.timeline.is_empty() {
        true => failure.exchange.iter().map(|line| step(line)).collect(),
        false => failure.exchange.iter().map(event).collect(),
    };
    let exchange = format!("<table class=\"exchange\">\n{steps}</table>\n");
    let story = match (&failure.timeline[..], steps.is_empty()) {
        ([], true) => String::new(),
        ([], false) => exchange,
        (spans, _) => format!(
            "{}<details class=\"times\"><summary>With their times</summary>{exchange}</details>\n",
            timeline::draw(spans)
        ),
    };
    let facts: String = failure.facts().map(|(label, content)| fact(label, content)).collect();
    format!("{story}<table class=\"facts\">\n{facts}</table>\n")
}

fn row(class: &str, label: &str, content: &str, decoded: Option<String>) -> String {
    let cells = match decoded {
        Some(decoded) => format!("<td>{content}</td><td class=\"decoded\">{}</td>", text(&decoded)),
        None => format!("<td colspan=\"2\">{content}</td>"),
    };
    format!("<tr class=\"{class}\"><th>{}</th>{cells}</tr>\n", text(label))
}

fn step(line: &str) -> String {
    let (word, rest) = split_word(line.trim_start());
    match word {
        "reply" | "closed" | "refused" | "quiet" | "result:" => {
            row("reply", "", &text(line.trim_start()), last_value(rest))
        }
        _ if line.starts_with(' ') => row("event", "", &text(line.trim_start()), last_value(rest)),
        "on" => row("remark", "", &format!("on connection {}", text(rest)), None),
        _ if line.starts_with(['(', '#']) => row("remark", "", &text(line), None),
        _ => row("request", "", &format!("<b>{}</b> {}", text(word), text(rest)), call(line)),
    }
}

/// The value that `words` end with, or the request.
fn last_value(words: &str) -> Option<String> {
    let starts = [0].into_iter().chain(words.match_indices(' ').map(|(space, _)| space + 1));
    let mut ends = starts.take(LEADING_WORDS).map(|start| &words[start..]);
    ends.find_map(|end| call(end).or_else(|| php_literal(end)))
}

/// A request as the call of a PHP client that sends it.
fn call(line: &str) -> Option<String> {
    let (word, rest) = split_word(line);
    let (key, rest) = split_argument(rest);
    let arguments = match word {
        "call" => return call(split_word(line).1),
        "send" => return php_literal(split_word(line).1),
        "get" | "delete" => vec![php_literal(key)?],
        "set" | "add" | "increment" | "given" => vec![php_literal(key)?, php_literal(rest)?],
        "cas" => {
            let (digest, value) = split_argument(rest);
            // A client is given the old value, and a server its digest.
            let old = digest.strip_circumfix("<md5 ", '>');
            let old = php_literal(old.unwrap_or(digest));
            vec![php_literal(key)?, old.unwrap_or_else(|| "…".to_owned()), php_literal(value)?]
        }
        _ => return None,
    };
    Some(format!("{word}({})", arguments.join(", ")))
}

fn fact(label: &str, content: &str) -> String {
    let class = match label {
        "expected" | "or" | "model" => "due good",
        "actual" => "due bad",
        "rerun" => "rerun",
        _ => "",
    };
    let decoded = if label == "request" { call(content) } else { php_literal(content) };
    row(class, label, &text(content), decoded)
}
