//! Targets that do not speak the protocol at all get a verdict, and get it soon.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::Folder;

fn serve(handle: fn(&mut TcpStream) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                stream.read_exact(&mut [0])?;
                handle(&mut stream)?;
                std::io::copy(&mut stream, &mut std::io::sink())
            });
        }
    });
    address
}

fn flood(stream: &mut TcpStream, unit: &[u8]) -> std::io::Result<()> {
    let block = unit.repeat(4096);
    loop {
        stream.write_all(&block)?;
    }
}

#[track_caller]
fn verdict(timeout: &str, part: &str, handle: fn(&mut TcpStream) -> std::io::Result<()>) {
    Folder::new().expect(&["check", &serve(handle), "--timeout", timeout, "--fail-fast"], 1, part);
}

#[test]
fn hangs() {
    verdict("100ms", "first-request: no reply to `get` in time", |_| Ok(()));
}

#[test]
fn closes() {
    verdict("30", "the connection closed, with no reply to `get`", |stream| {
        stream.shutdown(std::net::Shutdown::Write)
    });
}

#[test]
fn speaks_http() {
    verdict("30", "bytes with no possible length field: HTTP/1.1 400 Bad<x 0d0a>", |stream| {
        stream.write_all(b"HTTP/1.1 400 Bad\r\n")
    });
}

#[test]
fn sends_half_a_frame() {
    verdict("2", "the start of a frame of 6 bytes, then nothing until the timeout", |stream| {
        stream.write_all(b"\0\0\0\x06N")
    });
}

#[test]
fn dribbles() {
    verdict("2", "only part of a frame", |stream| {
        stream.write_all(b"\0\x10\0\0")?;
        loop {
            std::thread::sleep(std::time::Duration::from_millis(20));
            stream.write_all(b"x")?;
        }
    });
}

#[test]
fn floods() {
    verdict("30", "not a frame of this protocol", |stream| flood(stream, b"\xff"));
    verdict("30", "wrong reply to", |stream| flood(stream, b"\0\0\0\x06N;"));
}

#[test]
fn is_not_there() {
    Folder::new().expect(&["check", "unix:absent"], 2, "cannot connect to unix:absent");
}
