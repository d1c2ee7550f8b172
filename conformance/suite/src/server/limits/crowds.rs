//! Clients that are many, stuck or greedy.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use lockstep_model::commands::{NULL, TRUE};
use lockstep_model::frame::frame;
use lockstep_model::stock::{get, set, string};
use rustix::process::{Resource, getrlimit};

use super::pressure::{Pressure, is_refusal};
use crate::run::{Judged, Verdict};
use crate::target::Event;
use crate::text::fill;

/// More than `select` can watch.
const CONNECTIONS: u64 = 1100;
/// A server at its limit may leave a new connection waiting. After this long, no more are opened.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn many_connections(pressure: &mut Pressure<'_>) -> Judged {
    // The built-in server holds the other ends in this same process.
    let needed = 2 * CONNECTIONS + 100;
    if getrlimit(Resource::Nofile).current.is_some_and(|files| files < needed) {
        return Err(Verdict::Skipped(format!("left out, as `ulimit -Hn` is below {needed}")));
    }
    let (request, mut links) = (get(&pressure.key(b"missing")), Vec::new());
    let mut outcome = Ok(());
    while let (true, Ok(mut link)) = (outcome.is_ok(), pressure.endpoint.connect(PATIENCE)) {
        match link.ask(&request, PATIENCE) {
            event if is_refusal(&event) || event.is_timeout() => break,
            event => outcome = pressure.require(&event, NULL, "a new client got a wrong reply"),
        }
        links.push(link);
        if links.len() as u64 == CONNECTIONS {
            break;
        }
    }
    let count = links.len();
    pressure.tell(format!("{count} of {CONNECTIONS} more clients connect, are served, and stay"));
    outcome?;
    pressure.others_are_served()
}

pub fn stalled_claims(pressure: &mut Pressure<'_>) -> Judged {
    const CLIENTS: usize = 200;
    let whole = frame(&set(&pressure.key(b"stalled"), &string(vec![b'x'; 10_000_000])));
    pressure.tell(format!("{CLIENTS} clients each send the first 1,000 bytes of 10 MB, and stop"));
    let greeting = get(&pressure.key(b"missing"));
    let links = (0..CLIENTS).map_while(|_| {
        let mut link = pressure.endpoint.connect(PATIENCE).ok()?;
        // Once it has answered, the server is watching this connection.
        matches!(link.ask(&greeting, PATIENCE), Event::Reply(_)).then_some(())?;
        link.send(&whole[..1000], PATIENCE).ok().map(|()| link)
    });
    let _links: Vec<_> = links.collect();
    (0..3).try_for_each(|_| pressure.others_are_served())
}

pub fn malformed_flood(pressure: &mut Pressure<'_>) -> Judged {
    let value = br#"a:3:{i:0;s:5:"first";s:3:"two";a:1:{i:0;d:0.5;}i:2;b:1;}"#;
    let whole = set(&pressure.key(b"counter"), value);
    pressure.tell("clients send a `set` of that counter, well framed but cut short at each byte");
    for length in 1..whole.len() {
        // How it is refused is for the vectors to judge.
        if pressure.connect()?.ask(&whole[..length], PATIENCE).is_timeout() {
            break;
        }
        pressure.others_are_served()?;
    }
    pressure.others_are_served()
}

pub fn unread_replies(pressure: &mut Pressure<'_>) -> Judged {
    const GETS: usize = 64;
    let (key, mut link) = (pressure.key(b"large"), pressure.connect()?);
    pressure.tell(format!("a client stores 1 MB, asks for it {GETS} times, and never reads"));
    let request = set(&key, &string(fill(1_000_000, 0)));
    let stored = link.ask(&request, pressure.timeout);
    pressure.require(&stored, TRUE, "a value of 1 MB was not stored")?;
    // A server may stop reading from it, or close it.
    let _ = link.send(&frame(&get(&key)).repeat(GETS), PATIENCE);
    (0..10).try_for_each(|_| {
        std::thread::sleep(Duration::from_millis(3));
        pressure.others_are_served()
    })
}

pub fn endless_pipeline(pressure: &mut Pressure<'_>) -> Judged {
    let (batch, mut link) =
        (frame(&get(&pressure.key(b"missing"))).repeat(2000), pressure.connect()?);
    pressure.tell("a client sends `get` after `get`, as fast as it can and without a pause");
    let (is_over, (flowing, is_flowing)) = (AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        let is_over = &is_over;
        scope.spawn(move || {
            while !is_over.load(Relaxed) && link.send(&batch, PATIENCE).is_ok() {
                let _ = flowing.send(());
                // Replies are dropped as they come, so that the flood needs no memory.
                while let Event::Reply(_) = link.next_event(Duration::ZERO) {}
            }
        });
        is_flowing.iter().take(4).for_each(drop);
        let outcome = (0..5).try_for_each(|_| pressure.others_are_served());
        is_over.store(true, Relaxed);
        outcome
    })
}
