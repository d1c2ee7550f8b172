//! The format that vector files, lists of requirements and lists of known failures share.

mod lines;
mod reader;
pub mod requirements;
mod save;
mod source;
mod text;

pub use lines::{FORMAT_VERSION, Line, LineReader};
pub use reader::{Reader, read};
pub use requirements::{Level, Requirement};
pub use save::vector_file;
pub use source::{EMBEDDED, Source, replace_file};
pub use text::{Vector, vectors_in};
