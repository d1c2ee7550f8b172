//! Where the store keeps things. docs/run-the-server.md describes this layout, which later
//! releases must read.

use std::ops::Range;

use bytes::Bytes;
use sha2::{Digest, Sha256};

pub(super) const FORMAT: &[u8] = b"1";
/// No UTF-8 text holds this byte, so a store is never inside another whose prefix is shorter.
const END_OF_PREFIX: u8 = 0xfe;
const LONGEST_PREFIX: usize = 256;
/// A chunk's key counts three times against a transaction, so long keys are replaced by their digest.
const LONGEST_PLAIN_KEY: usize = 256;

#[derive(Debug)]
pub(super) struct Layout {
    root: Vec<u8>,
}

impl Layout {
    pub fn new(prefix: &str) -> Result<Self, String> {
        if prefix.len() > LONGEST_PREFIX || prefix.contains('\0') {
            return Err(format!("the prefix must have at most {LONGEST_PREFIX} bytes, and no NUL"));
        }
        Ok(Self { root: [prefix.as_bytes(), &[END_OF_PREFIX]].concat() })
    }

    pub fn range(&self) -> Range<Vec<u8>> {
        self.root.clone()..[&self.root[..], b"\xff"].concat()
    }

    pub fn format_key(&self) -> Vec<u8> {
        [&self.root[..], b"format"].concat()
    }

    /// The base key of a wire key's chunked value. It holds no NUL, so no value's namespace is inside another's.
    pub fn base_key(&self, key: &[u8]) -> Bytes {
        let mut base = Vec::with_capacity(self.root.len() + 2 + key.len().min(LONGEST_PLAIN_KEY));
        base.extend(&self.root);
        if key.len() > LONGEST_PLAIN_KEY {
            base.extend(b"h/");
            base.extend(hex::encode(Sha256::digest(key)).bytes());
        } else {
            base.extend(b"k/");
            for &byte in key {
                if byte <= 1 { base.extend([1, byte + 1]) } else { base.push(byte) }
            }
        }
        base.into()
    }
}
