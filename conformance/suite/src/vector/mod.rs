//! The format that vector files, lists of requirements and lists of known failures share.

mod lines;
mod reader;
pub mod requirements;
mod save;
mod source;
mod text;

pub use lines::{FORMAT_VERSION, KNOWN_FAILURES_FORMAT, Line, LineReader};
pub use reader::{Reader, read};
pub use requirements::{Level, Requirement};
pub use save::save_vector;
pub use source::{EMBEDDED, Source, replace_file};
pub use text::{Vector, require_distinct, vectors_in};
