//! The binary under abuse, with its default settings. `--nocapture` shows the figures.

#[path = "support/process.rs"]
mod process;
mod support;

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use lockstep_wire::frame;
use process::Process;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use support::{call, delete, framed, get, reply, set, string};

/// Address space, in KiB. A server that believed the claimed lengths would pass this at once.
const CAP: &str = "ulimit -v 4000000";

fn ten_thousand_idle_connections_cost_no_processor_time() {
    let server = Process::start(CAP, "");
    let before = server.mebibytes("VmRSS");
    let serve = |(n, stream): (usize, &mut TcpStream)| call(stream, &set(n, b"i:1;")).unwrap();
    let mut streams: Vec<TcpStream> = Vec::new();
    for n in 0..10_000 {
        streams.push(server.connect());
        serve((n, &mut streams[n]));
    }
    let ticks = server.ticks();
    std::thread::sleep(Duration::from_secs(2));
    let (ticks, grown) = (server.ticks() - ticks, server.mebibytes("VmRSS") - before);
    assert!(streams.iter_mut().enumerate().map(serve).all(|reply| reply == b"b:1;"));
    println!("{ticks} ticks in 2 s, {grown:.1} MiB");
    assert!(ticks <= 1 && grown < 40.0);
}

/// Each claims 10 MB, sends so many bytes, and stalls.
fn stalled_claims_and_a_late_reader(sent: usize) {
    let server = Process::start(CAP, "");
    let (before, value) = (server.mebibytes("VmRSS"), string(1_000_000));
    let mut late = server.connect();
    call(&mut late, &set(1, &value)).unwrap();
    let claim = set(2, &string(10_000_000));
    let stall = |_| {
        let mut stream = server.connect();
        call(&mut stream, &get(2)).unwrap();
        stream.write_all(&claim[..sent]).unwrap();
        stream
    };
    let _stalled: Vec<TcpStream> = (0..5000).map(stall).collect();
    late.write_all(&get(1).repeat(1000)).unwrap();
    std::thread::sleep(Duration::from_millis(500));
    let asked = Instant::now();
    assert_eq!(call(&mut server.connect(), &set(3, b"i:1;")).unwrap(), b"b:1;");
    let waited = asked.elapsed();
    assert!((0..1000).all(|_| reply(&mut late).unwrap() == value));
    let grown = server.mebibytes("VmHWM") - before;
    println!("{grown:.1} MiB at the peak; a new client was served in {waited:.1?}");
    assert!(grown <= 128.0);
}

/// `MALFORMED` sets how many. Each costs a connection, and a unix socket uses up no ports.
fn malformed_requests_among_good_ones() {
    let count: usize = std::env::var("MALFORMED").map_or(20_000, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let server = Process::start(CAP, &format!("--listen unix:{}", path.display()));
    let mut good = UnixStream::connect(&path).unwrap();
    let (mut rng, mut stored) = (StdRng::seed_from_u64(1), vec![b"N;".to_vec(); 1000]);
    let value = br#"a:3:{i:0;O:1:"A":1:{s:1:"p";d:0.5;}i:1;r:5;s:1:"k";a:1:{i:0;R:5;}}"#;
    for _ in 0..count {
        let victim = rng.random_range(..stored.len());
        let mut payload = set(victim, value).split_off(frame::HEADER_BYTES);
        let at = rng.random_range(..payload.len());
        // The end is always missing, so that no damage can leave it well formed.
        payload.pop();
        let bytes = match rng.random_range(0..4) {
            0 => framed(|out| out.extend(&payload[..at])),
            1 => framed(|out| out.extend([&payload[..at], b"9999999999", &payload[at..]].concat())),
            2 => framed(|out| out.extend((0..at).map(|_| rng.random::<u8>()))),
            _ => [0, 1, 2, 3, 10_485_761, u32::MAX][at % 6].to_be_bytes().to_vec(),
        };
        let (mut bad, mut answer) = (UnixStream::connect(&path).unwrap(), Vec::new());
        bad.write_all(&[bytes, delete(victim)].concat()).unwrap();
        bad.read_to_end(&mut answer).unwrap();
        assert!(answer.is_empty() || answer.ends_with(b"\"bad request\";"), "{answer:?}");

        assert_eq!(call(&mut good, &get(victim)).unwrap(), stored[victim]);
        stored[victim] = string(rng.random_range(..300usize));
        assert_eq!(call(&mut good, &set(victim, &stored[victim])).unwrap(), b"b:1;");
    }
    assert!((0..stored.len()).all(|n| call(&mut good, &get(n)).unwrap() == stored[n]));
    println!("{count} malformed requests, {:.1} MiB at the peak", server.mebibytes("VmHWM"));
}

/// Sends requests in batches until one is refused, and says how many were not.
fn pipeline(server: &Process, mut requests: impl Iterator<Item = Vec<u8>>, depth: usize) -> usize {
    let (mut stream, mut done) = (BufReader::new(server.connect()), 0);
    loop {
        let batch: Vec<Vec<u8>> = requests.by_ref().take(depth).collect();
        // A refusal shows in the replies.
        let _ = stream.get_mut().write_all(&batch.concat());
        let answered = batch.iter().take_while(|_| reply(&mut stream).is_some()).count();
        done += answered;
        if answered < depth {
            return done;
        }
    }
}

fn resident_memory_is_steady_through_refills_of_other_sizes() {
    const LIMIT: f64 = 128.0;
    let server = Process::start(CAP, "--max-memory 128M");
    let mut resident = Vec::new();
    for length in [200, 3000, 70_000, 600, 1_100_000, 20_000, 120, 300_000, 5000, 9_000_000, 200] {
        let value = string(length);
        let count = pipeline(&server, (0..).map(|n| set(n, &value)), (200_000 / length).max(1));
        resident.push(server.mebibytes("VmRSS").round());
        assert!((count * length) as f64 > LIMIT * 0.5 * 1048576.0, "{count} of {length}");
        assert_eq!(pipeline(&server, (0..count).map(delete), 1000), count);
    }
    println!("MiB when full: {resident:?}");
    assert!(resident.iter().all(|mebibytes| *mebibytes < 1.5 * LIMIT));
}

fn main() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let tests: [(&str, u64, fn()); 5] = [
        ("idle_connections", 10_100, ten_thousand_idle_connections_cost_no_processor_time),
        ("stalled_after_100_bytes", 5100, || stalled_claims_and_a_late_reader(100)),
        ("stalled_after_40_kb", 5100, || stalled_claims_and_a_late_reader(40_000)),
        ("malformed_requests", 0, malformed_requests_among_good_ones),
        ("refills", 0, resident_memory_is_steady_through_refills_of_other_sizes),
    ];
    let trial = |(name, files, test): (&str, u64, fn())| {
        let is_short = maximum.is_some_and(|maximum| maximum < files);
        let kind = if is_short { format!("needs {files} open files") } else { String::new() };
        let run = move || {
            // Together they would run out of descriptors.
            static ALONE: Mutex<()> = Mutex::new(());
            let _alone = ALONE.lock();
            test();
            Ok(())
        };
        Trial::test(name, run).with_kind(kind).with_ignored_flag(is_short)
    };
    libtest_mimic::run(&Arguments::from_args(), tests.map(trial).into()).exit();
}
