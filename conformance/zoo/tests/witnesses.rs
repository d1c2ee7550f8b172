//! Each sequential fault is real: a short script tells it from the correct server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use lockstep_model::commands::md5_hex;
use lockstep_model::frame::frame;
use lockstep_model::stock::{self, string as text};
use lockstep_zoo::{CORRECT, FAULTS, Fault, Kind, Zoo};

type Bytes = Vec<u8>;

fn filler(length: usize) -> Bytes {
    text((0..length).map(|at| b'a' + (at % 23) as u8).collect::<Bytes>())
}

fn get(key: impl AsRef<[u8]>) -> Bytes {
    frame(&stock::get(&text(key)))
}

fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Bytes {
    frame(&stock::set(&text(key), value.as_ref()))
}

fn put(value: impl AsRef<[u8]>) -> Bytes {
    set("k", value)
}

fn add(value: &str) -> Bytes {
    frame(&stock::add(&text("k"), value.as_bytes()))
}

fn increment(step: &str) -> Bytes {
    frame(&stock::increment(&text("k"), step.as_bytes()))
}

fn cas_md5(md5: &str, new: impl AsRef<[u8]>) -> Bytes {
    frame(&stock::cas(&text("k"), md5.as_bytes(), new.as_ref()))
}

fn cas(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Bytes {
    cas_md5(&md5_hex(old.as_ref()), new)
}

fn delete() -> Bytes {
    frame(&stock::delete(&text("k")))
}

fn raw(payload: &str) -> Bytes {
    frame(payload.as_bytes())
}

fn each(count: usize, request: impl Fn(String) -> Bytes) -> Bytes {
    (0..count).flat_map(|n| request(n.to_string())).collect()
}

enum Act {
    /// Writes on a connection, and leaves time for the server to read it by itself.
    Send(usize, Bytes),
    /// Ends a connection and waits for the server to end it too.
    Close(usize),
}
use Act::{Close, Send};

fn witness(name: &str) -> Vec<Act> {
    let batch = |requests: &[Bytes]| vec![Send(0, requests.concat())];
    let then_get = |requests: &[Bytes]| batch(&[requests.concat(), get("k")]);
    let stores = |value: &[u8]| then_get(&[put(value)]);
    let twins = |a: &[u8], b: &[u8]| batch(&[set(a, "i:1;"), get(b)]);
    let cut =
        |bytes: Bytes, at: usize| vec![Send(0, bytes[..at].into()), Send(0, bytes[at..].into())];
    let then_elsewhere = |bytes: Bytes| vec![Send(0, bytes), Close(0), Send(1, get("k"))];
    let middle = |byte: &str| ["x".repeat(70), byte.into(), "x".repeat(70)].concat();
    let (one, two, fill) = (put("i:1;"), put("i:2;"), |count| each(count, |key| set(key, "i:1;")));
    match name {
        "increment-creates-key" => batch(&[increment("i:1;")]),
        "null-counts-as-present" => batch(&[put("N;"), add("i:1;")]),
        "length-in-characters" => stores(&text("é")),
        "digest-of-text-as-sent" => batch(&[put("i:+1;"), cas("i:1;", "N;")]),
        "short-read" => cut(one.clone(), 9),
        "nearly-a-list-sorted" => stores(b"a:2:{i:1;i:10;i:0;i:20;}"),
        "float-kept-in-32-bits" => stores(b"d:0.10000000149011612;"),
        "word-none-is-null" => stores(&text("None")),
        "delete-undone-while-growing" => then_get(&[one, fill(2050), delete()]),
        "increment-lost-while-shrinking" => {
            let deletes = each(800, |key| frame(&stock::delete(&text(key))));
            then_get(&[one, fill(1030), deletes, increment("i:1;")])
        }
        "key-cut-at-250" => twins(&[b'x'; 250], &[b'x'; 251]),
        "key-ends-at-nul" => twins(b"a\0b", b"a\0c"),
        "key-ignores-case" => twins(b"a", b"A"),
        "key-trimmed" => twins(b"a", b"a "),
        "key-lossy-utf8" => twins(b"\xfe", b"\xff"),
        "key-32-bit" => twins(b"1", b"4294967297"),
        "key-parsed-leniently" => twins(b"5", b"05"),
        "key-middle-ignored" => twins(middle("a").as_bytes(), middle("b").as_bytes()),
        "key-is-its-hash" => batch(&[each(4000, |key| set(&key, text(&key))), each(4000, get)]),
        "negative-zero-lost" => stores(b"a:1:{i:0;d:-0;}"),
        "float-15-digits" => stores(b"d:0.30000000000000004;"),
        "crlf-translated" => stores(&text("\r\n")),
        "long-binary-mangled" => stores(&text([0xff; 5000])),
        "protected-made-public" => stores(b"O:1:\"A\":1:{s:4:\"\0*\0a\";N;}"),
        "empty-object-is-array" => stores(b"a:1:{i:0;O:8:\"stdClass\":0:{}}"),
        "deep-value-nulled" => {
            stores(["a:1:{i:0;".repeat(100), "N;".into(), "}".repeat(100)].concat().as_bytes())
        }
        "count-16-bit" => stores(
            &[b"a:65536:{", &each(65_536, |n| format!("i:{n};N;").into())[..], b"}"].concat(),
        ),
        "page-multiple-damaged" => stores(&filler(4086)),
        "string-of-65535" => stores(&filler(65_535)),
        "inline-limit-off-by-one" => stores(&filler(119)),
        "chunks-in-text-order" => stores(&filler(1_200_000)),
        "cas-references-shifted" => then_get(&[cas("N;", "a:2:{i:0;i:1;i:1;R:6;}")]),
        "add-over-empty-array" => batch(&[put("a:0:{}"), add("i:1;")]),
        "increment-misses-false" => batch(&[put("b:0;"), increment("i:1;")]),
        "increment-through-float" => batch(&[put("i:9007199254740992;"), increment("i:1;")]),
        "increment-stops-at-zero" => batch(&[one, increment("i:-2;")]),
        "whole-sum-stored-as-int" => then_get(&[put("d:0.5;"), increment("d:0.5;")]),
        "zero-step-not-stored" => then_get(&[put(text("5")), increment("i:0;")]),
        "cas-to-null-not-stored" => then_get(&[one, cas("i:1;", "N;")]),
        "md5-last-digit-ignored" => {
            batch(&[cas_md5(&format!("{}x", &md5_hex(b"N;")[..31]), "i:1;")])
        }
        "md5-of-first-megabyte" => batch(&[put(filler(1 << 20)), cas(filler(1 << 20), "N;")]),
        "stored-refusal-closes" => then_get(&[put(text("bad request")), get("k")]),
        "digest-stale-after-increment" => {
            batch(&[one, cas("N;", "N;"), increment("i:1;"), cas("i:2;", "N;")])
        }
        "cas-matches-deleted" => batch(&[one, delete(), cas("i:1;", "i:2;")]),
        "second-delete-revives" => then_get(&[one, delete(), delete()]),
        "counter-survives-delete" => {
            batch(&[one, increment("i:1;"), delete(), add("i:9;"), increment("i:1;")])
        }
        "stale-tail-after-shrinking" => then_get(&[put(filler(2000)), put(filler(1999))]),
        "similar-write-skipped" => then_get(&[put(text(middle("a"))), put(text(middle("b")))]),
        "aba-set-skipped" => then_get(&[one.clone(), cas("i:1;", "i:2;"), one]),
        "growth-by-cas-damaged" => then_get(&[cas("N;", filler(20_000))]),
        "small-over-large-lost" => then_get(&[put(filler(100_000)), one]),
        "failed-add-written-later" => then_get(&[one, add("i:2;"), delete()]),
        "hot-read-cache-misses-cas" => then_get(&[one, get("k").repeat(8), cas("i:1;", "i:2;")]),
        "miss-cached-per-connection" => {
            vec![Send(0, get("k")), Send(1, one), Close(1), Send(0, get("k"))]
        }
        "third-repeat-deduplicated" => batch(&[one, increment("i:1;").repeat(3)]),
        "delete-takes-longer-key" => batch(&[set("k2", "i:1;"), delete(), get("k2")]),
        "version-wraps-at-256" => then_get(&[one.repeat(255), two]),
        "log-wraps-at-32768" => then_get(&[one.repeat(32_767), two]),
        "rehash-loses-a-key" => then_get(&[one, fill(1023)]),
        "full-at-10000-keys" => then_get(&[fill(10_000), one]),
        "untouched-key-expires" => then_get(&[one, fill(5001)]),
        "large-write-evicts" => then_get(&[one, set("large", filler(4_000_000))]),
        "add-unchecked-when-crowded" => (0..70).map(|n| Send(n, add("i:1;"))).collect(),
        "header-after-frame-dropped" => cut(one.repeat(2), one.len() + 3),
        "lone-last-byte-lost" => cut(one.clone(), one.len() - 1),
        "split-ping-refused" => cut(raw("ping"), 4),
        "ping-ends-the-read" => then_get(&[raw("ping")]),
        "ping-inside-request" => stores(&text("ping")),
        "full-read-buffer-stalls" => batch(&[put(filler(8192 - put(filler(1000)).len() + 1000))]),
        "frame-limit-8-mib" => batch(&[put(filler(8 << 20))]),
        "256-frames-a-read" => batch(&[get("k").repeat(300)]),
        "small-replies-overtake" => {
            vec![Send(0, put(filler(40_000))), Send(0, [get("k"), get("x")].concat())]
        }
        "second-large-reply-damaged" => {
            vec![Send(0, put(filler(70_000))), Send(0, get("k").repeat(2))]
        }
        "gets-in-a-batch-merged" => then_get(&[get("k"), one]),
        "closes-after-10000-frames" => batch(&[get("k").repeat(12_000)]),
        "refusal-drops-earlier-replies" => batch(&[one, raw("?")]),
        "runs-past-a-refusal" => then_elsewhere([raw("?"), one].concat()),
        "refusal-undoes-last-set" => then_elsewhere([one, raw("?")].concat()),
        "cut-off-set-applied" | "half-frame-inherited" => {
            then_elsewhere(one[..one.len() - 1].into())
        }
        "add-ends-with-connection" => then_elsewhere(add("i:1;")),
        _ => panic!("{name} has no witness"),
    }
}

/// All that each connection received.
fn transcript(fault: &'static Fault, script: &[Act], pause: Duration) -> Vec<Bytes> {
    let zoo = Zoo::start(fault).unwrap();
    let finish = |mut stream: &TcpStream| {
        let mut received = Vec::new();
        let _ = stream.shutdown(Shutdown::Write);
        stream.read_to_end(&mut received).unwrap();
        received
    };
    let (mut streams, mut received) = (Vec::new(), Vec::new());
    for (index, act) in script.iter().enumerate() {
        match act {
            Send(connection, bytes) => {
                if *connection == streams.len() {
                    streams.push(TcpStream::connect(zoo.address()).unwrap());
                    streams[*connection].set_nodelay(true).unwrap();
                }
                streams[*connection].write_all(bytes).unwrap();
                if index + 1 < script.len() {
                    std::thread::sleep(pause);
                }
            }
            Close(connection) => received.push(finish(&streams[*connection])),
        }
    }
    received.extend(streams.iter().map(finish));
    received
}

#[test]
fn every_sequential_fault_differs_from_the_correct_server() {
    for fault in FAULTS.iter().filter(|fault| fault.kind == Kind::Sequential) {
        let script = witness(fault.name);
        // On a busy machine a short pause may not keep two writes apart.
        let differs = [2, 50, 500]
            .map(Duration::from_millis)
            .into_iter()
            .any(|pause| transcript(fault, &script, pause) != transcript(&CORRECT, &script, pause));
        assert!(differs, "{}", fault.name);
    }
}

#[test]
fn no_fault_shows_in_ordinary_use() {
    let requests =
        [add("i:1;"), increment("i:2;"), cas("i:3;", text("v")), get("k"), delete(), get("x")];
    let replies = ["b:1;", "i:3;", "b:1;", "s:1:\"v\";", "b:1;", "N;"].map(raw).concat();
    for fault in FAULTS.iter().copied().filter(|it| it.kind != Kind::Timed).chain([&CORRECT]) {
        let received = transcript(fault, &[Send(0, requests.concat())], Duration::ZERO);
        assert_eq!(received[0], replies, "{}", fault.name);
    }
}
