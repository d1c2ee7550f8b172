//! What the conformance suite cannot see: socket files, shutdown, and the server's own choices.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};

use lockstep_server::{BackgroundServer, MemoryStore};
use lockstep_wire::{Address, encode, frame};

/// The reply to one request, or `None` if the connection closes instead.
fn call(stream: &mut (impl Read + Write), request: impl FnOnce(&mut Vec<u8>)) -> Option<String> {
    let mut bytes = Vec::new();
    frame::write_with(&mut bytes, request);
    stream.write_all(&bytes).ok()?;
    let mut header = [0; 4];
    stream.read_exact(&mut header).ok()?;
    let mut payload = vec![0; u32::from_be_bytes(header) as usize - 4];
    stream.read_exact(&mut payload).unwrap();
    Some(String::from_utf8(payload).unwrap())
}

fn connect(server: &BackgroundServer) -> TcpStream {
    TcpStream::connect(server.address().to_string()).unwrap()
}

#[test]
fn a_stale_socket_is_replaced_but_not_a_live_one_or_another_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let start =
        || BackgroundServer::start_with(Address::Unix(path.clone()), MemoryStore::default());
    drop(UnixListener::bind(&path).unwrap());
    let server = start().unwrap();
    assert_eq!(start().unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(
        call(&mut UnixStream::connect(&path).unwrap(), |out| encode::get(b"i:1;", out)).unwrap(),
        "N;"
    );
    drop(server);
    assert!(!path.exists());

    std::fs::write(&path, "precious").unwrap();
    assert_eq!(start().unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "precious");
}

#[test]
fn stopping_closes_open_connections() {
    let server = BackgroundServer::start().unwrap();
    let mut stream = connect(&server);
    assert!(call(&mut stream, |out| encode::get(b"i:1;", out)).is_some());
    drop(server);
    assert_eq!(call(&mut stream, |out| encode::get(b"i:1;", out)), None);
}

#[test]
fn what_needs_a_class_comes_back_as_it_was_sent() {
    let server = BackgroundServer::start().unwrap();
    let mut stream = connect(&server);
    for (sent, stored) in [
        (r#"O:1:"A":2:{i:0;i:1;s:1:"1";i:2;}"#, r#"O:1:"A":2:{i:0;i:1;s:1:"1";i:2;}"#),
        (r#"a:2:{i:0;E:3:"A:B";i:1;r:5;}"#, r#"a:2:{i:0;E:3:"A:B";i:1;r:2;}"#),
        (
            r#"a:2:{i:0;O:1:"B":0:{}i:1;C:1:"A":4:{r:5;}}"#,
            r#"a:2:{i:0;O:1:"B":0:{}i:1;C:1:"A":4:{r:2;}}"#,
        ),
    ] {
        assert_eq!(
            call(&mut stream, |out| encode::set(b"i:1;", sent.as_bytes(), out)).unwrap(),
            "b:1;"
        );
        assert_eq!(call(&mut stream, |out| encode::get(b"i:1;", out)).unwrap(), stored);
    }
}

/// The stock client would take any reply to these for success.
#[test]
fn failures_close_with_no_reply_and_change_nothing() {
    let server = BackgroundServer::start().unwrap();
    call(&mut connect(&server), |out| encode::set(b"i:1;", br#"s:1:"x";"#, out));
    assert_eq!(
        call(&mut connect(&server), |out| encode::add(br#"O:1:"A":0:{}"#, b"i:1;", out)),
        None
    );
    assert_eq!(
        call(&mut connect(&server), |out| encode::increment(b"i:1;", br#"s:1:"x";"#, out)),
        None
    );
    assert_eq!(
        call(&mut connect(&server), |out| encode::set(b"i:1;", br#"C:1:"A":5:{?r:4;}"#, out)),
        None
    );
    assert_eq!(
        call(&mut connect(&server), |out| encode::get(b"i:1;", out)).unwrap(),
        r#"s:1:"x";"#
    );
}
