//! Two libraries on one cluster, each reading and overwriting what the other wrote.

use lockstep_model::chunks::{ATOMIC_CAP, MAX_CHUNK_SIZE};

use super::library::Caller;
use super::play::Play;
use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Step};
use crate::namespace::Namespace;
use crate::run::Judged;
use crate::text::fill;

pub(super) async fn run(writer: &mut Caller, reader: &mut Caller, namespace: &Namespace) -> Judged {
    let key = namespace.key(b"k");
    for length in [0, 1_000, MAX_CHUNK_SIZE + 1, ATOMIC_CAP, 12_000_000] {
        for via in [Via::Swap].into_iter().chain((length <= ATOMIC_CAP).then_some(Via::Atomic)) {
            let set = Call::set(&key, &fill(length, via as usize), via);
            Play::new(writer, namespace).step(&Step::ok(set.clone())).await?;
            let mut play = Play::new(reader, namespace);
            play.transcript.push((set, Some(Answer::Ok)));
            play.step(&Step::get(&key, [Allowed::Last])).await?;
            play.step(&Step::ok(Call::set(&key, b"over it", Via::Swap))).await?;
            play.step(&Step::get(&key, [Allowed::Last])).await?;
        }
    }
    Ok(())
}
