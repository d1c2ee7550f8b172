//! Fresh keys. Every key of a run starts with the same twelve random digits.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Never derived from `--seed`: two runs with one seed may share a target.
static RUN_DIGITS: LazyLock<u64> =
    LazyLock::new(|| fastrand::u64(100_000_000_000..900_000_000_000));
static RUN_PREFIX: LazyLock<String> = LazyLock::new(|| format!("{}:ls", *RUN_DIGITS));
static ISSUED: AtomicU64 = AtomicU64::new(0);

/// The keys of one case.
#[derive(Debug, Clone, PartialEq)]
pub struct Namespace {
    /// How its string keys start. Always 24 bytes, so that a vector can state exact frame sizes.
    pub prefix: String,
    /// How its integer keys start. Always 17 digits, which leaves room for one more.
    pub digits: String,
}

impl Namespace {
    /// Keys that no earlier case has used.
    pub fn fresh() -> Self {
        let (run, case) = (*RUN_DIGITS, ISSUED.fetch_add(1, Ordering::Relaxed));
        Namespace {
            prefix: format!("{}{:08x}:", *RUN_PREFIX, case as u32),
            digits: format!("{run}{:05}", case % 100_000),
        }
    }

    /// The string key with this name.
    pub fn key(&self, name: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), name].concat()
    }

    /// The same, as a serialized string.
    pub fn serialized_key(&self, name: impl AsRef<[u8]>) -> Vec<u8> {
        lockstep_model::stock::string(self.key(name.as_ref()))
    }

    /// Whether `key` is one of its keys.
    pub fn holds(&self, key: &[u8]) -> bool {
        key.starts_with(self.prefix.as_bytes()) || key.starts_with(self.digits.as_bytes())
    }

    /// How the prefix of every case starts.
    pub fn run_prefix() -> &'static str {
        &RUN_PREFIX
    }
}
