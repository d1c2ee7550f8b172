//! Generated histories: drawn from a seed, judged by the model, and shrunk when they fail.

pub mod compose;
pub mod draft;
pub mod history;
pub mod keys;
pub mod lower;
pub mod profiles;
mod reduce;
pub mod save;
pub mod search;
pub mod shrink;
pub mod sizes;
pub mod values;
