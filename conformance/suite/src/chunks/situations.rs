//! The situations that a chunk library is put in, by name. Lists of known failures hold these names.

use lockstep_model::chunks::{self as model, ATOMIC_CAP, MAX_CHUNK_SIZE, Rows};

use super::protocol::{Call, SET_BOTH};
use super::step::{Script, Step};
use crate::run::Visit;

pub(super) const OVER_LONGER: &str = "write-over-longer-value";

pub(super) fn situations(script: &Script, visit: Visit<'_>) {
    let mut rows = Rows::new();
    for Step { call, line, .. } in &script.steps {
        let note = &mut |holds: bool, situation: &str| {
            if holds {
                visit(*line, situation)
            }
        };
        let (name, key) = match call {
            Call::Set { key, via, .. } => (via.to_string(), key),
            Call::Get { key, snapshot } => {
                (if *snapshot { "snapshot" } else { "get" }.to_owned(), key)
            }
            Call::Delete { key } => ("delete".to_owned(), key),
            Call::Put { key, value } => {
                rows.insert(key.clone(), value.clone());
                continue;
            }
            Call::Clear { begin, .. } => {
                rows.remove(begin);
                continue;
            }
            Call::SetBoth { .. } => {
                note(true, SET_BOTH);
                continue;
            }
            Call::Rows { .. } => continue,
        };
        let (old, generation) = (model::get(&rows, key), model::active_generation(&rows, key));
        let state = match &old {
            Ok(None) => "missing",
            Ok(Some(value)) if value.is_empty() => "empty",
            Ok(Some(_)) => "value",
            Err(model::Failure::Corrupted(_)) => "corrupted",
            Err(_) => "invalid-key",
        };
        let active = generation.map(|generation| model::generation_range(key, generation));
        let is_leftover = |row: &Vec<u8>| {
            *row != model::metadata_key(key) && active.as_ref().is_none_or(|it| !it.contains(row))
        };
        note(true, &name);
        note(true, &format!("{name}-on-{state}"));
        note(
            rows.range(model::namespace(key)).any(|(row, _)| is_leftover(row)),
            &format!("{name}-over-leftovers"),
        );
        note(generation >= Some(254), "late-generation");
        note(rows.contains_key(key), "plain-value-on-key");
        note(
            rows.keys().any(|row| !row.starts_with(key) || row.get(key.len()) > Some(&0)),
            "other-keys",
        );
        note(key.len() > 9000, "long-key");
        match call {
            Call::Set { value, chunk_size, via, .. } => {
                let old_length = old.ok().flatten().map_or(0, |old| old.len());
                note(old_length > value.len(), OVER_LONGER);
                note(value.is_empty(), "empty-value");
                note(value.len() >= ATOMIC_CAP, "value-at-or-over-cap");
                note(value.ends_with(&[0]), "value-ends-with-nul");
                match model::set(&mut rows, key, value, *chunk_size, via.mode()) {
                    Ok(()) => of_chunks(
                        Vec::from_iter(value.chunks(*chunk_size as usize)),
                        *chunk_size as usize,
                        note,
                    ),
                    Err(_) if (1..=MAX_CHUNK_SIZE as i64).contains(chunk_size) => {
                        note(true, "refused-write")
                    }
                    Err(_) => ["invalid-chunk-size", "refused-write"]
                        .into_iter()
                        .for_each(|it| note(true, it)),
                }
            }
            Call::Delete { .. } => _ = model::delete(&mut rows, key),
            _ => {}
        }
    }
}

fn of_chunks(chunks: Vec<&[u8]>, size: usize, note: &mut dyn FnMut(bool, &str)) {
    note(chunks.len() > 1, "several-chunks");
    note(chunks.len() > 255, "over-255-chunks");
    note(size < MAX_CHUNK_SIZE && chunks.len() > 1, "small-chunks");
    note(chunks.last().is_some_and(|last| last.len() == size), "full-last-chunk");
    note(chunks.iter().any(|chunk| chunk.iter().all(|byte| *byte == 0)), "chunk-of-zeros");
    note(chunks.iter().any(|chunk| chunk.ends_with(&[0])), "chunk-ends-with-nul");
    note(chunks.array_windows().any(|[a, b]| a == b), "equal-chunks");
}
