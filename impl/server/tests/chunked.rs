//! The durable store on the in-memory engine. Its behaviour under faults is tested in `conformance`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use lockstep_chunks::{Engine, EngineError, Isolation, Memory, Page, Transaction};
use lockstep_php::Scalar;
use lockstep_server::{BackgroundServer, ChunkedStore, Replies, Store};
use lockstep_wire::{Command, Request, encode, frame};
use md5::{Digest, Md5};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const TRUE: &[u8] = b"b:1;";
const FALSE: &[u8] = b"b:0;";

/// Counts transactions and the bytes that they read, and can be held up or cut off.
#[derive(Default)]
struct Watched {
    memory: Memory,
    transactions: AtomicUsize,
    reads: Arc<Reads>,
    unreachable: AtomicBool,
}

#[derive(Default)]
struct Reads {
    bytes: AtomicUsize,
    /// No read ends while this is locked.
    gate: tokio::sync::Mutex<()>,
}

struct Metered(<Memory as Engine>::Transaction, Arc<Reads>);

impl Engine for Watched {
    type Transaction = Metered;

    fn begin(&self, timeout: Duration) -> Result<Self::Transaction, EngineError> {
        self.transactions.fetch_add(1, Relaxed);
        if self.unreachable.load(Relaxed) {
            Err(EngineError::TIMED_OUT)
        } else {
            Ok(Metered(self.memory.begin(timeout)?, self.reads.clone()))
        }
    }
}

impl Transaction for Metered {
    async fn page(
        &self,
        range: Range<&[u8]>,
        limit: Option<usize>,
        isolation: Isolation,
    ) -> Result<Page, EngineError> {
        let page = self.0.page(range, limit, isolation).await?;
        self.1.bytes.fetch_add(page.rows.iter().map(|row| row.value.len()).sum(), Relaxed);
        // As on a cluster, a read is paid for before its result is wanted.
        tokio::task::yield_now().await;
        drop(self.1.gate.lock().await);
        Ok(page)
    }

    async fn get(&self, key: &[u8], isolation: Isolation) -> Result<Option<Bytes>, EngineError> {
        self.0.get(key, isolation).await
    }

    async fn read_version(&self) -> Result<i64, EngineError> {
        self.0.read_version().await
    }

    fn promise_reads_first(&self) -> Result<(), EngineError> {
        self.0.promise_reads_first()
    }

    fn set(&self, key: &[u8], value: &[u8]) {
        self.0.set(key, value);
    }

    fn clear(&self, range: Range<&[u8]>) {
        self.0.clear(range);
    }

    async fn commit(self) -> Result<(), EngineError> {
        self.0.commit().await
    }
}

async fn server(engine: &Arc<Watched>, prefix: &str) -> BackgroundServer {
    let store = ChunkedStore::open(engine.clone(), prefix, Duration::from_secs(10)).await.unwrap();
    BackgroundServer::start_with("127.0.0.1:0".parse().unwrap(), store).unwrap()
}

/// Sends the requests at once on a new connection, and returns the replies that come before it closes.
async fn ask(server: &BackgroundServer, requests: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut stream = TcpStream::connect(server.address().to_string()).await.unwrap();
    let (mut reader, mut writer) = stream.split();
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    requests.iter().for_each(|request| frame::write(request, &mut sent));
    let send = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
    tokio::try_join!(send, reader.read_to_end(&mut received)).unwrap();
    let mut rest = &received[..];
    std::iter::from_fn(|| frame::take(&mut rest, usize::MAX).unwrap().map(<[u8]>::to_vec)).collect()
}

fn text(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    Scalar::String(Cow::Borrowed(bytes.as_ref())).serialize()
}

fn request(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut payload = Vec::new();
    write(&mut payload);
    payload
}

fn get(key: impl AsRef<[u8]>) -> Vec<u8> {
    request(|out| encode::get(&text(key), out))
}

fn set(key: impl AsRef<[u8]>, value: &[u8]) -> Vec<u8> {
    request(|out| encode::set(&text(key), value, out))
}

fn increment(key: &str) -> Vec<u8> {
    request(|out| encode::increment(&text(key), b"i:1;", out))
}

async fn put(engine: &Watched, key: &[u8], value: &[u8]) {
    let transaction = engine.memory.begin(Duration::MAX).unwrap();
    transaction.set(key, value);
    transaction.commit().await.unwrap();
}

fn stored_keys(engine: &Watched) -> Vec<String> {
    engine.memory.rows().iter().map(|row| row.key.escape_ascii().to_string()).collect()
}

#[tokio::test]
async fn the_stored_layout_is_the_documented_one() {
    let engine = Arc::default();
    ask(&server(&engine, "app").await, &[set("a\0\x01\x02", b"i:1;"), set([b'x'; 257], b"i:1;")])
        .await;
    let digest = "15eb95a462ee20bd91a415ae2d4aed341288186ddaa2b37908f7d592f0c3f85f";
    let expected = [
        r"app\xfeformat".to_owned(),
        format!(r"app\xfeh/{digest}\x00\x00"),
        format!(r"app\xfeh/{digest}\x00\x14\x14"),
        r"app\xfek/a\x01\x01\x01\x02\x02\x00\x00".to_owned(),
        r"app\xfek/a\x01\x01\x01\x02\x02\x00\x14\x14".to_owned(),
    ];
    assert_eq!(stored_keys(&engine), expected);
}

#[tokio::test]
async fn a_later_format_or_a_bad_prefix_is_refused() {
    let engine = Arc::<Watched>::default();
    put(&engine, b"app\xfeformat", b"2").await;
    let refusal = async |prefix| {
        ChunkedStore::open(engine.clone(), prefix, Duration::MAX).await.err().unwrap().to_string()
    };
    assert_eq!(refusal("app").await, "the store has format 2, and this release reads 1");
    assert!(refusal("a\0").await.contains("NUL"));
}

#[tokio::test]
async fn no_key_or_prefix_collides_with_another() {
    let long = |length, last| [vec![0; length], vec![last]].concat();
    let mut keys =
        [&b""[..], b"\0", b"\0\0", b"\x01", b"\x01\x01", b"k", b"k\0", b"k\0\x14", b"\xff"]
            .map(<[u8]>::to_vec)
            .to_vec();
    keys.extend(
        [255, 256, 20_000].into_iter().flat_map(|length| [long(length, 0), long(length, 1)]),
    );
    let engine = Arc::default();
    let mut expected = Vec::new();
    for prefix in ["", "app", "appk/"] {
        let values: Vec<_> =
            keys.iter().map(|key| text([prefix.as_bytes(), key].concat())).collect();
        let sets: Vec<_> = keys.iter().zip(&values).map(|(key, value)| set(key, value)).collect();
        ask(&server(&engine, prefix).await, &sets).await;
        expected.push((prefix, values));
    }
    for (prefix, values) in expected {
        assert!(
            ask(&server(&engine, prefix).await, &keys.iter().map(get).collect::<Vec<_>>()).await
                == values
        );
    }
}

#[tokio::test]
async fn conditional_writes_work_above_the_atomic_cap() {
    let engine = Arc::default();
    let server = server(&engine, "").await;
    let (first, second, key) = (text(vec![1; 8_000_000]), text(vec![2; 10_485_000]), text("k"));
    let add = |value: &[u8]| request(|out| encode::add(&key, value, out));
    let cas = |old: &[u8], new: &[u8]| {
        request(|out| encode::cas(&key, &text(hex::encode(Md5::digest(old))), new, out))
    };
    let replies = ask(
        &server,
        &[add(&first), add(&second), get("k"), cas(&first, &second), cas(&first, &first), get("k")],
    )
    .await;
    assert!(replies == [TRUE, FALSE, &first, TRUE, FALSE, &second]);
    assert_eq!(stored_keys(&engine).len(), 2 + 105, "a lost add or cas leaves nothing staged");
}

#[tokio::test]
async fn a_pipeline_of_large_reads_is_answered_in_full() {
    let server = server(&Arc::default(), "").await;
    let values: Vec<_> = (0..20).map(|fill| text(vec![fill; 900_000])).collect();
    ask(&server, &(0..20).map(|key| set([key], &values[usize::from(key)])).collect::<Vec<_>>())
        .await;
    let gets: Vec<_> = (0..20).map(|key| get([key])).collect();
    for replies in join_all((0..4).map(|_| ask(&server, &gets))).await {
        assert!(replies == values);
    }
}

#[tokio::test]
async fn large_reads_fetch_little_more_than_they_return() {
    let engine = Arc::<Watched>::default();
    let server = server(&engine, "").await;
    let value = text(vec![7; 120_000]);
    let keys = || (0..500).map(|key: u32| key.to_string());
    ask(&server, &keys().map(|key| set(key, &value)).collect::<Vec<_>>()).await;
    let fetched = || engine.reads.bytes.swap(0, Relaxed) as f64 / value.len() as f64;

    assert!(ask(&server, &[get("0")]).await == [&value[..]]);
    assert!(fetched() < 1.01, "a lone value is fetched once");
    assert!(ask(&server, &keys().map(get).collect::<Vec<_>>()).await == vec![&value[..]; 500]);
    assert!(fetched() < 3.0 * 500.0, "what a batch leaves for later is not fetched by each batch");
}

#[tokio::test]
async fn a_command_behind_a_postponed_read_waits_for_it() {
    let server = server(&Arc::default(), "").await;
    let large = text(vec![7; 5_000_000]);
    ask(&server, &[set("large", &large), set("n", b"i:1;")]).await;
    let pipeline = [get("large"), increment("n"), set("n", b"i:10;"), increment("n"), get("large")];
    assert!(ask(&server, &pipeline).await == [&large, &b"i:2;"[..], TRUE, b"i:11;", &large]);
}

#[tokio::test]
async fn pipelines_on_a_hot_key_share_transactions_and_keep_their_order() {
    let engine = Arc::default();
    let server = server(&engine, "").await;
    ask(&server, &[set("n", b"i:0;")]).await;
    let pipeline = vec![increment("n"); 1000];
    let mut all = Vec::new();
    for replies in join_all((0..8).map(|_| ask(&server, &pipeline))).await {
        let counts: Vec<u32> = replies
            .iter()
            .map(|reply| str::from_utf8(&reply[2..reply.len() - 1]).unwrap().parse().unwrap())
            .collect();
        assert!(counts.is_sorted());
        all.extend(counts);
    }
    all.sort_unstable();
    assert!(all.into_iter().eq(1..=8000));
    assert!(engine.transactions.load(Relaxed) < 400);
}

#[tokio::test]
async fn commands_that_arrive_together_share_transactions() {
    let engine = Arc::<Watched>::default();
    let store = ChunkedStore::open(engine.clone(), "", Duration::from_secs(60)).await.unwrap();
    let transactions_for = async |command: Command<'static>| {
        engine.transactions.store(0, Relaxed);
        let connections = (0..32).map(|key| {
            let (store, command) = (store.clone(), command.clone());
            let requests = [Request { key: vec![key].into(), command }];
            tokio::spawn(async move { store.execute(&requests, &mut Replies::default()).await })
        });
        for ran in join_all(connections).await {
            assert_eq!(ran.unwrap().unwrap(), 1);
        }
        engine.transactions.load(Relaxed)
    };
    assert_eq!(transactions_for(Command::Set(b"i:1;".into())).await, 1);
    assert_eq!(transactions_for(Command::Get).await, 1);
    transactions_for(Command::Set(text(vec![7; 1_100_000]).into())).await;
    assert_eq!(transactions_for(Command::Get).await, 8, "a batch stops reading at 4 MiB");
}

#[tokio::test]
async fn a_corrupted_value_fails_only_its_own_reads_until_it_is_written() {
    let engine = Arc::default();
    let server = server(&engine, "").await;
    for repair in [set("bad", b"N;"), request(|out| encode::delete(&text("bad"), out))] {
        put(&engine, b"\xfek/bad\0\0", b"junk").await;
        for read in
            [get("bad"), increment("bad"), request(|out| encode::add(&text("bad"), b"i:1;", out))]
        {
            assert_eq!(
                ask(&server, &[set("good", b"i:1;"), read, set("good", b"i:2;")]).await,
                [TRUE]
            );
            assert_eq!(ask(&server, &[get("good")]).await, [b"i:1;"]);
        }
        assert_eq!(ask(&server, &[repair, get("bad")]).await, [TRUE, b"N;"]);
    }
}

#[tokio::test]
async fn a_command_that_waits_too_long_for_its_key_fails_and_is_not_applied() {
    const TIMEOUT: Duration = Duration::from_millis(20);
    let engine = Arc::<Watched>::default();
    let store = ChunkedStore::open(engine.clone(), "", TIMEOUT).await.unwrap();
    let run = async |command| {
        let requests = [Request { key: b"k".into(), command }];
        let ran = store.execute(&requests, &mut Replies::default()).await;
        ran.map_err(|error| error.to_string())
    };
    let gate = engine.reads.gate.lock().await;
    engine.transactions.store(0, Relaxed);
    let late_write = async {
        while engine.transactions.load(Relaxed) == 0 {
            tokio::task::yield_now().await;
        }
        let open_later = async {
            tokio::time::sleep(2 * TIMEOUT).await;
            drop(gate);
        };
        tokio::join!(biased; run(Command::Set(b"i:1;".into())), open_later).0
    };
    let (read, write) = tokio::join!(run(Command::Get), late_write);
    assert_eq!(read, Ok(1));
    assert_eq!(write.unwrap_err(), "FoundationDB kept a command waiting for more than 20ms");
    assert_eq!(stored_keys(&engine), [r"\xfeformat"]);
    assert_eq!(run(Command::Delete).await, Ok(1), "the key is free again");
}

#[tokio::test]
async fn an_outage_closes_connections_and_needs_no_restart() {
    let engine = Arc::<Watched>::default();
    let server = server(&engine, "").await;
    engine.unreachable.store(true, Relaxed);
    assert!(ask(&server, &[set("k", b"i:1;")]).await.is_empty());
    engine.unreachable.store(false, Relaxed);
    assert_eq!(ask(&server, &[get("k")]).await, [b"N;"]);
}

#[tokio::test]
async fn a_write_that_timed_out_never_replaces_a_later_one() {
    let engine = Arc::<Watched>::default();
    let servers = [server(&engine, "").await, server(&engine, "").await];
    for late in [set("k", b"i:1;"), request(|out| encode::delete(&text("k"), out))] {
        for next in &servers {
            engine.memory.delay_next_commit();
            assert!(ask(&servers[0], std::slice::from_ref(&late)).await.is_empty());
            assert_eq!(ask(next, &[set("k", b"i:2;")]).await, [TRUE]);
            engine.memory.deliver();
            assert_eq!(ask(next, &[get("k")]).await, [b"i:2;"]);
        }
    }
}

#[tokio::test]
async fn a_store_of_format_1_reads_back_whole() {
    let engine = Arc::default();
    for line in include_str!("stored/format-1.txt").lines().filter(|line| !line.starts_with('#')) {
        let parts = Vec::from_iter(line.split(' ').map(|part| {
            let (bytes, times) = part.split_once('*').unwrap_or((part, "1"));
            hex::decode(bytes).unwrap().repeat(times.parse().unwrap())
        }));
        put(&engine, &parts[0], &parts[1..].concat()).await;
    }
    let stored = [
        ("small", br#"a:2:{s:1:"a";d:1.5;s:1:"b";a:2:{i:0;b:1;i:1;N;}}"#.to_vec()),
        ("7", b"i:42;".to_vec()),
        ("nul\0\x01", text("x")),
        ("", FALSE.to_vec()),
        ("chunked", text("c".repeat(150_000) + &"d".repeat(100_000))),
        ("swapped", text("s".repeat(4_050_000) + &"t".repeat(4_050_000))),
        (&"k".repeat(300), text("long key")),
        ("deleted", b"N;".to_vec()),
    ];
    let replies = ask(&server(&engine, "v1").await, &stored.each_ref().map(|it| get(it.0))).await;
    assert!(replies == stored.map(|it| it.1));
}
