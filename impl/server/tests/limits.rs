//! Each limit, seen from a client.

mod support;

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lockstep_server::{BackgroundServer, MemoryStore, Settings};
use lockstep_wire::{Address, encode, frame};
use support::{call, delete, eventually, get, key, reply, set, string};

fn start(store: MemoryStore, settings: Settings) -> BackgroundServer {
    BackgroundServer::start_with_settings("127.0.0.1:0".parse().unwrap(), store, settings).unwrap()
}

fn connect(server: &BackgroundServer) -> TcpStream {
    support::connect(&server.address().to_string())
}

fn refusals(server: &BackgroundServer, reason: &str) -> u64 {
    server.statistics().refusals.iter().find(|(name, _)| *name == reason).unwrap().1
}

fn stored_bytes(server: &BackgroundServer) -> u64 {
    server.statistics().store.unwrap().bytes
}

/// Stores values of this length until one is refused, and says how many were not.
fn fill(server: &BackgroundServer, length: usize) -> usize {
    let mut stream = connect(server);
    (0..).take_while(|n| call(&mut stream, &set(*n, &string(length))).is_some()).count()
}

#[test]
fn a_full_store_refuses_growth_and_nothing_else() {
    let server = start(MemoryStore::with_limit(1 << 20, || false), Settings::default());
    for length in [100, 5000, 90_000, 30] {
        let count = fill(&server, length);
        assert!((300_000..=1 << 20).contains(&(count * length)), "{count} of {length}");
        let ask = |request: &[u8]| call(&mut connect(&server), request);
        let add = support::framed(|out| encode::add(&key(count), &string(length), out));
        assert_eq!(ask(&add), None);
        assert_eq!(ask(&set(0, &string(2 * length + 1000))), None);
        assert_eq!(ask(&get(count)).unwrap(), b"N;");
        assert_eq!(ask(&set(0, &string(length))).unwrap(), b"b:1;");
        let mut stream = connect(&server);
        for n in 0..count {
            assert_eq!(call(&mut stream, &get(n)).unwrap(), string(length));
            assert_eq!(call(&mut stream, &delete(n)).unwrap(), b"b:1;");
        }
        assert_eq!(stored_bytes(&server), 0);
    }
    assert_eq!(refusals(&server, "store_full"), 12);
}

#[test]
fn a_store_stops_growing_while_memory_is_short() {
    let is_short = Arc::new(AtomicBool::new(true));
    let seen = is_short.clone();
    let store = MemoryStore::with_limit(usize::MAX, move || seen.load(Ordering::Relaxed));
    let server = start(store, Settings::default());
    assert_eq!(fill(&server, 100_000), 11);
    assert!(call(&mut connect(&server), &set(0, &string(99_000))).is_some());
    is_short.store(false, Ordering::Relaxed);
    assert!(call(&mut connect(&server), &set(99, &string(100_000))).is_some());
}

#[test]
fn a_deleted_value_counts_until_its_slow_reader_has_it() {
    let server = start(MemoryStore::default(), Settings::default());
    let (mut writer, mut reader) = (connect(&server), connect(&server));
    rustix::net::sockopt::set_socket_recv_buffer_size(&reader, 64 << 10).unwrap();
    call(&mut writer, &set(1, &string(10_000_000))).unwrap();
    reader.write_all(&get(1)).unwrap();
    reader.peek(&mut [0]).unwrap();
    call(&mut writer, &delete(1)).unwrap();
    assert!(stored_bytes(&server) > 10_000_000);
    assert_eq!(reply(&mut reader).unwrap(), string(10_000_000));
    eventually(|| stored_bytes(&server) == 0);
}

#[test]
fn connections_past_the_limit_are_closed_until_one_leaves() {
    let settings = Settings { max_connections: 2, ..Settings::default() };
    let server = start(MemoryStore::default(), settings);
    let mut streams = [connect(&server), connect(&server), connect(&server)];
    assert_eq!(streams.each_mut().map(|it| call(it, &get(1)).is_some()), [true, true, false]);
    assert_eq!(refusals(&server, "too_many_connections"), 1);
    streams[0].shutdown(Shutdown::Both).unwrap();
    eventually(|| call(&mut connect(&server), &get(1)).is_some());
}

#[test]
fn the_frame_limit_is_inclusive() {
    let longest = set(1, &string(70_000));
    let settings = Settings { max_frame: longest.len(), ..Settings::default() };
    let server = start(MemoryStore::default(), settings);
    assert!(call(&mut connect(&server), &longest).is_some());
    assert_eq!(call(&mut connect(&server), &set(1, &string(70_001))[..4]), None);
    assert_eq!(refusals(&server, "too_long"), 1);
}

#[test]
fn a_stalled_frame_times_out_and_an_idle_connection_stays() {
    let settings = Settings { stall_timeout: Duration::from_millis(200), ..Settings::default() };
    let server = start(MemoryStore::default(), settings);
    let mut idle = connect(&server);
    call(&mut idle, &get(1)).unwrap();
    for sent in [1, 4, 10_000, 100_000] {
        assert_eq!(call(&mut connect(&server), &set(1, &string(200_000))[..sent]), None);
    }
    assert_eq!(refusals(&server, "stalled"), 4);
    assert_eq!(call(&mut idle, &get(1)).unwrap(), b"N;");
}

#[test]
fn a_claim_is_free_and_stalled_bytes_give_way_to_those_that_move() {
    let hour = Duration::from_secs(3600);
    let settings = Settings { max_in_flight: 100_000, stall_timeout: hour, ..Settings::default() };
    let server = start(MemoryStore::default(), settings);
    let request = set(1, &string(10_000_000));
    let stall = |sent: usize| {
        let mut stream = connect(&server);
        stream.write_all(&request[..sent]).unwrap();
        stream
    };
    let claims: Vec<TcpStream> = (0..50).map(|_| stall(100)).collect();
    call(&mut connect(&server), &get(1)).unwrap();
    assert_eq!(server.statistics().bytes_in_flight, 0);

    let mut stalled = [stall(110_000), stall(60_000)];
    eventually(|| {
        server.statistics().bytes_in_flight >= 100_000 || refusals(&server, "stalled") > 0
    });
    assert_eq!(call(&mut connect(&server), &get(1)).unwrap(), b"N;");
    eventually(|| refusals(&server, "stalled") > 0);
    // Far more than the budget, so it needs the overdraft.
    assert_eq!(call(&mut connect(&server), &request).unwrap(), b"b:1;");
    assert_eq!(reply(&mut stalled[0]), None);
    for mut claim in claims {
        claim.set_nonblocking(true).unwrap();
        assert_eq!(claim.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn long_frames_that_together_pass_the_budget_all_finish() {
    let settings = Settings { max_in_flight: 200_000, ..Settings::default() };
    let server = start(MemoryStore::default(), settings);
    std::thread::scope(|scope| {
        for n in 0..8 {
            let mut stream = connect(&server);
            scope.spawn(move || {
                for length in [2_000_000, 5000, 70_000, 10, 900_000] {
                    let value = string(length + n);
                    assert!(call(&mut stream, &[set(n, &value), get(n)].concat()).is_some());
                    assert_eq!(reply(&mut stream).unwrap(), value);
                }
            });
        }
    });
    eventually(|| server.statistics().bytes_in_flight == 0);
}

#[test]
fn a_slow_reader_gets_every_reply_and_holds_little() {
    let server = start(MemoryStore::default(), Settings::default());
    let mut stream = connect(&server);
    for (length, count) in [(1_000_000, 100), (4000, 20_000)] {
        call(&mut stream, &set(1, &string(length))).unwrap();
        let mut writer = stream.try_clone().unwrap();
        let writing = std::thread::spawn(move || writer.write_all(&get(1).repeat(count)).unwrap());
        stream.peek(&mut [0]).unwrap();
        let value = string(length);
        for _ in 0..count {
            assert!(server.statistics().bytes_in_flight < 3 << 20);
            assert!(reply(&mut stream).unwrap() == value);
        }
        writing.join().unwrap();
    }
}

/// The originals buffer 1 MiB of replies, and a unix socket holds only some 200 kB.
#[test]
fn a_client_may_write_a_megabyte_of_replies_ahead_and_then_half_close() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let _server =
        BackgroundServer::start_with(Address::Unix(path.clone()), MemoryStore::default()).unwrap();
    let mut stream = UnixStream::connect(path).unwrap();
    stream.set_write_timeout(Some(support::PATIENCE)).unwrap();
    stream.write_all(&delete(1).repeat(1 << 17)).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut replies = Vec::new();
    stream.read_to_end(&mut replies).unwrap();
    assert!(replies == [&frame::header(4)[..], b"b:1;"].concat().repeat(1 << 17));
}
