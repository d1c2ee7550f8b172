//! `lockstep chunks`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use lockstep_model::chunks::namespace as namespace_of;

use super::concurrent::{self, Race};
use super::generated::{self, Family};
use super::library::{Client, Library};
use super::play::{Judged, Play};
use super::protocol::{Answer, Call, Via};
use super::step::{Speller, Step, all_rows, clear_row, fresh_namespace};
use super::{interop, interrupted, vector};
use crate::namespace::Namespace;
use crate::report::Report;
use crate::requirements;
use crate::source::CaseText;
use crate::suite::{CaseInfo, Run, SuiteOptions, Verdict};

use crate::wire::session::parse_time;

const LEFT_OUT: &str =
    "left out, as they touch keys outside the run's prefix; --disposable runs them";
const NOT_SHARED: &str = "left out, as two copies of the adapter do not see one database";
/// After this many timeouts the rest would only take long to say the same.
const MAX_HANGS: u32 = 3;

/// The options of `lockstep chunks`, apart from what it judges.
#[derive(Debug, Clone, clap::Args)]
pub struct ChunkOptions {
    /// Run the cases in this file instead of the built-in suite
    #[arg(long, value_name = "FILE")]
    pub vectors: Vec<PathBuf>,
    /// Also run the cases that could erase keys outside the run's prefix
    #[arg(long)]
    pub disposable: bool,
    /// How long one call may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_time)]
    pub timeout: Duration,
    /// How long each generated or concurrent case goes on
    #[arg(long, value_name = "TIME", default_value = "400ms", value_parser = parse_time)]
    pub duration: Duration,
    #[command(flatten)]
    #[allow(missing_docs, reason = "a comment here would replace the command's help")]
    pub suite: SuiteOptions,
}

impl Default for ChunkOptions {
    fn default() -> Self {
        Self {
            vectors: Vec::new(),
            disposable: false,
            timeout: Duration::from_secs(60),
            duration: Duration::from_millis(400),
            suite: SuiteOptions::default(),
        }
    }
}

/// What the suite judges.
pub struct Subject<'a> {
    /// The library.
    pub library: &'a dyn Library,
    /// Lockstep's own layer on the same cluster, if that is not the library itself.
    pub peer: Option<&'a dyn Library>,
    /// Its name in reports.
    pub name: String,
    /// The words that name it on the command line.
    pub words: Vec<String>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Vector(&'a CaseText),
    Generated(Family),
    Concurrent(Race),
    KilledWriter,
    Interop { library_writes: bool },
}

fn programmed() -> [(&'static str, &'static str, Kind<'static>); 11] {
    let race = |writers, calls, is_large| Kind::Concurrent(Race { writers, calls, is_large });
    let (atomic, swap) = (&[Some(Via::Atomic), Some(Via::Transaction), None], &[Some(Via::Swap)]);
    let mixed = &[Some(Via::Swap), Some(Via::Swap), Some(Via::Atomic), None];
    [
        ("generated/calls", "chunk-layout.rows", Kind::Generated(Family::Calls)),
        ("generated/tampering", "chunk-corruption.detected", Kind::Generated(Family::Tampering)),
        ("generated/leftovers", "chunk-recovery.leftovers", Kind::Generated(Family::Leftovers)),
        (
            "concurrent/atomic-writers",
            "chunk-concurrency.whole-values",
            race(3, &atomic[..], false),
        ),
        ("concurrent/one-swap-writer", "chunk-concurrency.whole-values", race(1, swap, false)),
        ("concurrent/swap-writers", "chunk-concurrency.swap-writers", race(3, swap, false)),
        ("concurrent/mixed-writers", "chunk-concurrency.swap-writers", race(3, mixed, false)),
        ("concurrent/large-swap-writers", "chunk-concurrency.swap-writers", race(3, swap, true)),
        ("recovery/killed-writer", "chunk-recovery.leftovers", Kind::KilledWriter),
        ("interop/reads-lockstep", "chunk-layout.interop", Kind::Interop { library_writes: false }),
        (
            "interop/read-by-lockstep",
            "chunk-layout.interop",
            Kind::Interop { library_writes: true },
        ),
    ]
}

impl ChunkOptions {
    fn cases<'a>(&self, vectors: &'a [CaseText]) -> Vec<(CaseInfo, Kind<'a>)> {
        let programmed = programmed().into_iter().filter(|_| self.vectors.is_empty()).map(
            |(name, requirement, kind)| {
                let requirement =
                    requirements::find(requirement).expect("the built-in requirements name it");
                (
                    CaseInfo {
                        name: name.to_owned(),
                        requirement,
                        is_random: !matches!(kind, Kind::Interop { .. }),
                    },
                    kind,
                )
            },
        );
        vectors.iter().map(|case| (case.into(), Kind::Vector(case))).chain(programmed).collect()
    }

    /// Every case of the suite.
    pub fn catalogue(&self) -> Result<Vec<CaseInfo>> {
        Ok(self.cases(&vector::load(&self.vectors)?).into_iter().map(|(info, _)| info).collect())
    }

    fn rerun_words(&self) -> Vec<String> {
        let files = self
            .vectors
            .iter()
            .flat_map(|path| ["--vectors".to_owned(), path.display().to_string()]);
        let mut words: Vec<String> =
            files.chain(self.disposable.then(|| "--disposable".to_owned())).collect();
        let default = Self::default();
        for (option, given, default) in [
            ("--timeout", self.timeout, default.timeout),
            ("--duration", self.duration, default.duration),
        ] {
            if given != default {
                words.extend([option.to_owned(), format!("{}ms", given.as_millis())]);
            }
        }
        words
    }
}

/// Judges a library.
pub fn check(subject: &Subject<'_>, options: &ChunkOptions) -> Result<Report> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run_cases(subject, options))
}

async fn run_cases(subject: &Subject<'_>, options: &ChunkOptions) -> Result<Report> {
    let vectors = vector::load(&options.vectors)?;
    let cases = options.cases(&vectors);
    let command = ["lockstep", "chunks"]
        .map(str::to_owned)
        .into_iter()
        .chain(options.rerun_words())
        .chain(subject.words.clone());
    let catalogue = cases.iter().map(|(info, _)| info.clone()).collect();
    let mut run = Run::start(command.collect(), subject.name.clone(), &options.suite, catalogue)?;
    let mut client = Client::new(subject.library, options.timeout);
    let is_shared = is_shared(&mut client).await?;
    let mut peer = subject.peer.map(|peer| Client::new(peer, options.timeout));
    let mut problems = Vec::new();

    for (info, kind) in &cases {
        if !run.wants(info) {
            continue;
        }
        let (namespace, seed, started, calls_before) =
            (fresh_namespace(), run.seed(), Instant::now(), client.calls);
        let mut cleanup =
            vec![Call::Clear { begin: namespace.key(b""), end: namespace.key(b"\xff") }];
        let judged = match (*kind, &mut peer) {
            (Kind::Vector(case), _) => {
                let steps = vector::script(case, &namespace)?;
                let outside = outside_footprint(&steps, &namespace);
                if options.disposable || outside.is_empty() && case.disposable.is_none() {
                    cleanup.extend(outside);
                    play_vector(&mut client, &namespace, case, steps).await
                } else {
                    Err(Verdict::Skipped(LEFT_OUT.to_owned()))
                }
            }
            (Kind::Generated(family), _) => {
                generated::run(&mut client, &namespace, family, seed, options.duration).await
            }
            (Kind::Interop { .. }, None) => Err(Verdict::Skipped(
                "left out, as they need both an adapter and a cluster (--fdb)".to_owned(),
            )),
            _ if !is_shared => Err(Verdict::Skipped(NOT_SHARED.to_owned())),
            (Kind::Concurrent(race), _) => {
                concurrent::run(&mut client, &namespace, race, seed, options.duration).await
            }
            (Kind::KilledWriter, _) => interrupted::run(&mut client, &namespace, seed).await,
            (Kind::Interop { library_writes: true }, Some(peer)) => {
                interop::run(&mut client, peer, &namespace).await
            }
            (Kind::Interop { library_writes: false }, Some(peer)) => {
                interop::run(peer, &mut client, &namespace).await
            }
        };
        run.record(
            info,
            judged.err().unwrap_or(Verdict::Passed),
            client.calls - calls_before,
            started.elapsed(),
        );
        for call in &cleanup {
            if let Err(cause) =
                expect(&mut client, call, &namespace, |answer| *answer == Answer::Ok).await
            {
                problems
                    .push(format!("keys under {} may be left behind: {cause:#}", namespace.prefix));
                run.stop("the library can no longer reach its database");
            }
        }
        if client.hangs >= MAX_HANGS {
            run.stop(format!("the library timed out in {MAX_HANGS} cases; --skip gets past them"));
        }
    }
    let mut report = run.finish()?;
    report.problems.extend(problems);
    Ok(report)
}

async fn play_vector(
    client: &mut Client<'_>,
    namespace: &Namespace,
    case: &CaseText,
    steps: Vec<Step>,
) -> Judged {
    let mut play = Play::new(client, namespace);
    play.file = Some(&case.file);
    for step in steps {
        play.step(step).await?;
    }
    Ok(())
}

/// Calls that remove what `steps` may write outside `namespace`. No client can write from `ff` on.
fn outside_footprint(steps: &[Step], namespace: &Namespace) -> Vec<Call> {
    let is_outside = |key: &[u8]| {
        !(namespace.key(b"")..namespace.key(b"\xff")).contains(&key.to_vec())
            && key.first() != Some(&0xff)
    };
    let outside = steps.iter().filter_map(|step| match &step.call {
        Call::Set { key, .. } | Call::Delete { key } if is_outside(key) => {
            let range = namespace_of(key);
            Some(Call::Clear { begin: range.start, end: range.end })
        }
        Call::Put { key, .. } | Call::Clear { begin: key, .. } if is_outside(key) => {
            Some(clear_row(key.clone()))
        }
        _ => None,
    });
    outside.collect()
}

/// A raw call that must work, or nothing can be judged.
async fn expect(
    client: &mut Client<'_>,
    call: &Call,
    namespace: &Namespace,
    is_right: fn(&Answer) -> bool,
) -> Result<Answer> {
    let speller = Speller(namespace);
    match client.call(call).await {
        Ok(answer) if is_right(&answer) => Ok(answer),
        Ok(answer) => {
            bail!("`{}` was answered with {}", speller.call(call), speller.answer(&answer))
        }
        Err(cause) => bail!(
            "{cause:#}{}",
            client.log.iter().map(|line| format!("\n  {line}")).collect::<String>()
        ),
    }
}

/// Whether two sessions see one database. An error means that the library cannot be reached at all.
async fn is_shared(client: &mut Client<'_>) -> Result<bool> {
    let namespace = fresh_namespace();
    let (key, is_ok) = (namespace.key(b"probe"), |answer: &Answer| *answer == Answer::Ok);
    expect(client, &Call::Put { key: key.clone(), value: b"v".to_vec() }, &namespace, is_ok)
        .await?;
    let seen = expect(&mut client.sibling(), &all_rows(&namespace), &namespace, |answer| {
        matches!(answer, Answer::Rows(_))
    })
    .await;
    expect(client, &clear_row(key), &namespace, is_ok).await?;
    Ok(matches!(seen?, Answer::Rows(rows) if !rows.is_empty()))
}
