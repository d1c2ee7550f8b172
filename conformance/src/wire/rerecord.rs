//! `lockstep rerecord`: rewriting what vectors expect, from what a live server does.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};

use super::check::{Prepared, prepare};
use super::play::Rules;
use super::script::{Action, Event, Expectation};
use super::session::{Session, SessionOptions, Trial};
use super::spell::Speller;
use super::vector;
use crate::known::replace_file;
use crate::namespace::Namespace;
use crate::requirements::Level;
use crate::source::{CaseText, Source};
use crate::target::{Target, TargetSpec};

/// What became of each case, by name.
#[derive(Debug, Default)]
pub struct Recording {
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
    target: &mut Target,
    files: &[PathBuf],
    label: &str,
    options: &SessionOptions,
) -> Result<Recording> {
    ensure!(
        *target.spec() != TargetSpec::Builtin,
        "vectors judge the built-in server, so they are never recorded from it"
    );
    ensure!(
        !label.trim().is_empty() && !label.contains(char::is_control),
        "the label must be one line of text"
    );
    vector::load(files)?;
    let mut session = Session::open(target, options)?;
    session.greet().map_err(|failure| anyhow!("{}", failure.summary))?;
    let mut recording = Recording::default();
    'files: for path in files {
        let source = Source::read(path)?;
        let mut lines: Vec<String> = source.text.lines().map(str::to_owned).collect();
        let saved = (recording.confirmed.clone(), recording.rewritten.clone());
        for case in source.cases(vector::FORMAT)? {
            record_case(&mut session, &case, label, &mut lines, &mut recording)?;
            if session.loss().is_some() {
                // Earlier cases of this file are not written either.
                (recording.confirmed, recording.rewritten) = saved;
                break 'files;
            }
            ensure!(
                !session.is_dead() && !crate::interrupt::requested(),
                "stopped at {}; {} is unchanged",
                case.name,
                source.name
            );
        }
        replace_file(path, &(lines.join("\n") + "\n"))?;
    }
    let left_behind = session.close();
    recording.problems = session.loss().map(str::to_owned).into_iter().chain(left_behind).collect();
    Ok(recording)
}

fn record_case(
    session: &mut Session<'_>,
    case: &CaseText,
    label: &str,
    lines: &mut [String],
    recording: &mut Recording,
) -> Result<()> {
    let prepared =
        prepare(case, session.is_live())?.filter(|_| case.requirement.level != Level::Robust);
    let Some(Prepared { namespace, steps, written }) = prepared else {
        recording.left_out.push(case.name.clone());
        return Ok(());
    };
    let probe = session.probe();
    let rules = Rules { play_on: true, ..session.rules(false) };
    let Ok(trial) = session.trial(&steps, &probe, &written, rules) else {
        recording.left_out.push(case.name.clone());
        return Ok(());
    };
    if session.loss().is_some() {
        return Ok(());
    }
    let edits = match edits(&trial, &namespace) {
        Ok(edits) => edits,
        Err(cause) => {
            recording.unresolved.push(format!("{}: {cause}", case.name));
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
    if edits.is_empty() { &mut recording.confirmed } else { &mut recording.rewritten }
        .push(case.name.clone());
    Ok(())
}

/// New text for the lines whose replies differed.
fn edits(trial: &Trial<'_>, namespace: &Namespace) -> Result<Vec<(usize, String)>> {
    let outcome = &trial.outcome;
    ensure!(!outcome.is_refused, super::v2::REFUSED);
    let summary = || {
        trial
            .failure(namespace, None)
            .map_or("the case ran out of time".to_owned(), |failure| failure.summary)
    };
    ensure!(
        trial.aftermath.is_none() && outcome.probes_from.is_some() && !outcome.is_unfinished,
        "{}",
        summary()
    );
    let mut edits = Vec::new();
    for deviation in &outcome.deviations {
        let line = outcome.played[deviation.index].1.line;
        let is_played_once =
            line > 0 && outcome.played.iter().filter(|(_, step)| step.line == line).count() == 1;
        match &deviation.event {
            Event::Reply(payload) if is_played_once => edits.push((
                line,
                Speller::new(namespace).line(&Action::Expect(Expectation::Reply(payload.clone()))),
            )),
            _ => bail!("{}", summary()),
        }
    }
    Ok(edits)
}
