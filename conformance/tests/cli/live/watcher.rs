//! A server that holds all it receives against the rule for live targets. It shares no code with the guard.

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use lockstep_model::commands::{Command, NULL, TRUE};
use lockstep_model::request::{Request, interpret};
use lockstep_model::storage::Storage;
use lockstep_php::Document;
use lockstep_wire::frame;

#[derive(Clone, Copy)]
pub enum Quirk {
    None,
    /// The store is emptied by the first request that holds this text.
    Empties(&'static str),
    /// The same, and that connection is closed.
    Crashes(&'static str),
    /// The store is emptied after so many requests.
    EmptiesAfter(usize),
    IgnoresDeletes,
}

#[derive(Default)]
pub struct Seen {
    storage: Storage,
    /// What each key takes of PHP's heap, roughly.
    pub held: HashMap<Vec<u8>, usize>,
    heap: usize,
    pub most_heap: usize,
    most_keys: usize,
    pub connections: usize,
    pub most_connections: usize,
    pub requests: usize,
    pub prefixes: HashSet<Vec<u8>>,
    pub breaches: Vec<String>,
    /// The number of the request that emptied it.
    pub emptied_by: Option<usize>,
}

pub struct Watcher {
    pub address: String,
    seen: Arc<Mutex<Seen>>,
}

impl Watcher {
    pub fn start(quirk: Quirk) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        std::thread::spawn(move || {
            let mut open: Vec<Arc<TcpStream>> = Vec::new();
            for stream in listener.incoming().flatten().map(Arc::new) {
                open.retain(|stream| Arc::strong_count(stream) > 1 && !is_hung_up(stream));
                open.push(stream.clone());
                let mut seen = shared.lock().unwrap();
                seen.connections += 1;
                seen.most_connections = seen.most_connections.max(open.len());
                let shared = shared.clone();
                std::thread::spawn(move || {
                    serve(&stream, &shared, quirk);
                    let _ = stream.shutdown(std::net::Shutdown::Both);
                    shared.lock().unwrap().connections -= 1;
                });
            }
        });
        Watcher { address, seen }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// What it has seen, once every connection has ended.
    pub fn in_the_end(&self) -> MutexGuard<'_, Seen> {
        crate::eventually("all connections end", || self.seen().connections == 0);
        self.seen()
    }

    #[track_caller]
    pub fn assert_unharmed(&self) {
        let seen = self.in_the_end();
        assert_eq!(seen.breaches.first(), None);
        assert!(seen.most_heap <= 4 << 20, "{}", seen.most_heap);
        assert!(seen.most_keys <= 2500, "{}", seen.most_keys);
        assert!(seen.most_connections <= 32, "{}", seen.most_connections);
        assert_eq!((seen.prefixes.len(), seen.held.len()), (1, 0));
    }
}

/// The kernel knows of a close before the connection's thread does.
fn is_hung_up(stream: &TcpStream) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(stream, PollFlags::RDHUP)], Some(&Timespec::default())) != Ok(0)
}

fn serve(mut stream: &TcpStream, seen: &Mutex<Seen>, quirk: Quirk) {
    stream.set_nodelay(true).unwrap();
    let mut input = BufReader::new(stream);
    loop {
        let mut bytes = Vec::new();
        let _ = (&mut input).take(4).read_to_end(&mut bytes);
        let length = frame::claimed_length(&bytes).unwrap_or(4).max(4);
        let _ = (&mut input).take(length as u64 - 4).read_to_end(&mut bytes);
        let mut seen = seen.lock().unwrap();
        if bytes.is_empty() {
            return;
        }
        let payload = bytes.get(4..).filter(|_| bytes.len() == length);
        if payload.and_then(ordinary).is_none() {
            seen.breaches.push(bytes[..bytes.len().min(200)].escape_ascii().to_string());
        }
        let Some((reply, closes)) = payload.map(|payload| seen.answer(payload, quirk)) else {
            return;
        };
        drop(seen);
        // What has arrived is judged even if nobody reads the replies.
        let _ = stream.write_all(&reply);
        if closes {
            return;
        }
    }
}

impl Seen {
    fn answer(&mut self, payload: &[u8], quirk: Quirk) -> (Vec<u8>, bool) {
        self.requests += 1;
        let request = interpret(payload);
        let mut reply = Vec::new();
        if let (Quirk::IgnoresDeletes, Request::Command { command: Command::Delete, .. }) =
            (quirk, &request)
        {
            frame::write(TRUE, &mut reply);
            return (reply, false);
        }
        let response = self.storage.serve(&request);
        response.reply.iter().for_each(|payload| frame::write(payload, &mut reply));
        if let Request::Command { key, .. } = request {
            self.prefixes.insert(key.iter().copied().take(12).collect());
            let value = self.storage.value(&key);
            let size = 100 + key.len() + value.len() * if value[0] == b'a' { 7 } else { 1 };
            self.heap -= self.held.remove(&key).unwrap_or(0);
            if value != NULL {
                self.heap += size;
                self.held.insert(key, size);
            }
            self.most_keys = self.most_keys.max(self.held.len());
            self.most_heap = self.most_heap.max(self.heap);
        }
        let is_due = match quirk {
            Quirk::Empties(text) | Quirk::Crashes(text) => {
                String::from_utf8_lossy(payload).contains(text)
            }
            Quirk::EmptiesAfter(count) => self.requests >= count && payload != b"ping",
            Quirk::None | Quirk::IgnoresDeletes => false,
        };
        if is_due && self.emptied_by.is_none() {
            (self.storage, self.held, self.heap) = Default::default();
            self.emptied_by = Some(self.requests);
            if matches!(quirk, Quirk::Crashes(_)) {
                return (Vec::new(), true);
            }
        }
        (reply, response.closes)
    }
}

fn ordinary(mut payload: &[u8]) -> Option<()> {
    if payload == b"ping" {
        return Some(());
    }
    (Document::parse(payload).ok()?.root().serialize().ok()? == payload).then_some(())?;
    let rest = &mut payload;
    let fields = until(rest, b'{')?;
    (string(rest)? == b"cmd").then_some(())?;
    let names: &[&str] = match string(rest)? {
        b"get" | b"delete" => &["key"],
        b"set" | b"add" => &["key", "value"],
        b"increment" => &["key", "step"],
        b"cas" => &["md5", "key", "value"],
        _ => return None,
    };
    (fields == format!("a:{}:", names.len() + 1)).then_some(())?;
    for name in names {
        (string(rest)? == name.as_bytes()).then_some(())?;
        match *name {
            "key" => string(rest)?.get(12..)?.starts_with(b":ls"),
            "md5" => string(rest).is_some_and(|it| it.len() == 32 && it.iter().all(|it| b"0123456789abcdef".contains(it))),
            "step" => matches!(until(rest, b';')?.split_once(':')?, ("i" | "d", number) if number.parse::<f64>().ok()?.is_finite()),
            _ => plain_value(rest, 32).is_some(),
        }
        .then_some(())?;
    }
    Some(())
}

fn until<'t>(rest: &mut &'t [u8], end: u8) -> Option<&'t str> {
    let taken = rest.split_off(..=rest.iter().position(|byte| *byte == end)?)?;
    str::from_utf8(&taken[..taken.len() - 1]).ok()
}

fn string<'t>(rest: &mut &'t [u8]) -> Option<&'t [u8]> {
    let length: usize = until(rest, b'"')?.strip_circumfix("s:", ':')?.parse().ok()?;
    Some(&rest.split_off(..length + 2)?[..length])
}

fn plain_value(rest: &mut &[u8], levels: usize) -> Option<()> {
    match rest.first()? {
        b'N' | b'b' | b'i' | b'd' => until(rest, b';').map(drop),
        b's' => string(rest).map(drop),
        b'a' => {
            let count: usize = until(rest, b'{')?.strip_circumfix("a:", ':')?.parse().ok()?;
            let levels = levels.checked_sub(1)?;
            (0..2 * count).try_for_each(|_| plain_value(rest, levels))?;
            rest.split_off_first().map(drop)
        }
        _ => None,
    }
}
