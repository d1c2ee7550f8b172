//! The steps of a client's vector as text. docs/write-vectors.md describes it.

use anyhow::{Context, Result, bail, ensure};

use super::protocol::Call;
use super::script::{Script, Setup, Step, Trick};
use crate::namespace::Namespace;
use crate::text::{describe_word, number, split_argument, split_word};
use crate::vector::{Reader, Vector, read};

const MAX_SERVERS: usize = 64;

pub fn script(vector: &Vector) -> Result<Script> {
    let namespace = Namespace::fresh();
    let (setup, steps) = read(vector, &namespace, |reader| {
        let setup = setup(reader.take_if(|word| word == "client").map_or("", |line| &line.rest))?;
        let mut steps = Vec::new();
        while let Some(line) = reader.take() {
            steps.push((line.number, step(&line.word, &line.rest, reader)?));
        }
        reader.line = vector.line;
        let has_call = steps.iter().any(|(_, step)| matches!(step, Step::Calls { .. }));
        has_call.then_some((setup, steps)).context("the case makes no call")
    })?;
    Ok(Script { namespace, setup, steps })
}

/// The lines of a generated script.
pub fn lines(Script { namespace, setup, steps }: &Script) -> Vec<String> {
    let line = |(_, step): &(usize, Step)| match step {
        Step::Trick(Trick::Cut(offset)) => format!("server cut {offset}"),
        Step::Trick(Trick::Close(offset)) => format!("server close {offset}"),
        Step::Trick(Trick::Reset) => "server reset".to_owned(),
        Step::Calls { calls, may_fail } => {
            let Call { name, arguments } = &calls[0];
            let arguments = Vec::from_iter(arguments.iter().map(|it| describe_word(it, namespace)));
            format!("{}{name} {}", if *may_fail { "maybe " } else { "" }, arguments.join(" "))
        }
        _ => unreachable!("no history has other steps"),
    };
    [format!("client servers={}", setup.servers)]
        .into_iter()
        .chain(steps.iter().map(line))
        .collect()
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

fn step(word: &str, rest: &str, reader: &mut Reader<'_>) -> Result<Step> {
    let (second, arguments) = split_word(rest);
    Ok(match (word, second) {
        ("client", _) => bail!("`client` must be the first step"),
        ("together", "") => {
            let mut calls = Vec::new();
            while let Some(line) = reader.take().filter(|line| line.word != "end") {
                calls.push(call(&line.word, &line.rest, reader)?);
            }
            Step::Calls { calls, may_fail: false }
        }
        ("holds", _) => Step::Elsewhere(call("set", rest, reader)?),
        ("server", "release") => Step::Release,
        ("server", "hang-up") => Step::HangUp,
        ("server", "up") => Step::Up,
        ("server", _) => Step::Trick(trick(second, reader.expand(arguments)?)?),
        ("connections", _) => Step::Connections(number(rest)?),
        ("pinged", "") => Step::Pinged,
        ("maybe", _) => {
            Step::Calls { calls: vec![call(second, arguments, reader)?], may_fail: true }
        }
        _ => Step::Calls { calls: vec![call(word, rest, reader)?], may_fail: false },
    })
}

fn trick(name: &str, argument: Vec<u8>) -> Result<Trick> {
    let offset = || number(&String::from_utf8_lossy(&argument));
    Ok(match (name, &*argument) {
        ("cut", b"every") => Trick::Trickle,
        ("cut", _) => Trick::Cut(offset()?),
        ("close", _) => Trick::Close(offset()?),
        ("late", _) => Trick::Late(offset()?),
        ("reset", b"") => Trick::Reset,
        ("deaf", b"") => Trick::Deaf,
        ("refuse", _) => Trick::Refuse(argument),
        ("reply", _) => Trick::Reply(argument),
        ("write", _) => Trick::Write(argument),
        _ => bail!(
            "a server can cut, close, late, reset, deaf, refuse, reply, write, release, hang-up or up"
        ),
    })
}

/// The last argument takes the rest of the line.
fn call(name: &str, mut text: &str, reader: &mut Reader<'_>) -> Result<Call> {
    let mut arguments = Vec::new();
    for left in (0..Call::arity(name).with_context(|| format!("unknown step {name:?}"))?).rev() {
        let (word, rest) = if left == 0 { (text, "") } else { split_argument(text) };
        arguments.extend((!word.is_empty()).then(|| reader.expand(word)).transpose()?);
        text = rest;
    }
    Call::new(name, &arguments)
}
