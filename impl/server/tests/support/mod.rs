//! A client in raw bytes.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use lockstep_wire::{encode, frame};
use md5::{Digest, Md5};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

pub fn framed(request: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::write_with(&mut bytes, request);
    bytes
}

pub fn key(number: usize) -> Vec<u8> {
    format!("s:12:\"key:{number:08}\";").into()
}

pub fn string(length: usize) -> Vec<u8> {
    format!("s:{length}:\"{}\";", &"abcdefg".repeat(length / 7 + 1)[..length]).into()
}

pub fn get(number: usize) -> Vec<u8> {
    framed(|out| encode::get(&key(number), out))
}

pub fn set(number: usize, value: &[u8]) -> Vec<u8> {
    framed(|out| encode::set(&key(number), value, out))
}

pub fn cas(number: usize, old: &[u8], new: &[u8]) -> Vec<u8> {
    let md5 = format!("s:32:\"{}\";", hex::encode(Md5::digest(old)));
    framed(|out| encode::cas(&key(number), md5.as_bytes(), new, out))
}

pub fn increment(number: usize, step: &[u8]) -> Vec<u8> {
    framed(|out| encode::increment(&key(number), step, out))
}

pub fn delete(number: usize) -> Vec<u8> {
    framed(|out| encode::delete(&key(number), out))
}

/// The next reply, or `None` if the connection closes instead.
pub fn reply(stream: &mut impl Read) -> Option<Vec<u8>> {
    let mut header = [0; 4];
    if let Err(error) = stream.read_exact(&mut header) {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "no reply in time");
        return None;
    }
    let mut payload = vec![0; u32::from_be_bytes(header) as usize - 4];
    stream.read_exact(&mut payload).unwrap();
    Some(payload)
}

pub fn call(stream: &mut (impl Read + Write), bytes: &[u8]) -> Option<Vec<u8>> {
    stream.write_all(bytes).ok()?;
    reply(stream)
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}
