use std::time::Duration;

use lockstep_server::BackgroundServer;
use lockstep_suite::target::Event;
use serde_json::Value;

use crate::Folder;

#[test]
fn exported_files_run_and_are_never_overwritten() {
    let folder = Folder::new();
    folder.expect(&["export", "kit"], 0, "wire.jsonl");
    folder.expect(&["check", "--vectors", "kit/vectors/wire/basic.vec"], 0, "conforms");
    assert!(folder.read("kit/adapters/php-client.php").contains("lockstep-client 1"));
    folder.write("kit/wire.jsonl", "edited");
    folder.expect(&["export", "kit"], 2, "cannot export to kit: it is not empty");
    assert_eq!(folder.read("kit/wire.jsonl"), "edited");
}

/// As another language's tests would: the cases that only write and read, each on an empty server.
#[test]
fn cases_as_bytes_need_no_parser() {
    let (folder, timeout) = (Folder::new(), Duration::from_secs(30));
    folder.expect(&["export", "kit"], 0, "wire.jsonl");
    let mut played = 0;
    for line in folder.read("kit/wire.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let steps = case["steps"].as_array().unwrap();
        if steps.iter().all(|step| step["hex"].is_string()) {
            let server = BackgroundServer::start().unwrap();
            let mut link = crate::support::connect(server.address());
            for step in steps {
                let bytes = hex::decode(step["hex"].as_str().unwrap()).unwrap();
                if step["do"] == "write" {
                    link.send(&bytes, timeout).unwrap();
                } else {
                    assert_eq!(link.next_event(timeout), Event::Reply(bytes), "{}", case["name"]);
                }
            }
            played += 1;
        }
    }
    assert!(played > 200, "{played}");
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::new().expect(&["completions", shell], 0, "check-client");
        assert!(script.contains("known-failures"));
    }
}
