//! A workload cut down to what the guard lets a live server hold.

use lockstep_wire::frame::HEADER_BYTES;

use crate::values::Values;
use crate::workload::{Shape, Workload};
use lockstep_suite::target::guard::{
    HEAP_BYTES, MAX_CONNECTIONS, MAX_KEYS, Size, key_heap_bytes, value_size,
};

/// A server may not have closed one round's connections yet when the witness's and the next round's arrive.
const CONNECTIONS: usize = (MAX_CONNECTIONS - 1) / 2;
/// Nine in ten of the application's values are shorter. Any key may come to hold the longest.
const LONGEST_MIXED_VALUE: usize = 2500;
const KEY_BYTES: usize = 32;
/// For an envelope, and for the short replies of a batch that loads or removes keys.
const CONNECTION_BYTES: usize = 1024;

/// As much of `workload` as fits, with as many of its connections as can be kept. `servers` counts
/// the live targets, which may all be one server.
pub(super) fn cut_down(
    workload: Workload,
    values: &mut Values,
    servers: usize,
) -> Option<Workload> {
    match workload.shape {
        Shape::Memory => return None,
        Shape::Mix => values.retain(|value| value.text.len() <= LONGEST_MIXED_VALUE),
        _ => {}
    }
    let sizes =
        values.iter().map(|value| value_size(&value.text)).collect::<Option<Vec<Size>>>()?;
    let reply = HEADER_BYTES + sizes.iter().map(|size| size.text).max()?;
    let heap = sizes.iter().map(|size| size.heap).max()?;
    let fits = |&(connections, keys): &(usize, usize)| {
        // Each connection may have a counter too, and there is the witness.
        let all_keys = keys + connections + 1;
        let stored = keys * heap + all_keys * key_heap_bytes(KEY_BYTES);
        // The keys are read back many at a time.
        let unread =
            (connections * workload.pipeline).max(keys.min(connections * crate::keyed::BULK));
        let buffered = connections * (CONNECTION_BYTES + reply) + unread * reply;
        servers * all_keys <= MAX_KEYS && servers * stored + buffered + reply + heap <= HEAP_BYTES
    };
    let choices = (1..=workload.connections.min(CONNECTIONS)).rev().flat_map(|connections| {
        let fewest_keys = connections.min(workload.keys);
        (fewest_keys..=workload.keys).rev().map(move |keys| (connections, keys))
    });
    let (connections, keys) = choices.into_iter().find(fits)?;
    Some(Workload { connections, keys, ..workload })
}
