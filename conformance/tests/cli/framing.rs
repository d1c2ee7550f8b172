use lockstep_server::{BackgroundServer, MemoryStore, Settings};
use lockstep_wire::Framing;

use crate::{Folder, vector};

#[test]
fn a_target_with_the_other_framing_fails_once_and_the_option_is_named() {
    let folder = Folder::new();
    for framing in [Framing::V1, Framing::V2] {
        let server = BackgroundServer::start_framed(framing).unwrap();
        let (address, asked) = (server.address().to_string(), framing.other().to_string());
        let advice = format!("pass --framing {framing}");
        let options = ["--framing", &asked, "--timeout", "2s"];
        let report = folder.expect(&[&["check", &address], &options[..]].concat(), 1, &advice);
        assert_eq!(report.matches("FAIL ").count(), 1, "{report}");
        folder.expect(&[&["bench", &address], &options[..]].concat(), 2, &advice);
        folder.expect(&[&["diff", "builtin", &address], &options[..]].concat(), 2, &advice);
    }
}

#[test]
fn a_disposable_target_needs_no_option_unless_the_framing_is_to_be_held() {
    let (folder, server) = (Folder::new(), BackgroundServer::start_framed(Framing::V2).unwrap());
    let (address, options) =
        (server.address().to_string(), ["--disposable", "--filter", "basic", "--timeout", "2s"]);
    let check = [&["check", &address], &options[..]].concat();
    folder.expect(&check, 0, "as on localzet Server 7");
    folder.expect(&[&check[..], &["--framing", "1.x"]].concat(), 1, "pass --framing 2.x");
    folder.expect(&[&["diff", "builtin", &address], &options[..]].concat(), 0, "");
}

#[test]
fn each_kind_of_case_runs_in_the_2x_framing() {
    let server = BackgroundServer::start_framed(Framing::V2).unwrap();
    let filter = "basic,framing,ping,split,generated/sequences,concurrent/cas";
    for target in ["builtin", &server.address().to_string()] {
        let arguments = ["check", target, "--framing", "2.x", "--disposable", "--filter", filter];
        Folder::new().expect(&arguments, 0, "conforms");
    }
}

/// Refuses requests that hold `trigger`, and answers the others as an empty store.
fn refusing(trigger: &'static str) -> String {
    use std::io::{Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = move |mut stream: std::net::TcpStream| -> std::io::Result<()> {
        loop {
            let mut header = [0; 4];
            stream.read_exact(&mut header)?;
            let mut payload = vec![0; u32::from_be_bytes(header) as usize];
            stream.read_exact(&mut payload)?;
            let (request, mut frame) = (String::from_utf8_lossy(&payload), Vec::new());
            let reply = if request.contains(trigger) {
                r#"s:11:"bad request";"#
            } else if request.contains(r#""get""#) {
                "N;"
            } else {
                "b:1;"
            };
            Framing::V2.write(reply.as_bytes(), &mut frame);
            stream.write_all(&frame)?;
        }
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| drop(std::thread::spawn(move || serve(stream))))
    });
    address
}

#[test]
fn only_the_refusals_of_2x_are_allowed() {
    let (folder, address) = (Folder::new(), refusing("stdClass"));
    for (value, status, part) in [
        (r#"O:8:"stdClass":0:{}"#, 0, "refused, as localzet Storage 2.x may"),
        (r#"s:8:"stdClass";"#, 1, "wrong reply to `set`"),
    ] {
        folder.write("one.vec", &vector(&format!("set <key a> {value}\nreply b:1;")));
        folder.expect(
            &["check", &address, "--vectors", "one.vec", "--framing", "2.x", "--disposable"],
            status,
            part,
        );
    }
}

#[test]
fn a_higher_limit_on_frames_is_a_setting() {
    let settings = Settings { max_frame: 100 << 20, ..Settings::default() };
    let (address, store) = ("127.0.0.1:0".parse().unwrap(), MemoryStore::default());
    let server = BackgroundServer::start_with_settings(address, store, settings).unwrap();
    let cases = ["--disposable", "--filter", "frame.oversized,generated/leniencies"];
    let part = "It takes frames of more than 10 MiB";
    Folder::new().expect(
        &[&["check", &server.address().to_string()], &cases[..]].concat(),
        0,
        part,
    );
}
