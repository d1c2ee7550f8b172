//! Generated histories: calls and tampering on a few keys, with every row and every read held against the model.

mod moves;

use std::time::{Duration, Instant};

use fastrand::Rng;
use lockstep_model::chunks::{self as model, Corruption, Failure, Rows};

use self::moves::Move;
use super::library::Client;
use super::play::{Judged, Play};
use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Step, all_rows};
use crate::namespace::Namespace;
use crate::suite::Verdict;

/// These many always run, so that a slow library is tested too.
const FEWEST_HISTORIES: u32 = 25;
const SHRINK_TIME: Duration = Duration::from_secs(10);

/// What the histories of one case are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    Calls,
    /// Also raw changes to rows, which only an atomic write or a delete follows.
    Tampering,
    /// Also the rows of crashed writers, and swaps over all of it.
    Leftovers,
}

pub(super) async fn run(
    client: &mut Client<'_>,
    namespace: &Namespace,
    family: Family,
    seed: u64,
    duration: Duration,
) -> Judged {
    let (mut random, started) = (Rng::with_seed(seed ^ family as u64), Instant::now());
    for _ in (0..).take_while(|&done| done < FEWEST_HISTORIES || started.elapsed() < duration) {
        let history = moves::history(&mut random, family);
        match play(client, namespace, family, &history).await {
            Err(Verdict::Failed(failure)) if client.hangs == 0 => {
                return Err(shrink(client, namespace, family, history, failure).await);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Drops and simplifies moves for as long as the history fails in the same way.
async fn shrink(
    client: &mut Client<'_>,
    namespace: &Namespace,
    family: Family,
    mut history: Vec<Move>,
    mut failure: Box<crate::report::Failure>,
) -> Verdict {
    let started = Instant::now();
    'smaller: while started.elapsed() < SHRINK_TIME {
        for candidate in moves::simpler(&history) {
            if let Err(Verdict::Failed(again)) = play(client, namespace, family, &candidate).await
                && again.summary == failure.summary
            {
                (history, failure) = (candidate, again);
                continue 'smaller;
            }
            if started.elapsed() > SHRINK_TIME {
                break;
            }
        }
        break;
    }
    Verdict::Failed(failure)
}

async fn play(
    client: &mut Client<'_>,
    namespace: &Namespace,
    family: Family,
    history: &[Move],
) -> Judged {
    let clear = Call::Clear { begin: namespace.key(b""), end: namespace.key(b"\xff") };
    Play::new(client, namespace).step(Step::ok(clear)).await?;
    let mut run = Run { play: Play::new(client, namespace), family, rows: Rows::new() };
    for (at, next) in history.iter().enumerate() {
        let key = namespace.key(next.key);
        for call in next.calls(&key, &run.rows) {
            run.apply(call).await?;
        }
        run.read(key, at % 2 == 0).await?;
    }
    Ok(())
}

struct Run<'p, 'c> {
    play: Play<'p, 'c>,
    family: Family,
    /// What the database holds, by the model.
    rows: Rows,
}

fn allowed_by(outcome: Result<(), Failure>) -> Allowed {
    match outcome {
        Ok(()) => Allowed::Exactly(Answer::Ok),
        Err(Failure::InvalidArgument) => Allowed::Invalid,
        Err(Failure::TooLarge { value_size, max_size }) => {
            Allowed::Exactly(Answer::TooLarge { value_size, max_size })
        }
        Err(Failure::Corrupted(_)) => Allowed::Corrupted,
    }
}

/// Whether `range` holds exactly what a writer of the key's present value would have put there.
fn is_as_written(rows: &Rows, key: &[u8], range: std::ops::Range<Vec<u8>>) -> bool {
    let written = match (model::get(rows, key), model::active_generation(rows, key)) {
        (Ok(Some(value)), Some(generation)) => {
            let chunk_size = rows.get(&model::chunk_key(key, generation, 0)).map_or(1, Vec::len);
            model::rows_of(key, &value, chunk_size.max(1), generation)
        }
        (Ok(None), _) => Rows::new(),
        _ => return false,
    };
    rows.range(range.clone()).eq(written.range(range))
}

impl Run<'_, '_> {
    async fn apply(&mut self, mut call: Call) -> Judged {
        let mut free_swap = None;
        if let Call::Set { key, via: via @ Via::Swap, .. } = &mut call
            && (!is_as_written(&self.rows, key, model::namespace(key))
                || model::active_generation(&self.rows, key) == Some(u32::MAX))
        {
            if self.family == Family::Leftovers {
                free_swap = Some(key.clone())
            } else {
                *via = Via::Atomic
            }
        }
        let outcome = match &call {
            Call::Set { key, value, chunk_size, via } => {
                model::set(&mut self.rows, key, value, *chunk_size, via.mode())
            }
            Call::Delete { key } => model::delete(&mut self.rows, key),
            Call::Put { key, value } => {
                self.rows.insert(key.clone(), value.clone());
                return self.play.step(Step::ok(call)).await.map(drop);
            }
            Call::Clear { begin, .. } => {
                self.rows.remove(begin);
                return self.play.step(Step::ok(call)).await.map(drop);
            }
            Call::Get { .. } | Call::Rows { .. } => unreachable!("moves only write"),
        };
        let free_swap = free_swap.filter(|_| outcome.is_ok());
        self.play.step(Step::new(call, [allowed_by(outcome)])).await?;

        let mut step = Step::new(all_rows(self.play.namespace), []);
        let answer = self.play.call(&step).await?;
        if let (Some(key), Answer::Rows(actual)) = (free_swap, &answer) {
            self.follow_swap(&key, actual);
        }
        step.allowed.push(Allowed::Exactly(Answer::Rows(self.rows.clone())));
        self.play.judge(step, answer).map(drop)
    }

    /// Over leftovers a library may choose any generation, and may spare the others for a writer that it takes to be alive.
    fn follow_swap(&mut self, key: &[u8], actual: &Rows) {
        let (Some(chosen), Some(modelled)) =
            (model::active_generation(actual, key), model::active_generation(&self.rows, key))
        else {
            return;
        };
        let chunks: Vec<Vec<u8>> = self
            .rows
            .extract_if(model::generation_range(key, modelled), |_, _| true)
            .map(|(_, chunk)| chunk)
            .collect();
        self.rows.extend(model::rows_of(
            key,
            &chunks.concat(),
            chunks.first().map_or(1, Vec::len),
            chosen,
        ));
        let (active, metadata) = (model::generation_range(key, chosen), model::metadata_key(key));
        let spared = actual
            .range(model::namespace(key))
            .filter(|(row, _)| !active.contains(*row) && **row != metadata);
        self.rows.extend(spared.map(|(row, value)| (row.clone(), value.clone())));
    }

    async fn read(&mut self, key: Vec<u8>, snapshot: bool) -> Judged {
        let allowed = match model::get(&self.rows, &key) {
            Ok(None) => vec![Allowed::Exactly(Answer::Missing)],
            Ok(Some(value)) => {
                // Chunks of uneven sizes add up to a value, but no writer leaves them so.
                let generation =
                    model::active_generation(&self.rows, &key).expect("a value has metadata");
                let is_odd =
                    !is_as_written(&self.rows, &key, model::generation_range(&key, generation));
                [Allowed::Exactly(Answer::Value(value))]
                    .into_iter()
                    .chain(is_odd.then_some(Allowed::Corrupted))
                    .collect()
            }
            // fdb-php does not notice these. Vectors at the robust level ask for them.
            Err(Failure::Corrupted(Corruption::LengthWithoutChunks | Corruption::Numbering)) => {
                return Ok(());
            }
            Err(failure) => vec![allowed_by(Err(failure))],
        };
        self.play.step(Step::new(Call::Get { key, snapshot }, allowed)).await.map(drop)
    }
}
