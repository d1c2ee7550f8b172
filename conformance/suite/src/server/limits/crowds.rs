//! Clients that are many, stuck or greedy.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use lockstep_model::commands::TRUE;
use lockstep_model::frame::frame;
use lockstep_model::stock::{get, set, string};

use super::pressure::Pressure;
use crate::run::{Failure, Judged};
use crate::target::Event;
use crate::text::fill;

/// More than `select` can watch.
const CONNECTIONS: usize = 1100;
/// A server may stop reading from a greedy client.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn many_connections(pressure: &mut Pressure<'_>) -> Judged {
    pressure.tell(format!("up to {CONNECTIONS} more clients connect, are served, and stay"));
    let _links = pressure.crowd(CONNECTIONS)?;
    pressure.others_are_served()
}

pub fn stalled_claims(pressure: &mut Pressure<'_>) -> Judged {
    const CLIENTS: usize = 200;
    let whole = frame(&set(&pressure.key(b"stalled"), &string(vec![b'x'; 10_000_000])));
    pressure.tell(format!("{CLIENTS} clients each send the first 1,000 bytes of 10 MB, and stop"));
    let mut links = pressure.crowd(CLIENTS)?;
    links.retain_mut(|link| link.send(&whole[..1000], PATIENCE).is_ok());
    (0..3).try_for_each(|_| pressure.others_are_served())?;
    let summary = "every claim of 10 MB was refused, although a frame may be that long";
    links
        .iter_mut()
        .any(|link| !link.is_closed())
        .ok_or_else(|| pressure.failed(Failure::new(summary)))
}

pub fn malformed_flood(pressure: &mut Pressure<'_>) -> Judged {
    let value = br#"a:3:{i:0;s:5:"first";s:3:"two";a:1:{i:0;d:0.5;}i:2;b:1;}"#;
    let whole = set(&pressure.key(b"counter"), value);
    pressure.tell("clients send a `set` of that counter, well framed but cut short at each byte");
    for length in 1..whole.len() {
        // How it is refused is for the vectors to judge.
        if pressure.connect()?.ask(&whole[..length], pressure.timeout).is_timeout() {
            let failure =
                Failure::new("a malformed request was neither refused nor answered in time");
            return Err(pressure.failed(Failure { is_hang: true, ..failure }));
        }
        pressure.others_are_served()?;
    }
    pressure.others_are_served()
}

pub fn unread_replies(pressure: &mut Pressure<'_>) -> Judged {
    const GETS: usize = 64;
    let (key, mut link) = (pressure.key(b"large"), pressure.connect()?);
    pressure.tell(format!("a client stores 1 MB, asks for it {GETS} times, and never reads"));
    let value = string(fill(1_000_000, 0));
    for (request, due) in [(set(&key, &value), TRUE), (get(&key), &value)] {
        let event = link.ask(&request, pressure.timeout);
        pressure.require(&event, due, "a value of 1 MB was not stored and read back")?;
    }
    // A server may stop reading from it, or close it.
    let _ = link.send(&frame(&get(&key)).repeat(GETS), PATIENCE);
    (0..10).try_for_each(|_| {
        std::thread::sleep(Duration::from_millis(3));
        pressure.others_are_served()
    })
}

pub fn endless_pipeline(pressure: &mut Pressure<'_>) -> Judged {
    const GETS: usize = 2000;
    /// A proxy would take requests without end, and pass them on long after the case.
    const MAX_UNANSWERED: usize = 8 * GETS;
    let (batch, mut link) =
        (frame(&get(&pressure.key(b"missing"))).repeat(GETS), pressure.connect()?);
    pressure.tell("a client sends `get` after `get`, as fast as it can and without a pause");
    let (is_over, (flowing, is_flowing)) = (AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        let (is_over, timeout) = (&is_over, pressure.timeout);
        scope.spawn(move || {
            let mut unanswered = 0;
            while !is_over.load(Relaxed) && link.send(&batch, timeout).is_ok() {
                unanswered += GETS;
                // Replies are dropped as they come, so that the flood needs no memory.
                while unanswered > MAX_UNANSWERED - GETS && !is_over.load(Relaxed) {
                    let Event::Reply(_) = link.next_event(timeout) else { return };
                    unanswered -= 1;
                    let _ = flowing.send(());
                }
            }
        });
        let is_pressing = is_flowing.recv().is_ok();
        drop(is_flowing);
        let outcome = (0..5).try_for_each(|_| pressure.others_are_served());
        is_over.store(true, Relaxed);
        let summary = "none of the requests in a long pipeline was answered";
        outcome.and_then(|()| is_pressing.ok_or_else(|| pressure.failed(Failure::new(summary))))
    })
}
