//! What a default run does to a live target, as the target sees it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use lockstep_server::{BackgroundServer, Failure, MemoryStore, Replies, Store};
use lockstep_wire::{Command, Request};
use rustix::process::{Pid, Signal, kill_process};

use crate::{Folder, vector};

#[derive(Default)]
struct Seen {
    /// The first twelve bytes of every key.
    starts: HashSet<Vec<u8>>,
    undeleted: HashSet<Vec<u8>>,
    requests: usize,
}

struct Watched(MemoryStore, Arc<Mutex<Seen>>);

impl Store for Watched {
    async fn execute(
        &self,
        requests: &[Request<'_>],
        replies: &mut Replies,
    ) -> Result<usize, Failure> {
        let count = self.0.execute(requests, replies).await?;
        let mut seen = self.1.lock().unwrap();
        for Request { key, command } in &requests[..count] {
            seen.requests += 1;
            seen.starts.insert(key.iter().copied().take(12).collect());
            match command {
                Command::Get => false,
                Command::Delete => seen.undeleted.remove(&**key),
                _ => seen.undeleted.insert(key.to_vec()),
            };
        }
        Ok(count)
    }
}

fn watched() -> (BackgroundServer, String, Arc<Mutex<Seen>>) {
    let seen = Arc::<Mutex<Seen>>::default();
    let server = BackgroundServer::start_with(
        "127.0.0.1:0".parse().unwrap(),
        Watched(MemoryStore::default(), seen.clone()),
    )
    .unwrap();
    let address = server.address().to_string();
    (server, address, seen)
}

#[test]
fn a_default_run_stays_under_one_prefix_and_removes_its_keys() {
    let (_server, address, seen) = watched();
    Folder::new().expect(
        &["check", &address, "--seed", "1"],
        0,
        "left out, as they could crash a live server",
    );
    let seen = seen.lock().unwrap();
    assert_eq!((seen.starts.len(), seen.undeleted.len()), (1, 0));
}

#[test]
fn ctrl_c_removes_the_keys_too() {
    let (_server, address, seen) = watched();
    let folder = Folder::new();
    let mut command =
        folder.command(&["check", &address, "--filter", "generated", "--duration", "5m"]);
    let mut run = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    while seen.lock().unwrap().undeleted.len() < 1000 {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    assert!(run.wait().unwrap().code().is_some());
    assert_eq!(seen.lock().unwrap().undeleted.len(), 0);
}

#[test]
fn a_users_vector_that_could_do_harm_needs_a_disposable_target() {
    let folder = Folder::new();
    for steps in [
        "get s:1:\"k\";\nreply N;",
        "set <key k> i:1;\nreply b:1;\nincrement <key k> a:0:{}\nclosed",
        "get a:0:{}\nclosed",
        "send O:8:\"stdClass\":0:{}\nrefused",
        "write <x 00000001>\nrefused",
        "set <key k> <str <fill 2000000 0>>\nreply b:1;",
        "get <key k>\neither\nreply N;\nor\nclosed\ndelete i:1;\nend",
        "disposable it says so\nget <key k>\nreply N;",
    ] {
        let (_server, address, seen) = watched();
        folder.write("v", &vector(steps));
        folder.expect(&["replay", "v", &address], 2, "1 left out");
        assert_eq!(seen.lock().unwrap().requests, 2, "only the greeting");
        folder.expect(&["replay", "v", &address, "--disposable"], 0, "1 passed");
    }
}
