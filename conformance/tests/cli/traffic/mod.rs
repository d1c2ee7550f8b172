mod proxy;
mod recorder;
mod replay;
mod shadow;
mod undisturbed;

use std::time::Duration;

use lockstep_model::frame::frame;
use lockstep_model::stock::{self, string};
use lockstep_server::BackgroundServer;
use lockstep_suite::target::{Endpoint, Event, Link};
use lockstep_wire::Framing;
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
        let (address, framing) = (&address.parse().unwrap(), framing.to_string().parse().unwrap());
        Client(Endpoint { address, framing, guard: None }.connect(TIMEOUT).unwrap())
    }

    /// Sends `get KEY`, `cas KEY MD5 VALUE` and so on. Anything else is a payload.
    fn send(&mut self, request: &str) {
        let payload = match request.split(' ').collect::<Vec<&str>>()[..] {
            ["get", key] => stock::get(&string(key)),
            ["delete", key] => stock::delete(&string(key)),
            ["set", key, value] => stock::set(&string(key), value.as_bytes()),
            ["add", key, value] => stock::add(&string(key), value.as_bytes()),
            ["increment", key, step] => stock::increment(&string(key), step.as_bytes()),
            ["cas", key, md5, value] => stock::cas(&string(key), md5.as_bytes(), value.as_bytes()),
            _ => request.into(),
        };
        self.0.send(&frame(&payload), TIMEOUT).unwrap();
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
