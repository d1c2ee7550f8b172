//! Why connections are closed, counted and logged at a bounded rate.

use std::fmt::Display;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lockstep_wire::Refusal;
use lockstep_wire::frame::LengthError;

use crate::Failure;
use crate::memory::Full;

const LINES_A_SECOND: u32 = 10;
/// The labels of causes in logs and metrics.
const REASONS: [&str; 8] = [
    "bad_request",
    "too_long",
    "store_full",
    "store_failed",
    "stalled",
    "busy",
    "too_many_connections",
    "cannot_accept",
];

/// Why the server ends a connection. No message holds a key or a value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Request(#[from] Refusal),
    #[error(transparent)]
    Store(Failure),
    #[error("a request stalled for {0:?}, after {1} bytes")]
    Stalled(Duration, usize),
    #[error("a long request waited {0:?} for other connections' bytes in flight")]
    Busy(Duration),
    #[error("the limit of {0} connections is reached")]
    TooManyConnections(usize),
    #[error("cannot accept a connection: {0}")]
    Accept(io::Error),
}

impl Cause {
    fn reason(&self) -> &'static str {
        match self {
            Cause::Request(Refusal::Length(LengthError::TooLong { .. })) => "too_long",
            Cause::Request(_) => "bad_request",
            Cause::Store(failure) if failure.is::<Refusal>() => "bad_request",
            Cause::Store(failure) if failure.is::<Full>() => "store_full",
            Cause::Store(_) => "store_failed",
            Cause::Stalled(..) => "stalled",
            Cause::Busy(_) => "busy",
            Cause::TooManyConnections(_) => "too_many_connections",
            Cause::Accept(_) => "cannot_accept",
        }
    }
}

/// Each reason has its own rate, so that a flood of one kind does not hide another.
#[derive(Debug, Default)]
pub(crate) struct Refusals([Mutex<Tally>; REASONS.len()]);

#[derive(Debug, Default)]
struct Tally {
    total: u64,
    second_began: Option<Instant>,
    lines: u32,
    unlogged: u64,
}

impl Refusals {
    pub fn record(&self, peer: &impl Display, cause: &Cause) {
        let reason = cause.reason();
        let index = REASONS.iter().position(|known| *known == reason).expect("it is listed");
        let admitted = self.0[index].lock().expect("counting does not panic").count(Instant::now());
        if let Some(unlogged) = admitted {
            let unlogged = (unlogged > 0).then_some(unlogged);
            tracing::warn!(%peer, reason, cause = cause.to_string(), unlogged, "refused");
        }
    }

    pub fn totals(&self) -> Vec<(&'static str, u64)> {
        let total = |tally: &Mutex<Tally>| tally.lock().expect("counting does not panic").total;
        REASONS.into_iter().zip(self.0.iter().map(total)).collect()
    }
}

impl Tally {
    /// If this one may be logged, how many before it were not.
    fn count(&mut self, now: Instant) -> Option<u64> {
        self.total += 1;
        if self.second_began.is_none_or(|began| now - began >= Duration::from_secs(1)) {
            (self.second_began, self.lines) = (Some(now), 0);
        }
        if self.lines == LINES_A_SECOND {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_lines_a_second_and_the_next_says_how_many_were_left_out() {
        let (mut tally, start) = (Tally::default(), Instant::now());
        let logged = (0..25).filter_map(|ms| tally.count(start + Duration::from_millis(ms * 40)));
        assert_eq!(logged.collect::<Vec<_>>(), [0; 10]);
        let later = start + Duration::from_secs(1);
        assert_eq!([tally.count(later), tally.count(later)], [Some(15), Some(0)]);
        assert_eq!(tally.total, 27);
    }
}
