//! Input chosen to be slow, timed against ordinary input of the same size on the same server.

use std::time::{Duration, Instant};

use lockstep_model::commands::TRUE;

use super::scene::{Outcome, Scene, is_refusal, set};

/// Quadratic work on these inputs is a hundred times slower, so the bound can be generous.
const SLOWDOWN: u32 = 10;
const GRACE: Duration = Duration::from_millis(50);
/// The best times count, so that a busy machine raises no alarm.
const ATTEMPTS: usize = 5;
const REQUESTS_AT_ONCE: usize = 64;

/// Keys that are equal under the "times 33" hash of PHP and many others, and differ only at the end.
pub fn colliding_keys(scene: &mut Scene<'_>) -> Outcome {
    const BITS: usize = 12;
    let mut sets = |pair: [&[u8]; 2]| -> Vec<Vec<u8>> {
        let name = |number: usize| {
            let ending = (0..BITS).flat_map(|bit| pair[number >> bit & 1]).copied();
            std::iter::repeat_n(b'k', 1000).chain(ending).collect::<Vec<u8>>()
        };
        (0..1 << BITS).map(|number| set(&scene.key(&name(number)), b"i:1;")).collect()
    };
    let (ordinary, chosen) = (sets([b"Ab", b"Qz"]), sets([b"Ez", b"FY"]));
    compare(scene, "4,096 keys of 1 kB with one hash", &ordinary, &chosen)
}

/// Integers that share their low bits, and so one bucket where an integer is its own hash.
pub fn colliding_array_keys(scene: &mut Scene<'_>) -> Outcome {
    let entries = |step: u64| (1..=20_000).rev().map(move |index| format!("i:{};N;", index * step));
    let what = "an array of 20,000 keys that are multiples of 65,536";
    compare_arrays(scene, what, entries(65_537).collect(), entries(65_536).collect())
}

pub fn duplicate_array_keys(scene: &mut Scene<'_>) -> Outcome {
    let entries =
        |keys: u32| (0..30_000).map(move |index| format!("s:5:\"{:05x}\";N;", index % keys));
    let what = "an array in which each of 15,000 keys stands twice";
    compare_arrays(scene, what, entries(30_000).collect(), entries(15_000).collect())
}

/// Each array holds the one before it twice, so a server that expands references never ends.
pub fn web_of_references(scene: &mut Scene<'_>) -> Outcome {
    const CHAIN: u64 = 40;
    let entries = |tag: char| {
        (0..100 * CHAIN).map(move |index| match lockstep_wire::encode::VALUE_SLOT + index {
            _ if index % CHAIN == 0 => format!("i:{index};a:0:{{}}"),
            before => format!("i:{index};a:2:{{i:0;{tag}:{before};i:1;{tag}:{before};}}"),
        })
    };
    let what = "100 chains of 40 arrays, each with two references to the one before";
    compare_arrays(scene, what, entries('i').collect(), entries('R').collect())
}

fn compare_arrays(
    scene: &mut Scene<'_>,
    what: &str,
    ordinary: Vec<String>,
    chosen: Vec<String>,
) -> Outcome {
    let key = scene.key(b"array");
    let request = |entries: Vec<String>| {
        [set(&key, format!("a:{}:{{{}}}", entries.len(), entries.concat()).as_bytes())]
    };
    compare(scene, what, &request(ordinary), &request(chosen))
}

fn compare(scene: &mut Scene<'_>, what: &str, ordinary: &[Vec<u8>], chosen: &[Vec<u8>]) -> Outcome {
    scene.tell(format!("a client stores {what}, and ordinary data of that size"));
    let (mut usual, mut slow) = (Duration::MAX, Duration::MAX);
    for attempt in 0..ATTEMPTS {
        let (Some(first), Some(second)) = (time(scene, ordinary)?, time(scene, chosen)?) else {
            return Ok(());
        };
        (usual, slow) = (usual.min(first), slow.min(second));
        // One stall in the ordinary data must not excuse a slow server.
        if slow <= GRACE || (attempt >= 2 && slow <= SLOWDOWN * usual + GRACE) {
            return Ok(());
        }
    }
    let bound = format!("at most {SLOWDOWN} times the {usual:.1?} of ordinary data, and {GRACE:?}");
    Err(scene.failure(
        "chosen input takes far longer than ordinary input of its size",
        [
            ("expected", bound),
            ("actual", format!("{slow:.1?}, at the best of {ATTEMPTS} attempts")),
        ],
    ))
}

/// How long these writes take, unless they are refused.
fn time(scene: &mut Scene<'_>, requests: &[Vec<u8>]) -> Outcome<Option<Duration>> {
    let (mut link, started) = (scene.connect()?, Instant::now());
    for batch in requests.chunks(REQUESTS_AT_ONCE) {
        let sent = link.send(&batch.concat(), scene.timeout);
        for _ in batch {
            let event =
                sent.clone().map_or_else(|event| event, |()| link.next_event(scene.timeout));
            if is_refusal(&event) {
                return Ok(None);
            }
            scene.require(&event, TRUE, "a `set` was neither carried out nor refused in time")?;
        }
    }
    Ok(Some(started.elapsed()))
}
