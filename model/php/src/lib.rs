//! PHP's values and serialize format, byte for byte as 64-bit PHP 8.2 has them.
//!
//! ```
//! use lockstep_php::Document;
//!
//! // Lenient spellings, a duplicate key, and a reference counted from the enclosing array.
//! let request = br#"a:1:{s:5:"value";a:3:{i:0;N;s:1:"0";d:1.50;i:+1;R:3;}}"#;
//! let document = Document::parse(request)?;
//! let value = document.root().field("value").expect("the field is there");
//! assert_eq!(value.serialize()?, b"a:2:{i:0;d:1.5;i:1;R:2;}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! No class is loaded or run: objects, enums and `C:` bodies are kept as they were written, as a PHP
//! that knew every class would keep them. `stdClass` is the one class with rules of its own.

mod address;
mod document;
mod error;
mod float;
mod graph;
mod key;
mod lexer;
mod number;
mod opaque;
mod parse;
mod precision;
mod print;
mod scalar;
mod scan;
mod token;

pub use address::{Address, AddressError};
pub use document::{Document, Kind, ValueRef};
pub use error::{ParseError, Problem, UncertainReference};
pub use key::Key;
pub use lexer::Lexer;
pub use number::Number;
pub use precision::with_17_digits;
pub use scalar::Scalar;
pub use scan::Scanner;
pub use token::Token;

/// PHP's default `unserialize_max_depth`. An empty array is not a level; an empty object is.
pub const MAX_DEPTH: usize = 4096;
