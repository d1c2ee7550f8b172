//! Killing a writer in the middle of a swap, which leaves whatever its own library stages.

use std::time::Instant;

use fastrand::Rng;

use super::library::Caller;
use super::play::Play;
use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Step};
use crate::namespace::Namespace;
use crate::run::Judged;
use crate::text::fill;

const KILLS: u32 = 8;
/// Two full transactions and the start of a third.
const LENGTH: usize = 17_000_000;

pub(super) async fn run(caller: &mut Caller, namespace: &Namespace, seed: u64) -> Judged {
    let mut random = Rng::with_seed(seed);
    let large = fill(LENGTH, 0);
    let swap = |key: &[u8], value: &[u8]| Call::set(key, value, Via::Swap);
    // A commit that was on its way may land at any later time, so the large value is always allowed.
    let read = |key: &[u8], small: &[u8]| {
        Step::get(key, [small, &large].map(|value| Allowed::Exactly(Answer::Value(value.to_vec()))))
    };
    let started = Instant::now();
    Play::new(caller, namespace).step(&Step::ok(swap(&namespace.key(b"timed"), &large))).await?;
    let whole = started.elapsed();

    for kill in 0..KILLS {
        let key = namespace.key(kill.to_string().as_bytes());
        let mut victim = caller.sibling();
        Play::new(&mut victim, namespace).step(&Step::ok(swap(&key, b"old"))).await?;
        let mut play = Play::new(caller, namespace);
        play.transcript.push((swap(&key, b"old"), Some(Answer::Ok)));
        let lifetime = whole.mul_f64((f64::from(kill) + random.f64()) / f64::from(KILLS));
        // Finished, failed or killed: the same must hold afterwards.
        let _ = tokio::time::timeout(lifetime, victim.call(&swap(&key, &large))).await;
        play.transcript.push((swap(&key, &large), None));
        play.step(&read(&key, b"old")).await?;
        play.step(&Step::ok(swap(&key, b"new"))).await?;
        play.step(&read(&key, b"new")).await?;
        play.step(&Step::ok(Call::Delete { key })).await?;
    }
    Ok(())
}
