//! No output overwrites an input, or another output.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use lockstep::chunks::command::Database;
use lockstep::matrix::MatrixOptions;
use lockstep::suite::SuiteOptions;
use lockstep::target::TargetSpec;
use lockstep::traffic::ReplayOptions;
use lockstep::wire::check::CheckOptions;

use crate::Command;

/// A file, whichever of its names is used.
#[derive(PartialEq)]
enum Identity {
    Inode(u64, u64),
    /// Where it will be once it is written.
    Future(PathBuf),
}

/// `None` for what takes any number of writes, such as /dev/null.
fn identity(path: &Path) -> Option<Identity> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MAX_LINKS {
        // A report's folders are made as it is written, so `new/../file` is `file`.
        let place = path.components().fold(PathBuf::new(), |mut place, part| {
            if part == Component::ParentDir {
                _ = place.pop()
            } else {
                place.push(part)
            }
            place.canonicalize().unwrap_or(place)
        });
        match (path.metadata().or_else(|_| place.metadata()), place.read_link()) {
            (Ok(file), _) => {
                return file.is_file().then(|| Identity::Inode(file.dev(), file.ino()));
            }
            (Err(_), Ok(target)) => path = place.with_file_name(target),
            (Err(_), Err(_)) => return Some(Identity::Future(place)),
        }
    }
    None
}

/// Fails if any of `outputs` is one of `inputs`, or an earlier output.
fn refuse(inputs: &[PathBuf], outputs: &[&PathBuf]) -> Result<()> {
    for (index, output) in outputs.iter().enumerate() {
        let Some(own) = identity(output) else { continue };
        let is_same = |other: &&PathBuf| identity(other).as_ref() == Some(&own);
        let name = output.display();
        if let Some(input) = inputs.iter().find(is_same) {
            bail!(
                "writing {name} would overwrite the input {}; name another file",
                input.display()
            );
        }
        if outputs[..index].iter().any(is_same) {
            bail!("two outputs would overwrite each other in {name}; name another file for one");
        }
    }
    Ok(())
}

impl Command {
    /// Fails if a file that it would write is one that it reads.
    pub fn refuse_overwriting(&self) -> Result<()> {
        let cases = |vectors: &[PathBuf], suite: &SuiteOptions| {
            [vectors, suite.known_failures.as_slice()].concat()
        };
        let check = |options: &CheckOptions| cases(&options.vectors, &options.suite);
        let adapter =
            |words: &[String]| words.iter().map(PathBuf::from).filter(|it| it.exists()).collect();
        let mut recording = None;
        let (inputs, files) = match self {
            Command::Check { target, options, files, .. } => {
                (vec![check(options), target.paths()], files)
            }
            Command::Diff { a, b, options, files } => {
                (vec![check(options), a.paths(), b.paths()], files)
            }
            Command::Replay {
                options: ReplayOptions { file, target, check: options, .. },
                files,
            } => (vec![vec![file.clone()], check(options), target.paths()], files),
            Command::CheckClient { options, files, .. } => {
                (vec![cases(&options.vectors, &options.suite), adapter(&options.adapter)], files)
            }
            Command::Chunks { target, options, files, .. } => {
                let cluster = match &target.fdb {
                    Some(Database::Running(file)) => vec![file.clone()],
                    _ => Vec::new(),
                };
                (
                    vec![
                        cases(&options.vectors, &options.suite),
                        adapter(&target.adapter),
                        cluster,
                    ],
                    files,
                )
            }
            Command::Matrix {
                options: MatrixOptions { localzet, globaldata, fdb_php, .. },
                files,
            } => ([localzet, globaldata, fdb_php].map(|it| it.as_slice().to_vec()).into(), files),
            Command::Faults { options, files } => (vec![cases(&[], &options.suite)], files),
            Command::Bench { targets, files, .. } => {
                (targets.iter().map(|it| it.target.paths()).collect(), files)
            }
            Command::Record { options, files } => {
                recording = options.output.as_ref();
                let targets =
                    [&options.target].into_iter().chain(&options.shadow).map(TargetSpec::paths);
                (targets.chain([options.known_failures.as_slice().to_vec()]).collect(), files)
            }
            Command::ClientAdapter { .. }
            | Command::Rerecord { .. }
            | Command::Export { .. }
            | Command::Completions { .. } => return Ok(()),
        };
        refuse(&inputs.concat(), &Vec::from_iter(recording.into_iter().chain(files.paths())))
    }
}
