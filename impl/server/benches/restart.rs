//! How long a restart with a snapshot takes, and how long a save holds a client up.
//! `KEYS` is a million unless it is set.

#[path = "../tests/support/process.rs"]
mod process;
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{BufReader, Write};
use std::time::{Duration, Instant};

use process::Process;
use support::{call, get, reply, set, string};

fn value(key: usize) -> Vec<u8> {
    if key.is_multiple_of(3) { format!("i:{key};").into() } else { string(key % 97) }
}

fn ask_all(
    server: &Process,
    keys: usize,
    request: fn(usize) -> Vec<u8>,
    due: fn(usize) -> Vec<u8>,
) {
    let mut stream = BufReader::new(server.connect());
    for first in (0..keys).step_by(1000) {
        let batch = first..keys.min(first + 1000);
        stream.get_mut().write_all(&Vec::from_iter(batch.clone().flat_map(request))).unwrap();
        batch.for_each(|key| assert_eq!(reply(&mut stream).unwrap(), due(key)));
    }
}

/// The 99.99th percentile and the longest of one client's waits, over three seconds.
fn waits(server: &Process, keys: usize) -> [Duration; 2] {
    let (mut stream, began, mut waits) = (server.connect(), Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_secs(3) {
        let key = rand::random_range(0..keys);
        let (request, asked) = (set(key, &value(key)), Instant::now());
        call(&mut stream, &request).unwrap();
        waits.push(asked.elapsed());
    }
    waits.sort_unstable();
    [waits[waits.len() - 1 - waits.len() / 10_000], waits[waits.len() - 1]]
}

fn main() {
    let keys = std::env::var("KEYS").map_or(1_000_000, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let option = format!("--snapshot {}/store", folder.path().display());
    let mut server = Process::start("", &option);
    ask_all(&server, keys, |key| set(key, &value(key)), |_| b"b:1;".into());
    for round in 0..10 {
        let (is_saving, began) = (round % 2 == 1, Instant::now());
        assert_eq!(server.stop(), Some(0));
        let interval = if is_saving { "500ms" } else { "1h" };
        server = Process::start("", &format!("{option} --snapshot-interval {interval}"));
        call(&mut server.connect(), &get(0)).unwrap();
        let restart = began.elapsed();
        ask_all(&server, keys, get, value);
        let [most, longest] = waits(&server, keys);
        println!(
            "restart {restart:.2?}; a save every {interval}: p99.99 {most:.1?}, longest wait {longest:.1?}"
        );
    }
}
