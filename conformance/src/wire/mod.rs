//! The wire suite: the six commands in length-prefixed frames.

pub mod bystander;
pub mod check;
pub mod concurrent;
pub mod diff;
pub mod explain;
pub mod footprint;
pub mod generated;
pub mod greeting;
pub mod limits;
pub mod link;
pub mod oracle;
pub mod play;
pub mod rehearsal;
pub mod rerecord;
pub mod script;
pub mod session;
pub mod spell;
pub mod v2;
pub mod vector;
