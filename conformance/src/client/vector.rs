//! The steps of a client case, and their text. docs/check-client.md describes it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::protocol::Call;
use super::stage::Trick;
use crate::namespace::Namespace;
use crate::source::{CaseText, Line, Source, all_cases, split_word};
use crate::text::{Scope, number, split_argument};

const FORMAT: &str = "lockstep-client-vectors";
const MAX_SERVERS: usize = 64;
const MAX_ROUNDS: i64 = 10_000;
const MAX_CASE_BYTES: usize = 256 << 20;

/// How a case's client is made.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setup {
    pub servers: usize,
    /// In whole seconds, as the stock clients take them.
    pub timeout: u32,
    pub ping_interval: u32,
    /// The server that does not listen until [`Step::Up`].
    pub down: Option<usize>,
}

impl Default for Setup {
    fn default() -> Self {
        Setup { servers: 1, timeout: 5, ping_interval: 25, down: None }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Step {
    /// Another client makes this call.
    Elsewhere(Call),
    /// What the server does with the next call's request.
    Trick(Trick),
    /// The client makes these calls, at the same time if it can.
    Calls { calls: Vec<Call>, may_fail: bool },
    /// The servers send the replies that they have held back.
    Release,
    /// The servers close every connection.
    HangUp,
    /// The server that was down starts to listen.
    Up,
    /// The client has opened at most this many connections.
    Connections(usize),
    /// Left idle, the client pings.
    Pinged,
}

/// A case. Each step has the number of its line, or 0.
#[derive(Debug, Default)]
pub(super) struct Script {
    pub setup: Setup,
    pub steps: Vec<(usize, Step)>,
}

/// The cases of these files, or the built-in ones.
pub(super) fn load(paths: &[PathBuf]) -> Result<Vec<CaseText>> {
    if paths.is_empty() {
        return all_cases(&Source::embedded("client"), FORMAT);
    }
    let sources = paths.iter().map(|path| Source::read(path)).collect::<Result<Vec<_>>>()?;
    let cases = all_cases(&sources, FORMAT)?;
    cases.iter().try_for_each(|case| script(case, &Namespace::fresh()).map(drop))?;
    Ok(cases)
}

pub(super) fn script(case: &CaseText, namespace: &Namespace) -> Result<Script> {
    let mut reader = Reader { script: Script::default(), line: case.line, bytes: 0 };
    let read = reader.block(&case.steps, Scope { namespace, round: None });
    read.map_err(|cause| anyhow!("{}:{}: {cause:#}", case.file, reader.line))?;
    let has_call = reader.script.steps.iter().any(|(_, step)| matches!(step, Step::Calls { .. }));
    ensure!(has_call, "{}:{}: the case makes no call", case.file, case.line);
    Ok(reader.script)
}

struct Reader {
    script: Script,
    /// The line being read.
    line: usize,
    /// What the steps so far stand for.
    bytes: usize,
}

impl Step {
    fn size(&self) -> usize {
        let of = |call: &Call| call.words().1.iter().map(|text| text.len()).sum();
        match self {
            Step::Elsewhere(call) => of(call),
            Step::Calls { calls, .. } => calls.iter().map(of).sum(),
            Step::Trick(Trick::Refuse(bytes) | Trick::Reply(bytes) | Trick::Write(bytes)) => {
                bytes.len()
            }
            _ => 0,
        }
    }
}

impl Reader {
    fn block(&mut self, mut lines: &[Line], scope: Scope<'_>) -> Result<()> {
        while let Some(Line { number: line, word, rest }) = lines.split_off_first() {
            self.line = *line;
            let step = match (&**word, &**rest) {
                ("client", settings) => {
                    ensure!(self.script.steps.is_empty(), "`client` must be the first step");
                    self.script.setup = setup(settings)?;
                    continue;
                }
                ("repeat", rounds) => {
                    let (rounds, body) = (number(rounds)?, body(&mut lines)?);
                    ensure!(rounds <= MAX_ROUNDS, "at most {MAX_ROUNDS} rounds");
                    for round in 0..rounds {
                        self.block(body, Scope { round: Some(round), ..scope })?;
                    }
                    continue;
                }
                ("together", "") => {
                    let calls = body(&mut lines)?.iter().map(|inner| {
                        self.line = inner.number;
                        call(&inner.word, &inner.rest, scope)
                    });
                    Step::Calls { calls: calls.collect::<Result<_>>()?, may_fail: false }
                }
                _ => step(word, rest, scope)?,
            };
            self.bytes += step.size();
            ensure!(
                self.bytes <= MAX_CASE_BYTES,
                "the case stands for more than {MAX_CASE_BYTES} bytes"
            );
            self.script.steps.push((*line, step));
        }
        Ok(())
    }
}

/// Takes the lines up to `end`. Blocks do not nest.
fn body<'l>(lines: &mut &'l [Line]) -> Result<&'l [Line]> {
    let end = lines.iter().position(|line| line.word == "end").context("the block has no `end`")?;
    let body = &lines[..end];
    *lines = &lines[end + 1..];
    Ok(body)
}

fn setup(settings: &str) -> Result<Setup> {
    let mut setup = Setup::default();
    for setting in settings.split_whitespace() {
        match setting.split_once('=') {
            Some(("servers", count)) => setup.servers = number(count)?,
            Some(("timeout", seconds)) => setup.timeout = number(seconds)?,
            Some(("ping", seconds)) => setup.ping_interval = number(seconds)?,
            Some(("down", server)) => setup.down = Some(number(server)?),
            _ => bail!("expected servers=N, timeout=SECONDS, ping=SECONDS or down=SERVER"),
        }
    }
    ensure!((1..=MAX_SERVERS).contains(&setup.servers), "from 1 to {MAX_SERVERS} servers");
    ensure!(setup.down.is_none_or(|down| down < setup.servers), "servers are counted from 0");
    ensure!(setup.timeout > 0 && setup.ping_interval > 0, "a time is at least 1 second");
    Ok(setup)
}

fn step(word: &str, rest: &str, scope: Scope<'_>) -> Result<Step> {
    let (second, arguments) = split_word(rest);
    Ok(match (word, second) {
        ("holds", _) => Step::Elsewhere(call("set", rest, scope)?),
        ("server", "release") => Step::Release,
        ("server", "hang-up") => Step::HangUp,
        ("server", "up") => Step::Up,
        ("server", _) => Step::Trick(trick(second, arguments, scope)?),
        ("connections", _) => Step::Connections(number(rest)?),
        ("pinged", "") => Step::Pinged,
        ("maybe", _) => {
            Step::Calls { calls: vec![call(second, arguments, scope)?], may_fail: true }
        }
        _ => Step::Calls { calls: vec![call(word, rest, scope)?], may_fail: false },
    })
}

fn trick(name: &str, argument: &str, scope: Scope<'_>) -> Result<Trick> {
    let offset = || number(&String::from_utf8_lossy(&scope.expand(argument)?));
    Ok(match (name, argument) {
        ("cut", "every") => Trick::Trickle,
        ("cut", _) => Trick::Cut(offset()?),
        ("close", _) => Trick::Close(offset()?),
        ("late", _) => Trick::Late(offset()?),
        ("reset", "") => Trick::Reset,
        ("deaf", "") => Trick::Deaf,
        ("refuse", _) => Trick::Refuse(scope.expand(argument)?),
        ("reply", _) => Trick::Reply(scope.expand(argument)?),
        ("write", _) => Trick::Write(scope.expand(argument)?),
        _ => bail!(
            "a server can cut, close, late, reset, deaf, refuse, reply, write, release, hang-up or up"
        ),
    })
}

/// The last argument takes the rest of the line.
fn call(name: &str, mut text: &str, scope: Scope<'_>) -> Result<Call> {
    let leading = match name {
        "get" | "delete" => 0,
        "set" | "add" | "increment" => 1,
        "cas" => 2,
        _ => bail!("unknown step {name:?}"),
    };
    let mut words = Vec::new();
    for _ in 0..leading {
        let (word, rest) = split_argument(text);
        words.push(word);
        text = rest;
    }
    let words = words.into_iter().chain([text]).filter(|word| !word.is_empty());
    Call::new(name, &words.map(|word| scope.expand(word)).collect::<Result<Vec<_>>>()?)
}
