//! Servers and FoundationDB clusters in containers, and the two commands that build on them:
//! `lockstep matrix` and `lockstep faults`. It serves the `lockstep` command, and may change in any release.
#![allow(missing_docs, reason = "only Lockstep itself uses it")]

pub mod containers;
pub mod faults;
pub mod matrix;
