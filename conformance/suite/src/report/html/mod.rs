//! One self-contained page, with no script.

mod failure;
mod page;
mod requirements;
mod runs;
mod timeline;

pub use page::{list, page};
pub(super) use runs::overview;
