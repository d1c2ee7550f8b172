//! Input chosen to be slow, timed against ordinary input of the same size on the same server.

use std::time::{Duration, Instant};

use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::stock::{VALUE_SLOT, get, set};

use super::pressure::{Pressure, is_refusal};
use crate::run::{Failure, Judged, Verdict};
use crate::target::Event;

const SLOWDOWN: u32 = 6;
const GRACE: Duration = Duration::from_millis(40);
/// The best times count, so that a busy machine raises no alarm.
const ATTEMPTS: usize = 6;
const REQUESTS_AT_ONCE: usize = 250;

/// Requests, and the reply that is due to each.
type Work = (Vec<Vec<u8>>, &'static [u8]);

/// Keys that are equal under the "times 33" hash of PHP and many others, and differ only at the end.
pub fn colliding_keys(pressure: &mut Pressure<'_>) -> Judged {
    const BITS: usize = 11;
    pressure.tell("a client stores 2,047 keys of 1 kB with one hash, and as many ordinary ones");
    let mut misses = Vec::new();
    for (pair, is_ordinary) in [([b"Ab", b"Qz"], true), ([b"Ez", b"FY"], false)] {
        let mut key = |number: usize| {
            let ending = (0..BITS).flat_map(|bit| pair[number >> bit & 1]).copied();
            pressure.key(&std::iter::repeat_n(b'k', 1000).chain(ending).collect::<Vec<u8>>())
        };
        misses.push((vec![get(&key(0)); 2000], NULL));
        let sets = (1..1 << BITS).map(|number| set(&key(number), b"i:1;")).collect();
        if time(pressure, &(sets, TRUE), Duration::MAX)?.is_none() {
            return (!is_ordinary).ok_or_else(|| refused_ordinary(pressure));
        }
    }
    pressure.tell("it asks 2,000 times for a missing key of each sort");
    compare(pressure, &misses[0], &misses[1])
}

/// Integers that share their low bits, and so one bucket where an integer is its own hash.
pub fn colliding_array_keys(pressure: &mut Pressure<'_>) -> Judged {
    let entries = |step: u64| (1..=15_000).rev().map(move |index| format!("i:{};N;", index * step));
    let what = "an array of 15,000 keys that are multiples of 65,536";
    compare_arrays(pressure, what, entries(65_537).collect(), entries(65_536).collect())
}

/// The ordinary array has one duplicate, since a server may well be faster on canonical text.
pub fn duplicate_array_keys(pressure: &mut Pressure<'_>) -> Judged {
    let entries =
        |keys: u32| (0..30_000).map(move |index| format!("s:5:\"k{:04x}\";N;", index % keys));
    let what = "an array in which each of 15,000 keys stands twice";
    compare_arrays(pressure, what, entries(29_999).collect(), entries(15_000).collect())
}

/// Each array holds the one before it twice, so a server that expands references never ends.
pub fn web_of_references(pressure: &mut Pressure<'_>) -> Judged {
    const CHAIN: u64 = 40;
    let entries = |linked: u64| {
        (0..100 * CHAIN).map(move |index| {
            let (tag, before) = (if index < linked { 'R' } else { 'i' }, VALUE_SLOT + index);
            match index % CHAIN {
                0 => format!("i:{index};a:0:{{}}"),
                _ => format!("i:{index};a:2:{{i:0;{tag}:{before};i:1;{tag}:{before};}}"),
            }
        })
    };
    let what = "100 chains of 40 arrays, each with two references to the one before";
    compare_arrays(pressure, what, entries(2).collect(), entries(u64::MAX).collect())
}

fn compare_arrays(
    pressure: &mut Pressure<'_>,
    what: &str,
    ordinary: Vec<String>,
    chosen: Vec<String>,
) -> Judged {
    pressure.tell(format!("a client stores {what}, and an ordinary array of that size"));
    let key = pressure.key(b"array");
    let work = |entries: Vec<String>| {
        (vec![set(&key, format!("a:{}:{{{}}}", entries.len(), entries.concat()).as_bytes())], TRUE)
    };
    compare(pressure, &work(ordinary), &work(chosen))
}

fn compare(pressure: &mut Pressure<'_>, ordinary: &Work, chosen: &Work) -> Judged {
    let (mut usual, mut slow) = (Duration::MAX, Duration::MAX);
    for attempt in 1..=ATTEMPTS {
        let taken = time(pressure, ordinary, Duration::MAX)?;
        usual = usual.min(taken.ok_or_else(|| refused_ordinary(pressure))?);
        let bound = SLOWDOWN * usual + GRACE;
        let Some(taken) = time(pressure, chosen, bound)? else { return Ok(()) };
        slow = slow.min(taken);
        // One stall in the ordinary data must not excuse a slow server.
        if slow <= GRACE || (attempt >= 3 && slow <= bound) {
            return Ok(());
        }
    }
    let bound =
        format!("at most {SLOWDOWN} times the {usual:.1?} of ordinary input, and {GRACE:?}");
    let taken = format!("{slow:.1?} or more, in each of {ATTEMPTS} attempts");
    let failure = Failure::new("chosen input takes far longer than ordinary input of its size");
    Err(pressure.failed(failure.expected(bound).actual(taken)))
}

fn refused_ordinary(pressure: &Pressure<'_>) -> Verdict {
    pressure.failed(Failure::new("even the ordinary input was refused"))
}

/// How long the work takes, unless it is refused. It is given up once that is more than `bound`.
fn time(
    pressure: &mut Pressure<'_>,
    (requests, due): &Work,
    bound: Duration,
) -> Judged<Option<Duration>> {
    let (mut link, started) = (pressure.connect()?, Instant::now());
    for batch in requests.chunks(REQUESTS_AT_ONCE).take_while(|_| started.elapsed() <= bound) {
        let events = match link.ask_all(batch.iter().cloned(), pressure.timeout) {
            Ok(replies) => replies.into_iter().map(Event::Reply).collect(),
            Err(event) => vec![event],
        };
        for event in events {
            if is_refusal(&event) {
                return Ok(None);
            }
            pressure.require(
                &event,
                due,
                "a request was neither carried out nor refused in time",
            )?;
        }
    }
    Ok(Some(started.elapsed()))
}
