//! Making the new store the only one that counts for a key.
//!
//! A key is *settled* if the new store holds its value, or a note that it has none. A value is
//! never removed before that note is there, so the old value cannot come back, not even after a crash.

use std::hash::BuildHasher;

use lockstep_wire::{Command, Request, reply};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use crate::store::call;
use crate::{Failure, Store};

pub(super) const NOTE_PREFIX: &str = "lockstep-server:takeover:";
const LOCKS: usize = 256;

pub(super) struct Settler {
    /// Held from finding a key unsettled to settling it, but not while the old server is asked.
    locks: [Mutex<()>; LOCKS],
    hasher: foldhash::quality::RandomState,
}

impl Default for Settler {
    fn default() -> Self {
        Settler { locks: std::array::from_fn(|_| Mutex::new(())), hasher: Default::default() }
    }
}

fn note_of(key: &[u8]) -> Vec<u8> {
    format!("{NOTE_PREFIX}{}", hex::encode(&Sha256::digest(key)[..16])).into()
}

async fn note(store: &impl Store, key: &[u8]) -> Result<(), Failure> {
    call(store, &note_of(key), Command::Set(reply::TRUE.into())).await.map(drop)
}

/// The value is read first: if it has just been removed, its note is there by then.
async fn is_settled(store: &impl Store, key: &[u8]) -> Result<bool, Failure> {
    Ok(call(store, key, Command::Get).await? != reply::NULL
        || call(store, &note_of(key), Command::Get).await? != reply::NULL)
}

impl Settler {
    /// Prepares the store for `request`. True if that has carried it out: it removes an unsettled key.
    pub async fn prepare(
        &self,
        store: &impl Store,
        Request { key, command }: &Request<'_>,
        fetch: impl Future<Output = Result<Vec<u8>, Failure>>,
    ) -> Result<bool, Failure> {
        let removes = *command == Command::Delete || command.value() == Some(reply::NULL);
        let lock = &self.locks[self.hasher.hash_one(key) as usize % LOCKS];
        match command {
            Command::Set(_) if !removes => {}
            Command::Set(_) | Command::Delete => {
                let _turn = lock.lock().await;
                if !is_settled(store, key).await? {
                    // The note ends the key, and the command must not then remove a later value.
                    // The `delete` stops a fetched value whose commit timed out from arriving late.
                    call(store, key, Command::Delete).await?;
                    return note(store, key).await.map(|()| true);
                }
            }
            _ if is_settled(store, key).await? => {}
            _ => {
                let value = fetch.await?;
                let _turn = lock.lock().await;
                match is_settled(store, key).await? {
                    true => {}
                    false if value == reply::NULL => note(store, key).await?,
                    false => _ = call(store, key, Command::Add(value.into())).await?,
                }
            }
        }
        if removes {
            note(store, key).await?;
        }
        Ok(false)
    }
}
