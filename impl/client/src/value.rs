//! Between Rust's values and PHP's serialized text.

mod cursor;
mod de;
mod names;
mod raw;
mod ser;
mod tree;

use std::fmt::Display;

use lockstep_php::{Key, ParseError, UncertainReference};

pub use raw::Raw;
pub use tree::{Entries, Value};

/// The deepest nesting of a serde type, which is walked by recursion. A [`Value`] or a [`Raw`]
/// goes as deep as PHP does.
pub const MAX_DEPTH: usize = 256;

/// What can be stored: any [`serde::Serialize`] type, a [`Value`] or a [`Raw`].
pub trait ToPhp {
    /// Appends the serialized value. References count from `first_slot`, the value's own place
    /// among all the values of the text, from 1.
    fn write_php(&self, first_slot: u64, out: &mut Vec<u8>) -> Result<(), ValueError>;
}

/// What can be read: any [`serde::de::DeserializeOwned`] type, a [`Value`] or a [`Raw`].
pub trait FromPhp: Sized {
    /// Converts a serialized value.
    fn from_php(raw: &Raw) -> Result<Self, ValueError>;
}

/// A value does not fit the Rust type, or has no PHP form.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{}", .0.message, if .0.path.is_empty() { "" } else { " at " }, .0.path)]
pub struct ValueError(
    // Boxed, so that the result of reading each number fits in registers.
    Box<Detail>,
);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Detail {
    message: String,
    /// Such as `["users"][3]`.
    path: String,
}

impl ValueError {
    #[cold]
    fn new(message: impl Display) -> Self {
        Self(Box::new(Detail { message: message.to_string(), path: String::new() }))
    }

    fn too_deep() -> Self {
        Self::new(format_args!(
            "a cycle, or nesting deeper than {MAX_DEPTH} levels (read it as a Value)"
        ))
    }

    /// Keeps the outermost steps of a long path.
    #[cold]
    fn inside(mut self, key: &Key<'_>) -> Self {
        const LONGEST_PATH: usize = 120;
        let step = match key {
            Key::Int(int) => format!("[{int}]"),
            Key::String(name) => {
                format!("[\"{}\"]", name[..name.len().min(LONGEST_PATH)].escape_ascii())
            }
        };
        let path = &mut self.0.path;
        path.insert_str(0, &step);
        if path.len() > LONGEST_PATH {
            path.replace_range(LONGEST_PATH.., "...");
        }
        self
    }
}

impl From<ParseError> for ValueError {
    fn from(error: ParseError) -> Self {
        Self::new(error)
    }
}

impl From<UncertainReference> for ValueError {
    fn from(error: UncertainReference) -> Self {
        Self::new(error)
    }
}
