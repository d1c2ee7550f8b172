//! The writer that the specification describes: blind groups under the next generation, then a
//! blind swap, each repeated until it is known to have committed.

use std::time::Duration;

use lockstep_chunks::{Engine, Isolation, Transaction};
use lockstep_model::chunks::{Metadata, chunk_key, metadata_key, namespace, rows_of};

pub async fn commit<E: Engine>(engine: &E, write: impl Fn(&E::Transaction)) {
    loop {
        let transaction = engine.begin(Duration::MAX).unwrap();
        write(&transaction);
        match transaction.commit().await {
            Err(error) if error.is_transient() => {}
            outcome => return outcome.unwrap(),
        }
    }
}

pub async fn set_atomically(engine: &impl Engine, key: &[u8], value: &[u8], chunk_size: usize) {
    let (all, rows) = (namespace(key), rows_of(key, value, chunk_size, 0));
    commit(engine, |transaction| {
        transaction.clear(&all.start..&all.end);
        rows.iter().for_each(|(key, value)| transaction.set(key, value));
    })
    .await;
}

pub async fn swap(engine: &impl Engine, key: &[u8], value: &[u8], chunk_size: usize, group: usize) {
    let record = engine
        .begin(Duration::MAX)
        .unwrap()
        .get(&metadata_key(key), Isolation::Serializable)
        .await
        .unwrap();
    let generation = record
        .and_then(|record| Metadata::parse(&record))
        .map_or(0, |old| old.generation)
        .wrapping_add(1);
    let rows = Vec::from_iter(rows_of(key, value, chunk_size, generation));
    let (metadata, chunks) = rows.split_first().unwrap();
    for group in chunks.chunks(group) {
        commit(engine, |transaction| {
            group.iter().for_each(|(key, value)| transaction.set(key, value))
        })
        .await;
    }
    commit(engine, |transaction| {
        transaction.clear(&namespace(key).start..&chunk_key(key, generation, 0));
        transaction.set(&metadata.0, &metadata.1);
    })
    .await;
}
