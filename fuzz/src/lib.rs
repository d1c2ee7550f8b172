//! What the targets that use a socket share.

use std::path::PathBuf;
use std::sync::LazyLock;

use lockstep_wire::frame;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

pub fn socket_path() -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    FOLDER.path().join("socket")
}

/// Lines become frames, so that a mutation need not fix a length too. An unended line stays raw.
pub fn framed_lines(input: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for line in input.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\n") {
            Some(payload) => frame::write(payload, &mut stream),
            None => stream.extend(line),
        }
    }
    stream
}
