//! Stock PHP workers are moved from each original to `lockstep-server`, which `--workspace` builds.
//! With `LOCKSTEP_FDB_CLUSTER_FILE` and `--all-features`, the new store is on FoundationDB.

mod support;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use libtest_mimic::{Arguments, Failed};
use lockstep::wire::concurrent::{Call, Recording};
use lockstep_checker::{Operation, Reply};
use lockstep_model::commands::{Command as Wire, md5_hex};
use lockstep_model::stock;
use lockstep_php::Number;
use lockstep_suite::namespace::Namespace;
use lockstep_suite::run::Verdict;
use lockstep_suite::target::Server;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use support::{PATIENCE, ROOT, connect, launch, on_originals};
use tempfile::TempDir;

const WORKERS: usize = 4;
const COUNTER: usize = 3;
/// Keys that no worker uses.
const NAMED: std::ops::Range<usize> = 10..100;
const A_WHILE: Duration = Duration::from_millis(200);

/// What befalls the old server.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    None,
    Pause,
    Kill,
    /// Its worker dies, and its master starts an empty one.
    Crash,
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn befall(mishap: Mishap, old: &mut Option<Server>) {
    let Some(server) = old else { return };
    let group = Pid::from_raw(server.launched.as_ref().unwrap().process_group().unwrap()).unwrap();
    match mishap {
        Mishap::None => {}
        Mishap::Pause => {
            kill_process_group(group, Signal::STOP).unwrap();
            sleep(Duration::from_secs(4));
            kill_process_group(group, Signal::CONT).unwrap();
        }
        Mishap::Kill => *old = None,
        Mishap::Crash => _ = server.endpoint().ask(&stock::get(b"a:0:{}"), PATIENCE),
    }
    sleep(A_WHILE);
}

fn operation(line: &str) -> Operation<Call, Vec<u8>> {
    let [called, returned, name, key, old, value, reply] = Vec::from_iter(line.split(' '))[..]
    else {
        panic!("{line}")
    };
    let [old, value] = [old, value].map(|text| hex::decode(text).unwrap());
    let command = match name {
        "get" => Wire::Get,
        "set" => Wire::Set { value },
        "add" => Wire::Add { value },
        "increment" => Wire::Increment { step: Some(Number::Int(1)) },
        "cas" => Wire::Cas { md5: Some(md5_hex(&old).into()), value },
        _ => Wire::Delete,
    };
    let reply =
        hex::decode(reply).ok().map(|output| Reply { output, returned: returned.parse().unwrap() });
    let input = Call { key: key.parse().unwrap(), command, old: Some(old) };
    Operation { input, called: called.parse().unwrap(), reply, connection: None }
}

fn take_over(product: &str, autoloader: &str, mishaps: [Mishap; 2]) -> Result<(), Failed> {
    let (mut old, folder) = (Some(launch(&format!("{product}:{autoloader}"))), TempDir::new()?);
    let (old_address, path) =
        (old.as_ref().unwrap().endpoint().address.to_string(), |name: &str| {
            folder.path().join(name)
        });
    let key = |number: usize| stock::string(format!("k{number}"));
    let sets = NAMED.map(|number| stock::set(&key(number), &key(number)));
    connect(&old_address).ask_all(sets, PATIENCE).unwrap();
    fs::write(path("named"), String::from_iter(NAMED.map(|number| format!("k{number}\n"))))?;

    let mut command =
        Command::new(Path::new(env!("CARGO_BIN_EXE_lockstep")).with_file_name("lockstep-server"));
    command
        .args(["--listen", "127.0.0.1:0", "--take-over", &old_address, "--fetch-ahead"])
        .arg(path("named"));
    if let Some(cluster) =
        std::env::var_os("LOCKSTEP_FDB_CLUSTER_FILE").filter(|_| cfg!(feature = "fdb"))
    {
        command.args(["--fdb-prefix", &Namespace::fresh().prefix, "--fdb"]).arg(cluster);
    }
    let mut new = Killed(command.stderr(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(new.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut wait_for = |text: &str| log.find(|line| line.contains(text)).expect(text);
    let new_address = wait_for("listening").rsplit_once("address=").unwrap().1.to_owned();
    let advance = || kill_process(Pid::from_child(&new.0), Signal::USR2).unwrap();

    let direct = |worker: usize, address: &str| {
        fs::write(path("next"), address)
            .and_then(|()| fs::rename(path("next"), path(&format!("to{worker}"))))
            .unwrap();
        let log = path(&format!("log{worker}"));
        let size = move || log.metadata().map_or(0, |file| file.len());
        // Many rounds' worth, so that it has surely read the address.
        let (goal, began) = (size() + 20_000, std::time::Instant::now());
        move || {
            while size() < goal && began.elapsed() < PATIENCE {
                sleep(A_WHILE / 10)
            }
        }
    };
    let mut workers = Vec::from_iter((0..WORKERS).map(|worker| {
        let has_worked = direct(worker, &old_address);
        let mut php = Command::new("php");
        php.args([&format!("{ROOT}/ci/php/moving-worker.php"), autoloader, &worker.to_string()])
            .arg(path(&format!("to{worker}")));
        let worker = Killed(
            php.stdout(File::create(path(&format!("log{worker}"))).unwrap()).spawn().unwrap(),
        );
        has_worked();
        worker
    }));
    direct(0, &new_address)();
    direct(0, &old_address)();
    (0..WORKERS).for_each(|worker| direct(worker, &new_address)());
    befall(mishaps[0], &mut old);
    advance();
    wait_for("phase=fetching");
    sleep(A_WHILE);
    befall(mishaps[1], &mut old);

    let is_lost = mishaps.iter().any(|it| matches!(it, Mishap::Kill | Mishap::Crash));
    let history = || {
        let lines = String::from_iter(
            (0..WORKERS).map(|worker| fs::read_to_string(path(&format!("log{worker}"))).unwrap()),
        );
        Vec::from_iter(
            lines
                .split_inclusive('\n')
                .filter_map(|it| it.strip_suffix('\n'))
                .filter(|it| it.split(' ').count() == 7)
                .map(operation),
        )
    };
    if !is_lost {
        wait_for("the named keys are fetched");
        // As an operator waits until fetches find nothing more.
        let used = std::collections::BTreeSet::from_iter(history().iter().map(|it| it.input.key));
        used.iter().for_each(|number| {
            _ = connect(&new_address)
                .ask(&stock::get(&key(*number)), PATIENCE)
                .into_reply()
                .unwrap()
        });
        advance();
        wait_for("phase=ending");
        drop(old.take());
        wait_for("phase=done");
        direct(0, &new_address)();
    }
    for (number, worker) in workers.iter_mut().enumerate() {
        fs::remove_file(path(&format!("to{number}")))?;
        assert!(worker.0.wait()?.success());
    }

    let mut history = history();
    let failed = history.iter().filter(|it| it.reply.is_none()).count();
    let increments =
        history.iter().filter(|it| matches!(it.input.command, Wire::Increment { .. })).count();
    let end = history.iter().filter_map(|it| Some(it.reply.as_ref()?.returned)).max().unwrap() + 1;
    let read = |number: usize| {
        connect(&new_address).ask(&stock::get(&key(number)), PATIENCE).into_reply().ok()
    };
    for key in std::collections::BTreeSet::from_iter(history.iter().map(|it| it.input.key)) {
        let (input, reply) = (Call { key, command: Wire::Get, old: None }, read(key));
        assert!(reply.is_some() || is_lost);
        let reply = reply.map(|output| Reply { output, returned: end });
        history.push(Operation { input, called: end, reply, connection: None });
    }
    assert!(NAMED.into_iter().all(|number| read(number).map_or(is_lost, |it| it == key(number))));
    println!("{product} {mishaps:?}: {} calls, {failed} failed", history.len());
    if mishaps == [Mishap::None; 2] {
        assert_eq!((failed, read(COUNTER)), (0, Some(format!("i:{increments};").into())));
    } else {
        assert!(failed > 0, "the mishap was not felt");
    }
    match (Recording { namespace: Namespace::fresh(), history, incidents: Vec::new() }).judge() {
        Verdict::Passed => Ok(()),
        verdict => Err(format!("{verdict:?}").into()),
    }
}

fn main() {
    use Mishap::{Crash, Kill, None, Pause};
    let runs =
        [[None, None], [Pause, None], [None, Pause], [Kill, None], [None, Kill], [None, Crash]];
    let trials = runs.into_iter().flat_map(|mishaps| {
        let name =
            format!("before_the_cut_{:?}_after_it_{:?}", mishaps[0], mishaps[1]).to_lowercase();
        on_originals(&name, move |product, autoloader| take_over(product, autoloader, mishaps))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
