//! Generated histories: drawn from a seed, and turned into scripts by the model.

mod compose;
mod confusable;
mod draft;
pub mod history;
mod keys;
pub mod profiles;
pub mod scripting;
pub mod simplify;
mod sizes;
mod values;
