//! The wire suite: the six commands in length-prefixed frames.

pub mod check;
pub mod concurrent;
pub mod explain;
pub mod footprint;
pub mod link;
pub mod oracle;
pub mod play;
pub mod rerecord;
pub mod script;
pub mod session;
pub mod spell;
pub mod vector;
