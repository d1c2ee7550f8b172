//! How far a takeover has come. The new store holds this, so it lasts as long as the values do.

use std::fmt;

use lockstep_php::{Lexer, Scalar, Token};
use lockstep_wire::{Address, Command, reply};

use crate::store::call;
use crate::{Failure, Store};

/// Holds the record in the new store, and the takeover's mark in the old one.
pub(super) const KEY: &str = "lockstep-server:takeover";

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Forwarding,
    Fetching,
    /// As `Fetching`, until the old server stops.
    Ending,
    Done,
}

impl Phase {
    pub const ALL: [Phase; 4] = [Phase::Forwarding, Phase::Fetching, Phase::Ending, Phase::Done];
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["forwarding", "fetching", "ending", "done"][*self as usize])
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Record {
    pub phase: Phase,
    /// What the mark in the old store says.
    pub id: String,
    /// The process that is at work, or was when it crashed.
    pub owner: Option<String>,
    pub old: Address,
}

impl Record {
    pub async fn read(store: &impl Store) -> Result<Option<Self>, Failure> {
        let text = call(store, KEY.as_bytes(), Command::Get).await?;
        if text == reply::NULL {
            return Ok(None);
        }
        Ok(Some(Record::parse(&text).ok_or_else(|| format!("the key {KEY} is damaged"))?))
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let Token::Scalar(Scalar::String(text)) = Lexer::new(text).token().ok()? else {
            return None;
        };
        let [phase, id, owner, old] =
            Vec::from_iter(str::from_utf8(&text).ok()?.splitn(4, ' '))[..]
        else {
            return None;
        };
        Some(Record {
            phase: Phase::ALL.into_iter().find(|known| known.to_string() == phase)?,
            id: id.to_owned(),
            owner: (owner != "-").then(|| owner.to_owned()),
            old: old.parse().ok()?,
        })
    }

    pub async fn write(&self, store: &impl Store) -> Result<(), Failure> {
        let Record { phase, id, owner, old } = self;
        let text = format!("{phase} {id} {} {old}", owner.as_deref().unwrap_or("-"));
        let value = Scalar::string(text.as_bytes()).serialize();
        call(store, KEY.as_bytes(), Command::Set(value.into())).await.map(drop)
    }
}
