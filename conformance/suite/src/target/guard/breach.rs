//! What the guard holds back.

use std::fmt;

/// Why a live target may not get something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    Request,
    Key,
    Value,
    Unfinished,
    Heap,
    Connections,
    /// Not the guard's doing: this process or machine cannot open another connection.
    OwnFiles,
}

impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Breach::Request => "a request that is not as the stock client ordinarily writes it",
            Breach::Key => "a key that is not a string under the run's own prefix",
            Breach::Value => "an object, a reference, deep nesting or non-canonical text",
            Breach::Unfinished => "a frame that is never finished",
            Breach::Heap => "more keys or data than it may be made to hold",
            Breach::Connections => "more than 32 connections",
            Breach::OwnFiles => {
                "Lockstep itself has too few open files or ports; raise `ulimit -n` to 4096"
            }
        })
    }
}

impl std::error::Error for Breach {}

impl Breach {
    /// Why a case is skipped.
    pub fn left_out(self) -> String {
        match self {
            Breach::OwnFiles => format!("not run: {self}"),
            _ => format!("left out, as a live server would get {self}"),
        }
    }
}
