//! Any bytes as a wire vector file, a chunk vector file, or a list of known failures.
#![no_main]

use std::sync::LazyLock;

use lockstep::known::KnownFailures;
use lockstep::source::Source;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let paths = [FILE.path().to_owned()];
    std::fs::write(&paths[0], input).unwrap();
    let errors = [
        lockstep::wire::vector::load(&paths).err(),
        lockstep::chunks::vector::load(&paths).err(),
        Source::read(&paths[0])
            .and_then(KnownFailures::parse)
            .map(|it| it.reason("a/b").is_some())
            .err(),
    ];
    for error in errors.into_iter().flatten() {
        assert!(format!("{error:#}").contains(paths[0].to_str().unwrap()), "no file in: {error:#}");
    }
});
