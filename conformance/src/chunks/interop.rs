//! Two libraries on one cluster, each reading and overwriting what the other wrote.

use lockstep_model::chunks::{ATOMIC_CAP, MAX_CHUNK_SIZE};

use super::library::Client;
use super::play::{Judged, Play};
use super::protocol::{Answer, Call, Via};
use super::step::{Allowed, Step};
use crate::namespace::Namespace;
use crate::text::fill;

pub(super) async fn run<'c>(
    writer: &mut Client<'c>,
    reader: &mut Client<'c>,
    namespace: &Namespace,
) -> Judged {
    let key = namespace.key(b"k");
    let set = |value: Vec<u8>, via| Call::Set {
        key: key.clone(),
        value,
        chunk_size: MAX_CHUNK_SIZE as i64,
        via,
    };
    for length in [0, 1_000, MAX_CHUNK_SIZE + 1, ATOMIC_CAP, 12_000_000] {
        for via in [Via::Atomic, Via::Swap]
            .into_iter()
            .filter(|&via| via == Via::Swap || length <= ATOMIC_CAP)
        {
            let value = fill(length, via as usize);
            Play::new(writer, namespace).step(Step::ok(set(value.clone(), via))).await?;
            let mut play = Play::new(reader, namespace);
            play.note(set(value.clone(), via));
            play.step(Step::new(
                Call::Get { key: key.clone(), snapshot: false },
                [Allowed::Exactly(Answer::Value(value))],
            ))
            .await?;
            play.step(Step::ok(set(b"over it".to_vec(), Via::Swap))).await?;
            play.step(Step::new(Call::Get { key: key.clone(), snapshot: false }, [Allowed::Last]))
                .await?;
        }
    }
    Ok(())
}
