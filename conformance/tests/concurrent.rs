//! Recording through connections that fail.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use lockstep::wire::concurrent::{Plan, Recording, WORKLOADS, record};
use lockstep_server::BackgroundServer;
use lockstep_suite::run::Verdict;
use lockstep_wire::Address;

/// Passes requests on, and cuts each connection once it has carried this many bytes of replies.
fn flaky_proxy(server: &Address, reply_bytes: u64) -> Address {
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.to_string());
    let address = listener.local_addr().unwrap().into();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = TcpStream::connect(&server).unwrap();
            let (mut requests, mut onward) =
                (client.try_clone().unwrap(), upstream.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut requests, &mut onward));
            thread::spawn(move || {
                io::copy(&mut upstream.take(reply_bytes), &mut &client)?;
                client.shutdown(Shutdown::Both)
            });
        }
    });
    address
}

fn recording(addresses: &[Address], reconnects: bool) -> Recording {
    let workload = WORKLOADS.iter().find(|workload| workload.name == "cas").unwrap();
    let (duration, timeout) = (Duration::ZERO, Duration::from_secs(20));
    record(&Plan {
        workload,
        addresses,
        seed: 1,
        duration,
        timeout,
        reconnects,
        framing: Default::default(),
    })
}

#[test]
fn lost_replies_raise_no_false_alarm() {
    let server = BackgroundServer::start().unwrap();
    let proxies = [5, 300].map(|bytes| flaky_proxy(server.address(), bytes));
    let recording = recording(&proxies, true);
    assert!(!recording.incidents.is_empty());
    assert!(recording.history.iter().any(|operation| operation.reply.is_none()));
    let verdict = recording.judge();
    assert!(matches!(verdict, Verdict::Passed), "{verdict:?}");
}

#[test]
fn without_reconnects_each_connection_meets_at_most_one_incident() {
    let server = BackgroundServer::start().unwrap();
    let recording = recording(&[flaky_proxy(server.address(), 5)], false);
    assert!((1..=8).contains(&recording.incidents.len()), "{:?}", recording.incidents);
}

#[test]
fn two_servers_that_share_nothing_are_caught() {
    let servers = [(); 2].map(|()| BackgroundServer::start().unwrap());
    let verdict =
        recording(&servers.each_ref().map(|server| server.address().clone()), false).judge();
    assert!(matches!(verdict, Verdict::Failed(_)), "{verdict:?}");
}
