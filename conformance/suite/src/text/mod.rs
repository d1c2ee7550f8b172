//! Bytes as a line of text. Everything stands for itself except `<directives>`, which
//! docs/write-vectors.md lists.

mod describe;
mod escape;
mod expand;
mod literal;

pub use describe::{abbreviate, describe, describe_word, printable};
pub use escape::{escape, escape_word};
pub use expand::{MAX_BYTES, Scope, fill, number, split_argument, split_word};
pub use literal::{php_call, php_literal};
