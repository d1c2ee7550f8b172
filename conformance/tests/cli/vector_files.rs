use lockstep_server::BackgroundServer;

use crate::{Folder, stable, vector};

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let folder = Folder::new();
    let clean = vector("set <key k> s:3:\"a b\";\nreply b:1;\nget <key k>\nreply N;");
    let report = |text: &str| {
        folder.write("v", text);
        stable(&folder.expect(&["replay", "v"], 1, "v:7"), "builtin")
    };
    let messy = format!(
        "\u{feff}{}\r\n \r\n",
        clean.replace('\n', " \t\r\n  ").replace("> ", ">  \t").replace("reply ", "reply\t")
    );
    assert_eq!(report(&messy), report(&clean));
    assert_eq!(report(&clean.replace('\n', "\r").replace("reply ", "reply\u{a0}")), report(&clean));
}

#[test]
fn a_mistake_is_shown_with_its_file_line_and_cause() {
    let folder = Folder::new();
    for (text, message) in [
        (vector("get <key k>\nanswer N;"), "v:5: unknown step \"answer\""),
        (vector("set <key k>"), "v:4: expected `set KEY VALUE`"),
        (vector("reply <kee k>"), "v:4: unknown directive <kee k>"),
        (vector("get <key k>"), "v:2: the case expects nothing"),
        (vector("either\nreply N;"), "v:4: this `either` has no `end`"),
        (vector("either\nget i:1;\nend"), "v:4: a branch must start with"),
        (vector("quiet\nend"), "v:5: `end` stands outside any block"),
        (vector("repeat -1\nquiet\nend"), "v:4: expected a whole number"),
        (vector("repeat 99999999\nquiet\nend"), "v:4: the case has more than 4,000,000 steps"),
        (vector(&"repeat 1\n".repeat(100_000)), "v:20: blocks nest more than 16 deep"),
        (vector("cut 9 abc"), "v:4: offsets must rise"),
        (vector("reply <n>"), "v:4: <n> stands outside"),
        (vector("quiet\nrequires get.value"), "v:5: a second `requires`"),
        (
            vector("quiet\ncase mine/one\nrequires get.value\nquiet"),
            "v:5: there is already a case named mine/one",
        ),
        (vector("quiet").replace("set.stores", "nope"), "v:3: no requirement is named \"nope\""),
        (vector("quiet").replace("vectors 1", "vectors 2"), "v:1: format version \"2\""),
        ("lockstep-wire-vectors 1".to_owned(), "v: the file holds no case"),
    ] {
        folder.write("v", &text);
        folder.expect(&["replay", "v"], 2, message);
    }
    std::fs::write(
        folder.0.path().join("v"),
        [vector("quiet").as_bytes(), b"# caf\xe9\n"].concat(),
    )
    .unwrap();
    folder.expect(&["replay", "v"], 2, "v:5: byte 6 of the line is not UTF-8");
}

#[test]
fn rerecording_rewrites_replies_and_origins_and_nothing_else() {
    let server = BackgroundServer::start().unwrap();
    let (folder, address) = (Folder::new(), server.address().to_string());
    let steps = |reply: &str| {
        format!("# why\nset <key k> <str <fill 300 1>>\nreply b:1;\nget <key k>\n  reply {reply}")
    };
    folder.write("v", &vector(&steps("?")));
    folder.expect(&["rerecord", "builtin", "v", "--label", "x"], 2, "never recorded from it");
    folder.expect(
        &["rerecord", &address, "v", "--label", "Some 1.0"],
        0,
        "0 confirmed, 1 rewritten",
    );
    let recorded = vector(&steps("<str <fill 300 1>>"))
        .replace("one\n", "one\norigin recorded from Some 1.0\n");
    assert_eq!(folder.read("v"), recorded);
    folder.expect(&["rerecord", &address, "v", "--label", "Other"], 0, "1 confirmed, 0 rewritten");
    assert_eq!(folder.read("v"), recorded);

    folder.write("v", &vector("send ?\nreply ?\nreply ?"));
    folder.expect(
        &["rerecord", &address, "v", "--label", "x", "--disposable"],
        1,
        "edit by hand mine/one",
    );
    assert_eq!(folder.read("v"), vector("send ?\nreply ?\nreply ?"));
}
