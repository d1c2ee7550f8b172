//! Chunk layers with one fault each. The suite must catch every one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use lockstep::Layer;
use lockstep_chunks::{Engine, Faulty, Memory, Transaction};
use lockstep_model::chunks::{self as model, Rows, metadata_key, namespace};
use lockstep_suite::{Answer, Call, Library, LibraryClient, Options, Report, Status, Target, Via};

use crate::blind;
use crate::support::{only, seeds};

macro_rules! zoo {
    ($($flaw:ident: $test:ident caught by $group:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        enum Flaw { $($flaw,)* }
        $(#[test] fn $test() { assert_caught(Flaw::$flaw, $group) })*
    };
}

// Each is run on the group of cases that is there for its kind of fault.
zoo! {
    StaleTail: stale_tail caught by "spec",
    EmptyReadsAsMissing: empty_reads_as_missing caught by "spec",
    MissingReadsAsEmpty: missing_reads_as_empty caught by "spec",
    CapOneTooLow: cap_one_too_low caught by "spec",
    CapOneTooHigh: cap_one_too_high caught by "spec",
    SwapIsCapped: swap_is_capped caught by "spec",
    ChunkSizeIsClamped: chunk_size_is_clamped caught by "spec",
    ClearsBeforeChecking: clears_before_checking caught by "spec",
    DeleteKeepsChunks: delete_keeps_chunks caught by "spec",
    DeleteClearsSuffixes: delete_clears_suffixes caught by "spec",
    CorruptedReadsAsMissing: corrupted_reads_as_missing caught by "spec",
    SnapshotReadsOneChunk: snapshot_reads_one_chunk caught by "spec",
    CommitsEachWrite: commits_each_write caught by "chunk-limit.transaction",
    ChunkSizeIsIgnored: chunk_size_is_ignored caught by "value",
    ZeroChunksAreHoles: zero_chunks_are_holes caught by "value",
    EqualChunksAreStoredOnce: equal_chunks_are_stored_once caught by "generated/calls",
    SwapIsAtomic: swap_is_atomic caught by "layout",
    LengthIsUnchecked: length_is_unchecked caught by "corruption",
    NestedKeysAreCleared: nested_keys_are_cleared caught by "isolation",
    ChunkSizeIs32Bits: chunk_size_is_32_bits caught by "generated/calls",
    TrailingNulIsTrimmed: trailing_nul_is_trimmed caught by "generated/calls",
    GenerationIsSigned: generation_is_signed caught by "generated/calls",
    ReadsAreCached: reads_are_cached caught by "generated/tampering",
    BlindSwap: blind_swap_after_a_crash caught by "generated/leftovers",
    ReadsInTwoTransactions: reads_in_two_transactions caught by "concurrent/atomic-writers",
    SwapDeletesFirst: swap_deletes_first caught by "concurrent/one-swap-writer",
}

#[test]
fn blind_swap_in_a_race() {
    assert_caught(Flaw::BlindSwap, "concurrent/swap-writers");
}

#[test]
fn a_generated_failure_is_shrunk() {
    let report = judge(Flaw::StaleTail, "generated/calls", 1);
    let failure = report.cases[0].failure.as_ref().unwrap();
    assert_eq!(
        (&*failure.summary, failure.shrunk_to),
        ("the stored rows are wrong", Some(2)),
        "{report}"
    );
}

fn judge(flaw: Flaw, group: &str, seed: u64) -> Report {
    // How many races fit into a default run depends on the machine.
    let duration = group.starts_with("concurrent").then_some(Duration::from_secs(60));
    let options = Options { duration, seed: Some(seed), fail_fast: true, ..only(&[group]) };
    let library = FlawedLibrary(flaw, Layer::in_memory(1));
    Target::library(&format!("{flaw:?}"), library).check_blocking(&options).unwrap()
}

fn assert_caught(flaw: Flaw, group: &str) {
    for seed in seeds().take_while(|seed| group.contains('/') || *seed == 1) {
        let report = judge(flaw, group, seed);
        let outcome = (report.with_status(Status::Failed).count(), report.exit_status());
        assert_eq!(outcome, (1, 1), "{report}");
    }
}

/// The real layer, except for the calls that its flaw concerns.
struct Flawed {
    flaw: Flaw,
    layer: Layer<Faulty<Memory>>,
    cache: RefCell<HashMap<Vec<u8>, Answer>>,
}

struct FlawedLibrary(Flaw, Layer<Faulty<Memory>>);

impl Library for FlawedLibrary {
    fn open(&self) -> Result<Box<dyn LibraryClient>> {
        Ok(Box::new(Flawed { flaw: self.0, layer: self.1.clone(), cache: RefCell::default() }))
    }
}

impl LibraryClient for Flawed {
    fn call<'a>(&'a mut self, call: &'a Call) -> LocalBoxFuture<'a, Result<Answer>> {
        async move {
            Ok(match call {
                Call::Set { key, value, chunk_size, via } => {
                    self.set(key, value, *chunk_size, *via).await
                }
                Call::SetBoth { keys, value } if self.flaw == Flaw::CommitsEachWrite => {
                    self.set(&keys[0], value, 100_000, Via::Atomic).await;
                    self.set(&keys[1], value, 100_000, Via::Atomic).await
                }
                Call::Get { key, snapshot } => self.get(key, *snapshot).await,
                Call::Delete { key } => self.delete(key).await,
                raw => self.layer.answer(raw).await,
            })
        }
        .boxed_local()
    }
}

impl Flawed {
    fn engine(&self) -> &impl Engine {
        self.layer.0.engine()
    }

    async fn rows(&self, key: &[u8]) -> Rows {
        let range = namespace(key);
        let Answer::Rows(rows) =
            self.layer.answer(&Call::Rows { begin: range.start, end: range.end }).await
        else {
            panic!()
        };
        rows
    }

    async fn clear(&self, begin: Vec<u8>, end: Vec<u8>) -> Answer {
        self.layer.answer(&Call::Clear { begin, end }).await
    }

    async fn set(&self, key: &[u8], value: &[u8], mut chunk_size: i64, mut via: Via) -> Answer {
        self.cache.borrow_mut().remove(key);
        let is_valid = (1..=100_000).contains(&chunk_size) && key.len() < 9_000;
        let too_large = Answer::TooLarge { value_size: value.len(), max_size: 8_000_000 };
        match (self.flaw, via) {
            (Flaw::StaleTail, Via::Atomic) if is_valid && value.len() <= 8_000_000 => {
                let rows = model::rows_of(key, value, chunk_size as usize, 0);
                blind::commit(self.engine(), |transaction| {
                    rows.iter().for_each(|(key, value)| transaction.set(key, value))
                })
                .await;
                return Answer::Ok;
            }
            (Flaw::ZeroChunksAreHoles | Flaw::EqualChunksAreStoredOnce, Via::Atomic)
                if is_valid && value.len() <= 8_000_000 =>
            {
                let mut rows = Vec::from_iter(model::rows_of(key, value, chunk_size as usize, 0));
                match self.flaw {
                    Flaw::ZeroChunksAreHoles => rows.retain(|(_, chunk)| *chunk != [0; 100_000]),
                    _ => rows.dedup_by(|next, last| next.1.len() > 1000 && next.1 == last.1),
                }
                self.delete(key).await;
                blind::commit(self.engine(), |it| {
                    rows.iter().for_each(|(key, row)| it.set(key, row))
                })
                .await;
                return Answer::Ok;
            }
            (Flaw::CapOneTooHigh, Via::Atomic) if value.len() == 8_000_001 => {
                return blind::set_atomically(self.engine(), key, value, 100_000)
                    .map(|()| Answer::Ok)
                    .await;
            }
            (Flaw::NestedKeysAreCleared, Via::Atomic) if is_valid && !key.is_empty() => {
                return blind::set_atomically(self.engine(), key, value, 100_000)
                    .map(|()| Answer::Ok)
                    .await;
            }
            (Flaw::BlindSwap, Via::Swap) if is_valid => {
                return blind::swap(self.engine(), key, value, chunk_size as usize, 80)
                    .map(|()| Answer::Ok)
                    .await;
            }
            (Flaw::CapOneTooLow, Via::Atomic | Via::Transaction) if value.len() == 8_000_000 => {
                return too_large;
            }
            (Flaw::SwapIsCapped, Via::Swap) if value.len() > 8_000_000 => return too_large,
            (Flaw::ClearsBeforeChecking, Via::Transaction)
            | (Flaw::SwapDeletesFirst, Via::Swap) => _ = self.delete(key).await,
            (Flaw::GenerationIsSigned, Via::Swap)
                if model::active_generation(&self.rows(key).await, key) >= Some(0x7fff_ffff) =>
            {
                self.delete(key).await;
            }
            (Flaw::ChunkSizeIsClamped, _) => chunk_size = chunk_size.min(100_000),
            (Flaw::ChunkSizeIsIgnored, _) if is_valid => chunk_size = 100_000,
            (Flaw::ChunkSizeIs32Bits, _) => chunk_size = (chunk_size as i32).into(),
            (Flaw::SwapIsAtomic, Via::Swap) if value.len() <= 8_000_000 => via = Via::Atomic,
            _ => {}
        }
        self.layer
            .answer(&Call::Set { key: key.to_vec(), value: value.to_vec(), chunk_size, via })
            .await
    }

    async fn get(&self, key: &[u8], snapshot: bool) -> Answer {
        match (self.flaw, self.layer.answer(&Call::Get { key: key.to_vec(), snapshot }).await) {
            (Flaw::EmptyReadsAsMissing, Answer::Value(value)) if value.is_empty() => {
                Answer::Missing
            }
            (Flaw::MissingReadsAsEmpty, Answer::Missing) => Answer::Value(Vec::new()),
            (Flaw::CorruptedReadsAsMissing, Answer::Corrupted(_)) => Answer::Missing,
            (Flaw::SnapshotReadsOneChunk, Answer::Value(value)) if snapshot => {
                Answer::Value(value[..value.len().min(100_000)].to_vec())
            }
            (Flaw::TrailingNulIsTrimmed, Answer::Value(value)) => {
                Answer::Value(value.trim_suffix(b"\0\0").to_vec())
            }
            (Flaw::ReadsAreCached, answer) => {
                self.cache.borrow_mut().entry(key.to_vec()).or_insert(answer).clone()
            }
            (Flaw::LengthIsUnchecked, Answer::Corrupted(cause)) if cause.contains("were found") => {
                Answer::Value(self.rows(key).await.into_values().skip(1).flatten().collect())
            }
            (Flaw::ReadsInTwoTransactions, _) => {
                let Some(record) = self.rows(key).await.remove(&metadata_key(key)) else {
                    return Answer::Missing;
                };
                let mut rows = self.rows(key).await;
                rows.insert(metadata_key(key), record);
                model::get(&rows, key)
                    .map_or(Answer::Corrupted(String::new()), |value| Answer::Value(value.unwrap()))
            }
            (_, answer) => answer,
        }
    }

    async fn delete(&self, key: &[u8]) -> Answer {
        self.cache.borrow_mut().remove(key);
        match self.flaw {
            Flaw::DeleteKeepsChunks => {
                self.clear(metadata_key(key), [key, b"\0\x01"].concat()).await
            }
            Flaw::DeleteClearsSuffixes => {
                self.clear(namespace(key).start, [key, b"\xff"].concat()).await
            }
            _ => self.layer.answer(&Call::Delete { key: key.to_vec() }).await,
        }
    }
}
