//! No output overwrites an input.

use std::os::unix::fs::symlink;

use crate::{Folder, vector};

#[test]
fn a_report_never_replaces_a_file_that_its_command_reads() {
    let folder = Folder::new();
    let (text, path) = (vector("get <key k>\nreply N;"), |name| folder.0.path().join(name));
    folder.write("in", &text);
    symlink("in", path("soft")).unwrap();
    std::fs::hard_link(path("in"), path("hard")).unwrap();
    let refused = |command: &str, arguments: &str| {
        let words = format!("{command} {arguments}");
        folder.expect(&Vec::from_iter(words.split(' ')), 2, "would overwrite the input");
        assert_eq!(folder.read("in"), text);
    };
    for form in ["--json", "--junit", "--html", "--markdown"] {
        for name in ["in", "./in", "soft", "hard", "new/../in", path("in").to_str().unwrap()] {
            refused("replay in", &format!("{form} {name}"));
        }
    }
    for (command, input) in [
        ("check", "--vectors in"),
        ("check", "--known-failures in"),
        ("check", "localzet:in"),
        ("check", "image:php,globaldata=in"),
        ("check", "cmd:./in"),
        ("diff", "builtin globaldata:in"),
        ("check-client", "--vectors in"),
        ("check-client", "-- python3 in"),
        ("chunks", "--fdb in"),
        ("chunks", "--known-failures in"),
        ("matrix", "--fdb-php in"),
        ("faults", "image --known-failures in"),
        ("bench", "builtin old=localzet:in"),
        ("record", "builtin --shadow builtin --known-failures in"),
    ] {
        refused(command, &format!("--json in {input}"));
    }
}

#[test]
fn nor_one_that_it_is_yet_to_write() {
    let folder = Folder::new();
    symlink("new", folder.0.path().join("link")).unwrap();
    for command in [
        "record builtin --shadow builtin -o new --html new",
        "record builtin --shadow builtin -o new --html link",
        "check --json new --html ./new",
        "check --known-failures new --update-known-failures --json new",
    ] {
        folder.expect(&Vec::from_iter(command.split(' ')), 2, "would overwrite");
    }
    let harmless = [
        "check",
        "--filter",
        "ping",
        "--json",
        "old",
        "--html",
        "/dev/null",
        "--junit",
        "/dev/null",
    ];
    (0..2).for_each(|_| drop(folder.expect(&harmless, 0, "conforms")));
}
