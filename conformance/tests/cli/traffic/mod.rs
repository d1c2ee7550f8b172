mod proxy;
mod recorder;
mod replay;
mod shadow;
mod undisturbed;

use std::time::Duration;

use lockstep::wire::link::Link;
use lockstep::wire::script::{Event, encoded};
use lockstep_server::BackgroundServer;
use lockstep_wire::{Framing, encode, frame};
use recorder::Recorder;

use crate::Folder;

const TIMEOUT: Duration = Duration::from_secs(30);

fn server() -> (BackgroundServer, String) {
    let server = BackgroundServer::start().unwrap();
    let address = server.address().to_string();
    (server, address)
}

impl Folder {
    fn record(&self, arguments: &[&str]) -> Recorder {
        Recorder::start(self.0.path(), arguments)
    }
}

/// One of an application's connections.
struct Client(Link);

impl Client {
    fn new(address: &str) -> Self {
        Client::framed(address, Framing::V1)
    }

    fn framed(address: &str, framing: Framing) -> Self {
        Client(Link::connect_framed(&address.parse().unwrap(), TIMEOUT, framing, None).unwrap())
    }

    /// Sends `get KEY`, `cas KEY MD5 VALUE` and so on. Anything else is a payload.
    fn send(&mut self, request: &str) {
        let string = |text: &str| format!("s:{}:\"{text}\";", text.len()).into_bytes();
        let payload = encoded(|out| match request.split(' ').collect::<Vec<&str>>()[..] {
            ["get", key] => encode::get(&string(key), out),
            ["delete", key] => encode::delete(&string(key), out),
            ["set", key, value] => encode::set(&string(key), value.as_bytes(), out),
            ["add", key, value] => encode::add(&string(key), value.as_bytes(), out),
            ["increment", key, step] => encode::increment(&string(key), step.as_bytes(), out),
            ["cas", key, md5, value] => {
                encode::cas(&string(key), &string(md5), value.as_bytes(), out)
            }
            _ => out.extend(request.bytes()),
        });
        self.0.send(&encoded(|out| frame::write(&payload, out)), TIMEOUT).unwrap();
    }

    fn reply(&mut self) -> String {
        match self.0.next_event(TIMEOUT) {
            Event::Reply(reply) => String::from_utf8(reply).unwrap(),
            other => format!("{other:?}"),
        }
    }

    fn call(&mut self, request: &str) -> String {
        self.send(request);
        self.reply()
    }
}
