//! `lockstep rerecord`: rewriting what vectors expect, from what a live server does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::play::Rules;
use super::print::Printer;
use super::script::{Action, Script};
use super::suite::ServerSuite;
use super::supervisor::{Supervisor, Trial};
use super::vector;
use crate::namespace::Namespace;
use crate::options::Options;
use crate::run::{Attempt, load_vectors};
use crate::target::{Event, ServerSpec};
use crate::vector::{Level, Source, Vector, replace_file, vectors_in};

/// What became of each case, by name.
#[derive(Debug, Default)]
pub struct Rerecorded {
    /// The server did what they say.
    pub confirmed: Vec<String>,
    /// Their replies were rewritten.
    pub rewritten: Vec<String>,
    /// They need a disposable target, or are `robust` and say what should happen rather than what does.
    pub left_out: Vec<String>,
    /// The server did something that takes a person to write down: the name, then what.
    pub unresolved: Vec<String>,
    /// That a live server lost its data, which ended the run, or keeps some of the run's keys.
    pub problems: Vec<String>,
}

/// Plays the cases in `files` and edits those files in place. `label` names the server in `origin` lines.
pub fn rerecord(
    spec: &ServerSpec,
    files: &[PathBuf],
    label: &str,
    options: &Options,
) -> Result<Rerecorded> {
    ensure!(
        !label.trim().is_empty() && !label.contains(char::is_control),
        "the label must be one line of text"
    );
    load_vectors::<ServerSuite>(files)?;
    let mut server = Supervisor::open(spec, options)?;
    let timeout = server.timeout;
    server.greet().map_err(|unanswered| anyhow!(unanswered.failure.summary))?;
    let mut done = Rerecorded::default();
    'files: for path in files {
        let source = Source::read(path)?;
        let mut lines: Vec<String> = source.text.lines().map(str::to_owned).collect();
        let saved = (done.confirmed.clone(), done.rewritten.clone());
        for case in vectors_in(&source, vector::FORMAT)? {
            record_case((&mut server, timeout), &case, label, &mut lines, &mut done)?;
            if server.loss().is_some() {
                // Earlier cases of this file are not written either.
                (done.confirmed, done.rewritten) = saved;
                break 'files;
            }
            ensure!(
                !server.is_dead && !crate::interrupt::requested(),
                "stopped at {}; {} is unchanged",
                case.name,
                source.name
            );
        }
        replace_file(path, &(lines.join("\n") + "\n"))?;
    }
    let left_behind = server.close();
    done.problems = server.loss().map(str::to_owned).into_iter().chain(left_behind).collect();
    Ok(done)
}

fn record_case(
    (server, timeout): (&mut Supervisor, Duration),
    case: &Vector,
    label: &str,
    lines: &mut [String],
    done: &mut Rerecorded,
) -> Result<()> {
    let (script, probe) = (vector::script(case)?, server.probe.clone());
    let is_barred = case.is_disposable && server.is_live() || server.rehearse(&script).is_err();
    let Script { namespace, steps, written } = script;
    let rules = Rules { play_on: true, ..Attempt::new(timeout).into() };
    let is_wanted = !is_barred && case.requirement.level != Level::Robust;
    let Some(Ok(trial)) = is_wanted.then(|| server.trial(&steps, &probe, &written, rules)) else {
        done.left_out.push(case.name.clone());
        return Ok(());
    };
    if server.loss().is_some() {
        return Ok(());
    }
    let edits = match edits(&trial, &namespace) {
        Ok(edits) => edits,
        Err(cause) => {
            done.unresolved.push(format!("{}: {cause}", case.name));
            return Ok(());
        }
    };
    let mut replace = |number: usize, text: &str| {
        let line = &mut lines[number - 1];
        line.replace_range(line.len() - line.trim_start().len().., text);
    };
    edits.iter().for_each(|(number, text)| replace(*number, text));
    match &case.origin {
        Some(origin) if edits.is_empty() && origin.rest.starts_with("recorded") => {}
        Some(origin) => replace(origin.number, &format!("origin recorded from {label}")),
        None => lines[case.line - 1] += &format!("\norigin recorded from {label}"),
    }
    if edits.is_empty() { &mut done.confirmed } else { &mut done.rewritten }
        .push(case.name.clone());
    Ok(())
}

/// New text for the lines whose replies differed.
fn edits(trial: &Trial<'_>, namespace: &Namespace) -> Result<Vec<(usize, String)>> {
    let playback = &trial.playback;
    ensure!(!playback.is_refused, super::v2::REFUSED_BY_2X);
    let summary = || {
        trial
            .failure(namespace, true)
            .map_or("the case ran out of time".to_owned(), |failure| failure.summary)
    };
    ensure!(
        !trial.aftermath.is_bad() && playback.probes_from.is_some() && !playback.is_unfinished,
        "{}",
        summary()
    );
    let mut edits = Vec::new();
    for deviation in &playback.deviations {
        let line = playback.played[deviation.index].1.line;
        let is_played_once =
            line > 0 && playback.played.iter().filter(|(_, step)| step.line == line).count() == 1;
        match &deviation.event {
            Event::Reply(payload) if is_played_once => {
                edits.push((line, Printer::new(namespace).line(&Action::reply(&**payload))))
            }
            _ => bail!("{}", summary()),
        }
    }
    Ok(edits)
}
