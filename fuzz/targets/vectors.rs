//! Any bytes as a vector file of each suite, or a list of known failures.
#![no_main]

use std::sync::LazyLock;

use lockstep_suite::chunks::ChunkSuite;
use lockstep_suite::client::ClientSuite;
use lockstep_suite::run::{KnownFailures, load_vectors};
use lockstep_suite::server::ServerSuite;
use lockstep_suite::vector::Source;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let paths = [FILE.path().to_owned()];
    std::fs::write(&paths[0], input).unwrap();
    let errors = [
        load_vectors::<ServerSuite>(&paths).err(),
        load_vectors::<ClientSuite>(&paths).err(),
        load_vectors::<ChunkSuite>(&paths).err(),
        Source::read(&paths[0]).and_then(KnownFailures::parse).err(),
    ];
    for error in errors.into_iter().flatten() {
        assert!(format!("{error:#}").contains(paths[0].to_str().unwrap()), "no file in: {error:#}");
    }
});
