//! What happened in a case, on both sides of the client, as the turns of a failure.

use super::protocol::{Answer, Call};
use crate::namespace::Namespace;
use crate::run::{Role, Shown, Turn};
use crate::server::print::Printer;
use crate::text::php_call;

/// Bytes are described only once there is a failure to show.
#[derive(Debug)]
pub(super) enum Entry {
    Call(Call),
    Answer(Answer),
    Request {
        connection: usize,
        payload: Vec<u8>,
    },
    /// What the server did, and the bytes that it did it with.
    Server {
        connection: usize,
        deed: String,
        bytes: Vec<u8>,
    },
}

pub(super) fn show_answer(answer: &Answer, namespace: &Namespace) -> Shown {
    match answer {
        Answer::Value(value) => Shown::bytes(value, namespace).after("value"),
        other => Shown::cut(other.line(), None),
    }
}

impl Entry {
    pub fn turn(&self, namespace: &Namespace) -> Turn {
        match self {
            Entry::Call(Call { name, arguments }) => {
                let texts =
                    Vec::from_iter(arguments.iter().map(|it| Shown::bytes(it, namespace).text));
                let php = php_call(name, arguments.iter().map(Vec::as_slice), namespace);
                Turn(Role::Request, Shown { text: format!("call {name} {}", texts.join(" ")), php })
            }
            Entry::Answer(answer) => {
                Turn(Role::Reply, show_answer(answer, namespace).after("result:"))
            }
            Entry::Request { connection, payload } => {
                let request = Printer::new(namespace).request(payload);
                Turn(Role::Event, request.after(&format!("connection {connection}: client sends")))
            }
            Entry::Server { connection, deed, bytes } => {
                let bytes = Shown::bytes(bytes, namespace);
                Turn(Role::Event, bytes.after(&format!("connection {connection}: {deed}")))
            }
        }
    }
}
