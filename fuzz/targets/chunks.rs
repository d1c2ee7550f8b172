//! Any metadata and rows under one key. The layer must read them as the model does.
#![no_main]

use std::time::Duration;

use futures_util::FutureExt;
use lockstep_chunks::{Engine, Error, Memory, Transaction};
use lockstep_model::chunks::{self, Rows, chunk_key, metadata_key};

const KEY: &[u8] = b"k";

// The first line is the metadata. Each other is a generation, an index, the length of a stray
// suffix to the row's key, that suffix, and the chunk.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|byte| *byte == b'\n');
    let mut rows = Rows::from([(metadata_key(KEY), lines.next().unwrap().to_vec())]);
    for line in lines {
        if let [generation, index, stray, rest @ ..] = line
            && let Some((suffix, chunk)) = rest.split_at_checked(usize::from(*stray))
        {
            let key = chunk_key(KEY, u32::from(*generation), u32::from(*index));
            rows.insert([&key, suffix].concat(), chunk.to_vec());
        }
    }
    let engine = Memory::new();
    let begin = || engine.begin(Duration::from_secs(5)).unwrap();
    let writing = begin();
    rows.iter().for_each(|(key, value)| writing.set(key, value));
    writing.commit().now_or_never().unwrap().unwrap();
    match (lockstep_chunks::get(&begin(), KEY).now_or_never().unwrap(), chunks::get(&rows, KEY)) {
        (Ok(read), Ok(due)) => assert_eq!(read, due),
        (Err(Error::Corrupted { .. }), Err(_)) => {}
        (read, due) => panic!("the layer gives {read:?}, and the model {due:?}"),
    }
});
