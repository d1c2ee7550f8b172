//! The forms of a report: terminal, JUnit, JSON, Markdown and HTML.

mod files;
mod forms;
pub mod html;
mod junit;
pub mod markdown;
mod overview;
mod tally;
mod terminal;

pub use files::{OWNER_ONLY, Unwritten, write_files};
pub use forms::Forms;
pub use overview::Overview;
