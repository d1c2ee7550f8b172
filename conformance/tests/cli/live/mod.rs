//! What each command does to a live target, as the target sees it.

mod any_input;
mod watcher;
mod witness;

use lockstep_server::BackgroundServer;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use watcher::{Quirk, Watcher};

use crate::{Folder, eventually, vector};

const QUICK_BENCH: [&str; 6] = ["--rounds", "1", "--duration", "40ms", "--timeout", "30s"];

#[test]
fn a_default_check_keeps_the_rule_and_its_verdict_says_that_it_is_partial() {
    let (watcher, folder) = (Watcher::start(Quirk::None), Folder::new());
    let files = ["--json", "j", "--markdown", "m", "--html", "h", "--junit", "x"];
    let text = folder.expect(&[&["check", &watcher.address], &files[..]].concat(), 0, "conforms");
    watcher.assert_unharmed();

    let report: Value = serde_json::from_str(&folder.read("j")).unwrap();
    let unjudged = report["partial"]["unjudged"].as_array().unwrap();
    for case in report["cases"].as_array().unwrap() {
        let requirement = &case["requirement"];
        let is_unjudged = unjudged.contains(&requirement["name"]);
        assert!(case["status"] == "skipped" || !is_unjudged, "{case}");
        assert!(is_unjudged || requirement["level"] != "robust", "{case}");
        if ["generated/", "concurrent/"]
            .iter()
            .any(|it| case["name"].as_str().unwrap().starts_with(it))
        {
            let is_extraordinary = ["generated/refusals", "generated/leniencies"]
                .contains(&case["name"].as_str().unwrap());
            assert_eq!(case["status"] == "skipped", is_extraordinary, "{case}");
        }
    }
    let count = format!(
        "partial, as the server is live: {} of 54 requirements could not be judged",
        unjudged.len()
    );
    let verdict = text.lines().last().unwrap();
    assert!(
        verdict.starts_with("conforms")
            && verdict.contains(&count)
            && verdict.contains("--disposable"),
        "{verdict}"
    );
    ["m", "h", "x"].iter().for_each(|file| assert!(folder.read(file).contains(&count), "{file}"));
}

#[test]
fn the_verdict_on_a_disposable_target_is_whole() {
    let watcher = Watcher::start(Quirk::None);
    for target in [&["builtin"][..], &[&watcher.address, "--disposable"]] {
        let text = Folder::new().expect(
            &[&["check", "--filter", "basic"], target].concat(),
            0,
            "conforms",
        );
        assert!(!text.contains("partial"), "{text}");
    }
}

#[test]
fn diff_keeps_the_rule_if_either_side_is_live() {
    for live_side in [1, 2] {
        let watcher = Watcher::start(Quirk::None);
        let mut arguments =
            ["diff", "builtin", "builtin", "--skip", "generated/many-keys,generated/long-runs"];
        arguments[live_side] = &watcher.address;
        Folder::new().expect(&arguments, 0, "This verdict is partial");
        watcher.assert_unharmed();
    }
}

#[test]
fn bench_keeps_the_rule_even_if_two_targets_are_one_server() {
    let (watcher, folder) = (Watcher::start(Quirk::None), Folder::new());
    let twice = ["bench", &watcher.address, &watcher.address, "--json", "j"];
    folder.expect(&[&twice[..], &QUICK_BENCH].concat(), 0, "--disposable runs it");
    watcher.assert_unharmed();
    let report: Value = serde_json::from_str(&folder.read("j")).unwrap();
    let workloads = report["workloads"].as_array().unwrap().iter();
    let left_out = workloads
        .filter(|it| it["rows"][1]["measured"].is_null())
        .map(|it| it["name"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(left_out),
        ["string-500k", "beside-large", "memory-small", "memory-arrays"]
    );
    folder.expect(&["bench", &watcher.address, "--keys", "1000"], 2, "add --disposable");
}

#[test]
fn rerecord_keeps_the_rule() {
    let (watcher, folder) = (Watcher::start(Quirk::None), Folder::new());
    folder.expect(&["export", "kit"], 0, "wrote");
    let files = ["basic", "framing", "ref", "object", "size"]
        .map(|it| format!("kit/vectors/wire/{it}.vec"));
    let arguments = [
        &["rerecord", &watcher.address, "--label", "x"],
        &files.each_ref().map(String::as_str)[..],
    ];
    folder.expect(&arguments.concat(), 0, "0 rewritten, 0 to edit by hand");
    watcher.assert_unharmed();
}

#[test]
fn a_live_server_of_1x_gets_no_frame_of_2x() {
    let (watcher, folder) = (Watcher::start(Quirk::None), Folder::new());
    let advice = "pass --framing 1.x";
    folder.expect(&["check", &watcher.address, "--framing", "2.x"], 1, advice);
    folder.expect(
        &["record", &watcher.address, "--shadow", "builtin", "--framing", "2.x"],
        2,
        advice,
    );
    assert_eq!(watcher.in_the_end().breaches.first(), None);

    let server = BackgroundServer::start_framed(lockstep_wire::Framing::V2).unwrap();
    let address = server.address().to_string();
    folder.expect(
        &["check", &address, "--framing", "2.x", "--filter", "basic,ping,split,concurrent/cas"],
        0,
        "conforms",
    );
    folder.expect(
        &[&["bench", &address, "--framing", "2.x", "--filter", "application"], &QUICK_BENCH[..]]
            .concat(),
        0,
        "ops/s",
    );
}

#[test]
fn a_users_vector_is_left_out_whole_and_the_reason_is_named() {
    let folder = Folder::new();
    let nested =
        |depth| format!("set <key k> <times {depth} a:1:{{i:0;>N;<times {depth} }}>\nreply b:1;");
    let get = r#"a:2:{s:3:"cmd";s:3:"get";s:3:"key";<key k>}"#;
    for (steps, reason) in [
        ("get s:1:\"k\";\nreply N;", "a key that is not"),
        ("get i:<digits>;\nreply N;", "a key that is not"),
        ("set <key k> a:1:{i:0;R:1;}\nreply b:1;", "a reference"),
        ("set <key k> O:1:\"A\":0:{}\nreply b:1;", "an object"),
        ("set <key k> i:99999999999999999999;\nreply b:1;", "non-canonical"),
        (&nested(33), "deep nesting"),
        ("increment <key k> s:4:\"3abc\";\nreply b:0;", "stock client"),
        ("increment <key k> d:INF;\nreply b:0;", "stock client"),
        ("cas <key k> abc i:1;\nreply b:0;", "stock client"),
        (&format!("send {get}x\nreply N;"), "stock client"),
        ("write <x 00000001>\nrefused", "stock client"),
        ("get <key k>\nreply N;\nwrite <x 0000>\ndisconnect", "never finished"),
        ("set <key k> <str <fill 1000000 0>>\nreply b:1;", "more keys or data"),
        ("repeat 2500\nset <key <n>> i:1;\nreply b:1;\nend", "more keys or data"),
        (
            "given <key k> <str <fill 99999 0>>\nrepeat 50\nget <key k>\nend\ndisconnect",
            "more keys or data",
        ),
        ("repeat 32\non c<n>\nget <key k>\nreply N;\nend", "more than 32 connections"),
        ("get <key k>\neither\nreply N;\nor\nclosed\ndelete i:1;\nend", "a key that is not"),
        ("disposable it says so\nget <key k>\nreply N;", "for disposable targets only"),
    ] {
        let watcher = Watcher::start(Quirk::None);
        folder.write("v", &vector(&format!("given <key first> i:1;\n{steps}")));
        folder.expect(&["replay", "v", &watcher.address], 2, reason);
        watcher.assert_unharmed();
        assert!(
            watcher.seen().most_heap < 300,
            "only the witness and one probe were stored: {steps}"
        );
        folder.expect(&["replay", "v", &watcher.address, "--disposable"], 0, "1 passed");
    }
    for steps in [
        &nested(32),
        "given <key k> <str <fill 500000 0>>",
        "repeat 31\non c<n>\nget <key k>\nreply N;\nend",
    ] {
        let watcher = Watcher::start(Quirk::None);
        folder.write("v", &vector(steps));
        folder.expect(&["replay", "v", &watcher.address], 0, "1 passed");
        watcher.assert_unharmed();
    }
}

#[test]
fn ctrl_c_removes_the_keys_too() {
    for arguments in [
        &["check", "--filter", "generated", "--duration", "5m"][..],
        &["bench", "--duration", "5m"],
    ] {
        let (watcher, folder) = (Watcher::start(Quirk::None), Folder::new());
        let mut command = folder.interruptible(arguments);
        let mut run =
            command.arg(&watcher.address).stdout(std::process::Stdio::null()).spawn().unwrap();
        eventually("it stores many keys", || watcher.seen().held.len() >= 500);
        kill_process(Pid::from_child(&run), Signal::INT).unwrap();
        assert!(run.wait().unwrap().code().is_some());
        watcher.assert_unharmed();
    }
}

#[test]
fn a_run_that_could_not_delete_a_key_says_so() {
    let (watcher, folder) = (Watcher::start(Quirk::IgnoresDeletes), Folder::new());
    let address = &*watcher.address;
    folder.write("v", &vector("given <key k> i:1;"));
    let two = "could not delete 2 of the run's keys";
    folder.expect(&["replay", "v", address], 1, "could not delete 3 of the run's keys");
    folder.expect(&["replay", "v", address, "--disposable"], 0, two);
    folder.expect(&["diff", "builtin", address, "--vectors", "v"], 1, two);
    folder.expect(&["rerecord", address, "v", "--label", "x"], 1, two);
    folder.expect(
        &[&["bench", address, "--filter", "append-1"], &QUICK_BENCH[..]].concat(),
        1,
        two,
    );
}
