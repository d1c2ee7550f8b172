//! What went wrong in a case, as data that each form of report renders.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::namespace::Namespace;
use crate::text::{abbreviate, describe, php_literal};

/// Longer texts lose their middle.
const SHOWN_CHARACTERS: usize = 180;
/// How many of the last turns of an exchange are kept.
const SHOWN_TURNS: usize = 18;
/// How many bytes are shown on each side of the first difference between long values.
const CONTEXT_BYTES: usize = 20;

/// The kinds of failure, as a list of known failures writes them.
pub(super) const CRASH: &str = "a crash";
pub(super) const HANG: &str = "a hang";
const WRONG: &str = "a wrong answer";

/// Each situation of a script, with the line of the last step that was in it.
pub type Situations = BTreeMap<String, usize>;

/// Everything needed to understand a failure.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Failure {
    /// What went wrong, in one line. Shrinking keeps it the same.
    pub summary: String,
    /// `FILE:LINE` of the step that failed.
    pub location: Option<String>,
    /// What led there.
    pub exchange: Vec<Turn>,
    /// For a concurrency failure, the same in time.
    pub timeline: Vec<Span>,
    /// What was due, what came, and whatever else helps.
    pub details: Vec<Fact>,
    /// What a launched target printed meanwhile.
    pub log: Vec<String>,
    /// The command that reruns it.
    pub rerun: Option<String>,
    /// How many steps a generated history was shrunk to.
    pub shrunk_to: Option<usize>,
    /// How it showed that the target crashed, if it did.
    pub crash: Option<String>,
    /// The common mistake that it looks like.
    pub mistake: Option<&'static str>,
    /// It was found by waiting for the whole timeout.
    #[serde(skip)]
    pub is_hang: bool,
    /// The line of its vector, or the step of its history, at which it showed. 0 if there is none.
    #[serde(skip)]
    pub line: usize,
    /// The wrong answer, if it is short and will be the same in every run.
    #[serde(skip)]
    pub exact_answer: Option<String>,
    /// The client said that it lacks what the case asks for.
    #[serde(skip)]
    pub is_unsupported: bool,
    /// Those that the steps were in, up to the one that failed.
    #[serde(skip)]
    pub situations: Situations,
    /// The one of those that it shares with other failures. Without it they are grouped by requirement.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The one of those that later runs are to avoid.
    #[serde(skip)]
    pub avoided: Option<String>,
    /// The reason of the known failure whose situation explains it.
    #[serde(skip)]
    pub excuse: Option<String>,
}

/// Words, or bytes written as in a vector.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shown {
    /// The text.
    pub text: String,
    /// The same as a PHP programmer would write it, if it is a short value or request.
    pub php: Option<String>,
}

/// The part that a [`Turn`] or a [`Fact`] plays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Something that was asked of the target.
    Request,
    /// Its answer.
    Reply,
    /// Something that happened in between.
    Event,
    /// What should have come.
    Expected,
    /// What came instead.
    Actual,
    /// A command line.
    Command,
    /// Anything else.
    Remark,
}

/// One line of an exchange.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn(pub Role, pub Shown);

/// A fact about a failure, after its label.
#[derive(Debug, Clone)]
pub struct Fact(pub &'static str, pub Role, pub Shown);

/// One command of a concurrent history, from its request to its reply.
#[derive(Debug, Clone, Serialize)]
pub struct Span {
    /// What the failure's text calls it, after `#`.
    pub number: usize,
    /// The connection that sent it.
    pub connection: usize,
    /// When it was sent, in nanoseconds from the first of the timeline. The chunk suite counts events.
    pub called: u64,
    /// When its reply came, if one did.
    pub returned: Option<u64>,
    /// The request and its reply.
    pub text: String,
    /// No order explains its reply.
    pub is_stuck: bool,
}

impl Shown {
    /// A serialized value, or any other bytes.
    #[doc(hidden)]
    pub fn bytes(bytes: &[u8], namespace: &Namespace) -> Self {
        Shown::cut(describe(bytes, namespace), php_literal(bytes, namespace))
    }

    pub(crate) fn cut(text: String, php: Option<String>) -> Self {
        Shown { text: abbreviate(&text, SHOWN_CHARACTERS), php }
    }

    pub(crate) fn after(self, words: &str) -> Self {
        Shown { text: format!("{words} {}", self.text).trim_end().to_owned(), ..self }
    }
}

impl<T: Into<String>> From<T> for Shown {
    fn from(text: T) -> Self {
        Shown { text: text.into(), php: None }
    }
}

impl Turn {
    /// A remark.
    pub fn remark(text: impl Into<Shown>) -> Self {
        Turn(Role::Remark, text.into())
    }

    /// The last of `steps` as turns, after a remark on the others. Only those are ever described.
    pub(crate) fn last_of<T>(steps: &[T], turn: impl FnMut(&T) -> Turn) -> Vec<Turn> {
        let hidden = steps.len().saturating_sub(SHOWN_TURNS);
        let earlier = (hidden > 0).then(|| Turn::remark(format!("({hidden} earlier steps)")));
        earlier.into_iter().chain(steps[hidden..].iter().map(turn)).collect()
    }

    /// Its text, indented if it follows from a request.
    pub fn line(&self) -> String {
        let indent = if matches!(self.0, Role::Reply | Role::Event) { "  " } else { "" };
        format!("{indent}{}", self.1.text)
    }
}

impl Serialize for Turn {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.line().serialize(out)
    }
}

impl Serialize for Fact {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (self.0, &self.2.text).serialize(out)
    }
}

#[doc(hidden)]
impl Failure {
    pub fn new(summary: impl Into<String>) -> Self {
        Failure { summary: summary.into(), ..Failure::default() }
    }

    pub fn detail(self, label: &'static str, text: impl Into<Shown>) -> Self {
        self.with(Fact(label, Role::Remark, text.into()))
    }

    /// Adds one of the outcomes that would have passed.
    pub fn expected(self, text: impl Into<Shown>) -> Self {
        let is_first = !self.details.iter().any(|fact| fact.1 == Role::Expected);
        self.with(Fact(if is_first { "expected" } else { "or" }, Role::Expected, text.into()))
    }

    pub fn actual(self, text: impl Into<Shown>) -> Self {
        self.with(Fact("actual", Role::Actual, text.into()))
    }

    /// Adds where two values part, with their surroundings if they are long.
    pub fn parting(self, label: &'static str, [due, came]: [&[u8]; 2], keys: &Namespace) -> Self {
        let offset = due.iter().zip(came).take_while(|(left, right)| left == right).count();
        let is_long = due.len().max(came.len()) > 3 * CONTEXT_BYTES;
        let (before, after) = if is_long { (CONTEXT_BYTES, CONTEXT_BYTES) } else { (0, 1) };
        let [left, right] = [due, came].map(|bytes| {
            match &bytes[offset.saturating_sub(before)..bytes.len().min(offset + after)] {
                [] => "the end".to_owned(),
                shown => format!("`{}`", describe(shown, keys)),
            }
        });
        let lengths = format!(" ({} bytes against {})", due.len(), came.len());
        let lengths = if due.len() == came.len() { "" } else { &lengths };
        self.detail(label, format!("from byte {offset}{lengths}: {left} against {right}"))
    }

    /// Notes `answer` as the one that a list of known failures may accept, unless it is long.
    pub fn answering(self, answer: String) -> Self {
        let is_short = (1..=100).contains(&answer.len()) && answer.trim() == answer;
        Failure { exact_answer: is_short.then_some(answer), ..self }
    }

    /// Whether it took more steps than are shown.
    pub(super) fn is_long(&self) -> bool {
        self.exchange.len() > SHOWN_TURNS
    }

    pub(super) fn kind(&self) -> &'static str {
        match (&self.crash, self.is_hang) {
            (Some(_), _) => CRASH,
            (None, true) => HANG,
            (None, false) => WRONG,
        }
    }

    /// What the target did, as exactly as a list of known failures can say.
    pub(super) fn answer(&self) -> &str {
        self.exact_answer.as_deref().filter(|_| self.kind() == WRONG).unwrap_or(self.kind())
    }

    fn with(mut self, fact: Fact) -> Self {
        self.details.push(fact);
        self
    }

    /// The details, the log, the place and the rerun command.
    pub(crate) fn facts(&self) -> impl Iterator<Item = Fact> {
        let log = self.log.iter().map(|line| Fact("log", Role::Remark, line.into()));
        let place = self.location.iter().map(|place| Fact("at", Role::Remark, place.into()));
        let rerun = self.rerun.iter().map(|command| Fact("rerun", Role::Command, command.into()));
        let crash = self.crash.iter().map(|how| Fact("crash", Role::Actual, how.into()));
        self.details.iter().cloned().chain(crash).chain(log).chain(place).chain(rerun)
    }
}
