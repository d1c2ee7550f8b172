//! `--snapshot`. `KILLS=200` kills the server that often.

#[path = "support/process.rs"]
mod process;
mod support;

use std::io::{BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use lockstep_wire::encode;
use process::{Process, refuses};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use support::{call, delete, eventually, framed, get, reply, set, string};
use tempfile::TempDir;

/// A path, and the option that names it.
fn snapshot(folder: &TempDir) -> (PathBuf, String) {
    let path = folder.path().join("store");
    let option = format!("--snapshot {}", path.display());
    (path, option)
}

#[test]
fn a_restart_keeps_every_key_in_a_private_file_that_can_be_listed() {
    let folder = TempDir::new().unwrap();
    let (path, option) = snapshot(&folder);
    let keys = [&b"i:-5;"[..], b"s:0:\"\";", b"s:3:\"\x1b\n\xff\";", &string(300)];
    let values =
        [&b"b:0;"[..], b"a:2:{i:0;d:0.1;i:1;O:1:\"A\":0:{}}", &string(0), &string(3_000_000)];
    let mut server = Process::start("umask 0", &option);
    for (key, value) in keys.iter().zip(values) {
        call(&mut server.connect(), &framed(|out| encode::set(key, value, out))).unwrap();
    }
    refuses(&option, "another server is using it");
    assert_eq!(server.stop(), Some(0));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let server = Process::start("", &option);
    assert_eq!(server.started["keys"], 4);
    for (key, value) in keys.iter().zip(values) {
        assert!(
            call(&mut server.connect(), &framed(|out| encode::get(key, out))).unwrap() == value
        );
    }
    let listing = process::command("", &format!("{option} --list")).output().unwrap().stdout;
    let mut lines =
        Vec::from_iter(str::from_utf8(&listing).unwrap().lines().map(|it| &it[..it.len().min(24)]));
    lines.sort_unstable();
    assert_eq!(lines, ["3000013\tabcdefgabcdefgab", "32\t<x >", "4\t-5", "7\t<x 1b><x 0a><x ff>"]);
}

const VERSION_1: &[u8] =
    b"lockstep-snapshot 1\n\0\0\0\x0ckey:00000001\0\0\0\x04i:7;\xff\xff\xff\xff\x12\xc1\x25\x08";

#[test]
fn format_version_1_opens_and_any_damage_stops_the_start() {
    let folder = TempDir::new().unwrap();
    let (path, option) = snapshot(&folder);
    for at in 0..VERSION_1.len() {
        let mut changed = VERSION_1.to_vec();
        changed[at] ^= 2;
        for damaged in [&changed, &VERSION_1[..at]] {
            std::fs::write(&path, damaged).unwrap();
            refuses(&option, if (18..20).contains(&at) { "snapshot" } else { "it is damaged" });
            assert_eq!(std::fs::read(&path).unwrap(), damaged);
        }
    }
    std::fs::write(&path, b"lockstep-snapshot 2\nwhatever").unwrap();
    refuses(&option, "format version `2`");
    std::fs::write(&path, VERSION_1).unwrap();
    assert_eq!(call(&mut Process::start("", &option).connect(), &get(1)).unwrap(), b"i:7;");
}

#[test]
fn a_failed_save_is_loud_and_spares_the_last_snapshot() {
    let folder = TempDir::new().unwrap();
    let (path, option) = snapshot(&folder);
    let mut server = Process::start("", &option);
    call(&mut server.connect(), &set(1, &string(20_000))).unwrap();
    assert_eq!(server.stop(), Some(0));
    let saved = std::fs::read(&path).unwrap();
    refuses(&format!("{option} --max-memory 10k"), "it is too large");

    let arguments = format!("{option} --snapshot-interval 20ms --metrics 127.0.0.1:0");
    let mut server = Process::start("ulimit -f 100", &arguments);
    call(&mut server.connect(), &set(2, &string(200_000))).unwrap();
    assert!(server.line_with("a save failed")["cause"].to_string().contains("File too large"));
    assert!(server.http("/ready").contains("cannot save the snapshot"));
    call(&mut server.connect(), &delete(2)).unwrap();
    eventually(|| server.http("/ready").starts_with("HTTP/1.1 200"));
    call(&mut server.connect(), &set(2, &string(200_000))).unwrap();
    assert_eq!(server.stop(), Some(1));
    assert_eq!(std::fs::read(&path).unwrap(), saved);
}

/// A client gives each key in turn the number of its round, so any one moment has a single step down.
#[test]
fn after_a_kill_it_starts_from_the_store_as_it_was_at_one_moment() {
    const KEYS: usize = 5000;
    let (folder, mut random) = (TempDir::new().unwrap(), StdRng::seed_from_u64(1));
    let (path, option) = snapshot(&folder);
    let kills = std::env::var("KILLS").map_or(10, |count| count.parse().unwrap());
    let (mut first_round, mut during_saves) = (1, 0);
    for _ in 0..=kills {
        let mut server = Process::start("", &format!("{option} --snapshot-interval 1ms"));
        let (mut stream, mut replies) = (server.connect(), Vec::new());
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        stream.write_all(&Vec::from_iter((0..KEYS).flat_map(get))).unwrap();
        replies.resize_with(KEYS, || String::from_utf8(reply(&mut reader).unwrap()).unwrap());
        let round = |text: &String| text.trim_matches(['i', ':', ';']).parse().unwrap_or(0);
        let rounds: Vec<usize> = replies.iter().map(round).collect();
        assert!(rounds.is_sorted_by(|a, b| a >= b) && rounds[0] - rounds[KEYS - 1] <= 1);
        assert!(rounds[KEYS - 1] + 1 >= first_round, "an earlier snapshot is back");
        first_round = rounds[KEYS - 1] + 1;
        let write = move || {
            (first_round..).find(|round| {
                let sets = (0..KEYS).flat_map(|key| set(key, format!("i:{round};").as_bytes()));
                stream.write_all(&Vec::from_iter(sets)).is_err()
            })
        };
        std::thread::scope(|scope| {
            scope.spawn(write);
            scope.spawn(move || std::io::copy(&mut reader, &mut std::io::sink()));
            let saved = || path.metadata().and_then(|file| file.modified()).ok();
            for _ in 0..2 {
                let before = saved();
                eventually(|| saved() != before);
            }
            std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
            server.child.kill().and_then(|()| server.child.wait()).unwrap();
        });
        during_saves += usize::from(path.with_added_extension("tmp").exists());
    }
    println!("{during_saves} of {} kills came during a save, up to round {first_round}", kills + 1);
    assert!(first_round > 1);
}
