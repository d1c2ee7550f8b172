//! Every interleaving of two and three writers on one key, with crashes and unknown commits,
//! driving the real layer on the in-memory engine. `--nocapture` prints the number of states.

mod explorer;
mod gated;

use std::collections::BTreeSet;
use std::time::Duration;

use lockstep_chunks::{Database, Error, Mode, OnUnknown, Options};
use lockstep_model::chunks::{Rows, rows_of};

use self::explorer::{Fault, Scenario, explore};
use self::gated::Gated;
use crate::blind;

const KEY: &[u8] = b"k";
/// A second restart goes as the first did, and multiplies the states.
const RESTARTS: u32 = 1;

/// Chunks are one byte, and a staged value takes one transaction for each.
#[derive(Clone, Copy, Debug)]
enum Writer {
    /// With all its groups under way at once, or one after the other.
    Staged(&'static str, usize),
    /// A swap that fits in one transaction.
    Swap(&'static str),
    Atomic(&'static str),
    Delete,
    /// Reads the value and writes it back longer, in a transaction of its own.
    Append,
    /// A sweep that finds every lease expired.
    Sweep,
    BlindSwap(&'static str),
    BlindAtomic(&'static str),
}

impl Writer {
    async fn run(self, engine: Gated) -> Result<(), Error> {
        let options = Options { timeout: Duration::MAX, restarts: RESTARTS, ..Options::default() };
        let database = Database::with_options(engine.clone(), options);
        match self {
            Self::Staged(value, concurrent_groups) => {
                let database = Database::with_options(
                    engine,
                    Options { group_bytes: 0, concurrent_groups, ..options },
                );
                database.set_with_chunk_size(KEY, value.as_bytes(), 1, Mode::Swap).await?;
            }
            Self::Swap(value) => {
                database.set_with_chunk_size(KEY, value.as_bytes(), 1, Mode::Swap).await?
            }
            Self::Atomic(value) => {
                database.set_with_chunk_size(KEY, value.as_bytes(), 1, Mode::Atomic).await?
            }
            Self::Delete => database.delete(KEY).await?,
            Self::Append => {
                let mut attempts = database.attempts(OnUnknown::Report);
                loop {
                    let transaction = attempts.begin()?;
                    let longer =
                        self.intends(&lockstep_chunks::get(&transaction, KEY).await?).unwrap();
                    let outcome = lockstep_chunks::set(&transaction, KEY, &longer, 1).await;
                    if attempts.commit(transaction, outcome).await?.is_some() {
                        break;
                    }
                }
            }
            Self::Sweep => _ = database.sweep(b"a"..b"z", Duration::ZERO).await?,
            Self::BlindSwap(value) => blind::swap(&engine, KEY, value.as_bytes(), 1, 1).await,
            Self::BlindAtomic(value) => {
                blind::set_atomically(&engine, KEY, value.as_bytes(), 1).await
            }
        }
        Ok(())
    }

    /// What the key should read as after this writer, if it read as `before`.
    fn intends(self, before: &Option<Vec<u8>>) -> Option<Vec<u8>> {
        match self {
            Self::Staged(value, _)
            | Self::Swap(value)
            | Self::Atomic(value)
            | Self::BlindSwap(value)
            | Self::BlindAtomic(value) => Some(value.into()),
            Self::Delete => None,
            Self::Append => Some([before.as_deref().unwrap_or_default(), b"+"].concat()),
            Self::Sweep => before.clone(),
        }
    }

    /// A blind swap leaves garbage at once, and the worse faults lie beyond that.
    fn cleans_up(self) -> bool {
        !matches!(self, Self::BlindSwap(_))
    }
}

fn initial_states() -> [Rows; 4] {
    [
        Rows::new(),
        rows_of(KEY, b"old", 1, 0),
        rows_of(KEY, b"old", 1, 1),
        rows_of(KEY, b"old", 1, u32::MAX),
    ]
}

fn assert_faultless(
    groups: &[Vec<Writer>],
    initial_states: &[Rows],
    unknown_commits: u8,
    split_transactions: bool,
) {
    let mut states = 0;
    for writers in groups {
        for initial in initial_states {
            let findings = explore(&Scenario {
                writers,
                initial: initial.clone(),
                unknown_commits,
                split_transactions,
            });
            assert!(
                findings.faults.is_empty(),
                "{writers:?} on {initial:?}: {:?}",
                findings.faults
            );
            states += findings.states;
        }
    }
    println!("{} scenarios, {states} states", groups.len() * initial_states.len());
}

/// Every choice of one writer for each value, the same kind more than once too.
fn groups(values: &[&'static str], concurrent_groups: usize) -> Vec<Vec<Writer>> {
    let kinds = |place: usize| {
        let value = values[place];
        [
            Writer::Staged(value, concurrent_groups),
            Writer::Swap(value),
            Writer::Atomic(value),
            Writer::Delete,
            Writer::Append,
            Writer::Sweep,
        ]
    };
    let mut groups = vec![(0, Vec::new())];
    for place in 0..values.len() {
        let extend = |(least, group): (usize, Vec<Writer>)| {
            (least..6).map(move |kind| (kind, [&group[..], &[kinds(place)[kind]]].concat()))
        };
        groups = groups.into_iter().flat_map(extend).collect();
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

#[test]
fn two_writers() {
    assert_faultless(&groups(&["ab", "cd"], 1), &initial_states(), 1, true);
}

#[test]
fn three_writers() {
    let (few_staged, others) = groups(&["ab", "c", "d"], 1)
        .into_iter()
        .partition::<Vec<_>, _>(|group| !matches!(group[1], Writer::Staged(..)));
    assert_faultless(&few_staged, &initial_states()[2..3], 1, false);
    assert_faultless(&others, &initial_states()[2..3], 0, false);
}

#[test]
#[ignore = "takes minutes"]
fn two_writers_at_length() {
    assert_faultless(&groups(&["ab", "cd"], 2), &initial_states()[2..3], 2, true);
}

#[test]
#[ignore = "takes minutes"]
fn three_writers_at_length() {
    assert_faultless(&groups(&["ab", "c", "d"], 1), &initial_states(), 1, false);
}

#[test]
fn the_blind_writer_has_the_originals_faults() {
    use Writer::{BlindAtomic, BlindSwap, Delete};
    let faults = |writers: &[Writer], unknown_commits| -> BTreeSet<Fault> {
        let scenario = Scenario {
            writers,
            initial: rows_of(KEY, b"old", 1, 0),
            unknown_commits,
            split_transactions: true,
        };
        explore(&scenario).faults.into_keys().collect()
    };
    assert_eq!(faults(&[BlindSwap("ab")], 1), [].into(), "alone, it is right");
    assert!(faults(&[BlindSwap("ab"), BlindSwap("cd")], 0).contains(&Fault::Mixed));
    assert!(faults(&[BlindSwap("abc"), BlindSwap("d")], 0).contains(&Fault::Corrupted));
    assert!(faults(&[BlindSwap("ab"), Delete], 0).contains(&Fault::Corrupted));
    assert_eq!(faults(&[BlindAtomic("ab"), BlindAtomic("cd")], 0), [].into());
    assert_eq!(faults(&[BlindAtomic("ab"), BlindAtomic("cd")], 1), [Fault::AppliedTwice].into());
}
