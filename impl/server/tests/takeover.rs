//! `--take-over`, of a server in this process. `conformance` tests it on the originals.

#[path = "support/process.rs"]
mod process;
mod support;

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use lockstep_chunks::Memory;
use lockstep_server::{BackgroundServer, ChunkedStore, MemoryStore, Replies, Store, Takeover};
use lockstep_wire::{Decoder, Framing, encode};
use process::{Process, refuses};
use rustix::process::Signal;
use support::{call, cas, connect, delete, framed, get, increment, reply, set};
use tempfile::TempDir;

/// A server that holds `i:N;` under the keys 1 to 9.
struct Old {
    server: Option<BackgroundServer>,
    address: String,
    store: MemoryStore,
    /// Holds its socket. Another test could take a port while it is stopped.
    _folder: TempDir,
}

impl Old {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let address = format!("unix:{}/old", folder.path().display());
        let mut old = Old { server: None, address, store: MemoryStore::default(), _folder: folder };
        old.restart();
        (1..10).for_each(|n| _ = old.ask(&set(n, format!("i:{n};").as_bytes())));
        old
    }

    fn restart(&mut self) {
        self.server = None;
        self.server =
            BackgroundServer::start_with(self.address.parse().unwrap(), self.store.clone()).ok();
    }

    fn ask(&self, request: &[u8]) -> String {
        let mut stream = std::os::unix::net::UnixStream::connect(&self.address[5..]).unwrap();
        String::from_utf8(call(&mut stream, request).unwrap()).unwrap()
    }

    fn counts(&self) -> Vec<u64> {
        self.server.as_ref().unwrap().statistics().commands.iter().map(|it| it.1).collect()
    }

    fn option(&self) -> String {
        format!("--take-over {} --metrics 127.0.0.1:0", self.address)
    }
}

/// The reply, or `closed`.
fn ask(new: &Process, request: &[u8]) -> String {
    call(&mut new.connect(), request).map_or("closed".into(), |it| String::from_utf8(it).unwrap())
}

fn advance(new: &mut Process, phase: &str) {
    new.signal(Signal::USR2);
    new.line_with(&format!(r#""phase":"{phase}""#));
}

#[test]
fn it_forwards_then_fetches_each_key_once_and_ends_when_the_old_server_stops() {
    let mut old = Old::start();
    let mut new = Process::start("", &old.option());
    assert_eq!([ask(&new, &increment(1, b"i:10;")), old.ask(&get(1))], ["i:11;", "i:11;"]);
    assert_eq!([old.ask(&set(1, b"i:1;")), ask(&new, &get(1))], ["b:1;", "i:1;"]);
    // This step crashes a PHP server that has the key.
    assert_eq!([1, 20].map(|key| ask(&new, &increment(key, b"a:0:{}"))), ["closed", "b:0;"]);
    assert_eq!(old.counts()[3], 1);

    advance(&mut new, "fetching");
    let before = old.counts();
    let script = [
        (increment(1, b"i:1;"), "i:2;"),
        (delete(2), "b:1;"),
        (set(3, b"N;"), "b:1;"),
        (cas(4, b"i:4;", b"N;"), "b:1;"),
        (set(5, b"i:50;"), "b:1;"),
        (delete(5), "b:1;"),
        (cas(6, b"N;", b"i:0;"), "b:0;"),
        (get(20), "N;"),
    ];
    script.iter().for_each(|(request, due)| assert_eq!(ask(&new, request), *due));
    let held = || [1, 2, 3, 4, 5, 6, 20].map(|key| ask(&new, &get(key))).concat();
    assert_eq!(held(), "i:2;N;N;N;N;i:6;N;");
    assert_eq!((old.counts()[0] - before[0], &old.counts()[1..]), (4, &before[1..]));
    new.expect_metrics(&[
        r#"lockstep_takeover_phase{phase="fetching"} 1"#,
        r#"lockstep_takeover_fetches_total{result="found"} 3"#,
        "lockstep_failed_cas_total 1",
    ]);

    old.server = None;
    assert_eq!(
        [held(), ask(&new, &get(7)), ask(&new, &delete(8))],
        ["i:2;N;N;N;N;i:6;N;", "closed", "b:1;"]
    );
    assert!(new.http("/ready").contains("the old server is not running"));
    assert!(
        process::command("", &format!("--health-check --listen {}", new.address()))
            .status()
            .unwrap()
            .success()
    );
    old.restart();
    advance(&mut new, "ending");
    assert_eq!(ask(&new, &get(7)), "i:7;");
    old.server = None;
    assert_eq!(ask(&new, &get(21)), "N;");
    new.line_with(r#""phase":"done""#);
    // Three values, and the record that the takeover is done.
    new.expect_metrics(&["lockstep_keys 4"]);
}

#[test]
fn an_old_server_that_has_lost_its_data_is_not_believed() {
    let mut old = Old::start();
    let mut new = Process::start("", &old.option());
    advance(&mut new, "fetching");
    old.store = MemoryStore::default();
    old.restart();
    assert_eq!(ask(&new, &get(1)), "closed");
    new.line_with("has lost its data");
}

#[test]
fn named_keys_are_fetched_at_the_cut() {
    let (mut old, folder) = (Old::start(), TempDir::new().unwrap());
    let (path, option) = (folder.path().join("keys"), old.option());
    let arguments = format!("{option} --fetch-ahead {}", path.display());
    refuses(&arguments, "cannot read the keys");
    std::fs::write(&path, "key:00000001\r\nkey:00000020\r\n").unwrap();
    let mut new = Process::start("", &arguments);
    old.ask(&set(1, b"i:100;"));
    advance(&mut new, "fetching");
    new.line_with("the named keys are fetched");
    old.server = None;
    assert_eq!([1, 20, 2].map(|key| ask(&new, &get(key))), ["i:100;", "N;", "closed"]);
}

#[test]
fn a_restart_carries_on_or_refuses_and_never_brings_back_an_old_value() {
    let (mut old, folder) = (Old::start(), TempDir::new().unwrap());
    let snapshot = format!("--snapshot {}/store", folder.path().display());
    let both = format!("{} {snapshot}", old.option());
    assert_eq!(Process::start("", &old.option()).stop(), Some(0));
    drop(Process::start("", &both));
    refuses(&old.option(), "has left its mark");

    let mut new = Process::start("", &both);
    advance(&mut new, "fetching");
    assert_eq!([ask(&new, &delete(1)), ask(&new, &increment(2, b"i:1;"))], ["b:1;", "i:3;"]);
    assert_eq!(new.stop(), Some(0));
    refuses(&old.option(), "has left its mark");
    refuses(&snapshot, "is unfinished");
    let new = Process::start("", &both);
    assert_eq!([1, 2, 3].map(|key| ask(&new, &get(key))), ["N;", "i:3;", "i:3;"]);
    drop(new);
    refuses(&both, "crashed after the cut");

    old.server = None;
    let mut new = Process::start("", &snapshot);
    assert_eq!([1, 2].map(|key| ask(&new, &get(key))), ["N;", "i:3;"]);
    assert_eq!(new.stop(), Some(0));
    assert_eq!(ask(&Process::start("", &both), &get(2)), "i:3;");
    refuses(&format!("{} {snapshot}", Old::start().option()), "is not empty");
    refuses(&old.option(), "the old server is not running");
}

#[test]
fn a_fork_gets_its_own_commands_until_the_cut_and_they_are_named() {
    let (listener, store) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), BackgroundServer::start().unwrap());
    let (address, behind) = (listener.local_addr().unwrap(), store.address().to_string());
    let serve = move |mut stream: TcpStream| {
        while let Some(request) = reply(&mut stream) {
            let answer = match Decoder::default().decode(&request) {
                Ok(_) => call(&mut connect(&behind), &framed(|out| out.extend(&request))).unwrap(),
                Err(_) => b"i:42;".to_vec(),
            };
            std::io::Write::write_all(&mut stream, &framed(|out| out.extend(answer))).unwrap();
        }
    };
    std::thread::spawn(move || {
        for (stream, serve) in listener.incoming().zip(std::iter::repeat(serve)) {
            std::thread::spawn(move || serve(stream.unwrap()));
        }
    });
    let mut new = Process::start("", &format!("--take-over {address} --metrics 127.0.0.1:0"));
    let push = framed(|out| out.extend(br#"a:2:{s:3:"cmd";s:4:"push";s:3:"key";i:1;}"#));
    let expiring =
        framed(|out| out.extend(br#"a:3:{s:3:"cmd";s:3:"add";s:3:"key";i:1;s:6:"expire";i:5;}"#));
    assert_eq!([&push, &push, &expiring].map(|it| ask(&new, it)), ["i:42;", "i:42;", "b:1;"]);
    new.line_with("foreign field `expire` in 1 request: lockstep-server will not honour it");
    advance(&mut new, "fetching");
    new.line_with("foreign command `push` in 2 requests");
    assert_eq!(ask(&new, &push), r#"s:12:"bad cmd push";"#);
    new.expect_metrics(&[r#"lockstep_takeover_foreign_total{name="command `push`"} 3"#]);
}

#[test]
fn a_late_fetch_does_not_undo_a_delete() {
    let old = Old::start();
    let mut new = Process::start("", &old.option());
    let keys = 100..1100;
    keys.clone().for_each(|key| _ = old.ask(&set(key, b"i:1;")));
    advance(&mut new, "fetching");
    let (mut reader, mut remover) = (new.connect(), new.connect());
    for key in keys {
        std::io::Write::write_all(&mut reader, &get(key)).unwrap();
        call(&mut remover, &delete(key)).unwrap();
        reply(&mut reader).unwrap();
        assert_eq!(call(&mut reader, &get(key)).unwrap(), b"N;");
    }
}

#[tokio::test]
async fn on_a_shared_store_the_latest_server_carries_on_and_the_earlier_one_stops() {
    let (old, engine) = (Old::start(), Memory::new());
    let open = async || {
        let store = ChunkedStore::open(engine.clone(), "", Duration::from_secs(60)).await.unwrap();
        Takeover::open(store, &old.address.parse().unwrap(), Framing::V1, None).await.unwrap()
    };
    let run = async |server: &Takeover<_>, write: fn(&[u8], &mut Vec<u8>), key: usize| {
        let mut payload = Vec::new();
        write(&support::key(key), &mut payload);
        let request = Decoder::default().decode(&payload).unwrap();
        server.relay(&payload, Some(&request), &mut Replies::default()).await.is_ok()
    };
    let first = open().await;
    first.advance().await.unwrap();
    assert!(run(&first, encode::delete, 1).await);
    let (second, before) = (open().await, old.counts()[0]);
    assert!(!run(&first, encode::get, 2).await && run(&second, encode::get, 1).await);
    assert_eq!(old.counts()[0], before, "the deleted key is not fetched");
}
