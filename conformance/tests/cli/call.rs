use lockstep_server::BackgroundServer;

use crate::Folder;

#[test]
fn each_command_prints_its_reply_and_tells_a_script_how_it_went() {
    let (server, folder) = (BackgroundServer::start().unwrap(), Folder::new());
    let address = server.address().to_string();
    let record = r#"{"z":[1,2.0,-0.1],"5":null,"名":"é"}"#;
    let object = r#"a:2:{i:0;O:1:"A":0:{}i:1;r:2;}"#;
    for (arguments, status, reply) in [
        (&["get", "k"][..], 1, "null"),
        (&["increment", "k"], 1, "false"),
        (&["add", "k", "-5"], 0, "true"),
        (&["add", "k", "0"], 1, "false"),
        (&["increment", "k"], 0, "-4"),
        (&["increment", "k", "-0.5"], 0, "-4.5"),
        (&["cas", "k", "4", record], 1, "false"),
        (&["cas", "k", "d:-4.50;", record], 0, "true"),
        (&["get", "k"], 0, record),
        (
            &["get", "k", "--php"],
            0,
            r#"a:3:{s:1:"z";a:3:{i:0;i:1;i:1;d:2;i:2;d:-0.1;}i:5;N;s:3:"名";s:2:"é";}"#,
        ),
        (&["cas", "k", record, object], 0, "true"),
        (&["get", "k"], 0, object),
        (&["set", "k", "\u{feff} \":\"\r\n"], 0, "true"),
        (&["get", "k"], 0, "\":\""),
        (&["set", "k", "false"], 0, "true"),
        (&["get", "k"], 0, "false"),
        (&["delete", "k"], 0, "true"),
    ] {
        let printed = folder.expect(&[&["call", &address], arguments].concat(), status, "");
        assert_eq!(printed, format!("{reply}\n"), "{arguments:?}");
    }
    for (arguments, cause) in [
        (&["set", "k", "abc"][..], "a string needs its quotes"),
        (&["set", "k", "a:1:{"], "not valid PHP text"),
        (&["increment", "k", "\"abc\""], "the step must be a number"),
        (&["cas", "k", "1"], "cas KEY OLD NEW"),
    ] {
        folder.expect(&[&["call", &address], arguments].concat(), 2, cause);
    }
    assert_eq!(server.statistics().store.unwrap().keys, 0);
    folder.expect(&["call", "unix:nowhere", "get", "k"], 2, "cannot connect");
}
