//! What a frame asks for.

use lockstep_php::{Document, Kind, Scalar, ValueRef};

use crate::commands::{Command, NULL};
use crate::frame::PING;

/// The meaning of one frame.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    /// Ignored, with no reply.
    Ping,
    /// A command on a key. An integer key stands as its decimal text, which no string key can equal.
    #[allow(missing_docs, reason = "described above")]
    Command { key: Vec<u8>, command: Command },
    /// Answered with this payload; then the connection closes.
    Refused(Vec<u8>),
    /// Cannot be carried out. The connection closes with no reply.
    Failed,
}

/// Reads the payload of a frame.
pub fn interpret(payload: &[u8]) -> Request {
    if payload == PING {
        return Request::Ping;
    }
    let refuse = |message: &[u8]| Request::Refused(Scalar::string(message).serialize());
    let document = Document::parse(payload).ok();
    let fields = document.as_ref().and_then(|document| as_array(document.root()));
    let field =
        |name: &str| fields?.field(name).filter(|value| value.scalar() != Some(&Scalar::Null));
    let (Some(cmd), Some(key)) = (field("cmd"), field("key")) else {
        return refuse(b"bad request");
    };

    let name = match cmd.kind() {
        // PHP compares loosely, and true equals the first command that it tries.
        Kind::Scalar(Scalar::Bool(true)) => b"get".into(),
        Kind::Scalar(other) => other.to_text(),
        Kind::Array => b"Array".into(),
        Kind::Object(_) | Kind::Opaque => return Request::Failed,
    };
    let value = || field("value").map_or(Some(NULL.to_vec()), |value| value.serialize().ok());
    let step =
        field("step").map_or(Some(&Scalar::Null), ValueRef::scalar).and_then(Scalar::operand);
    let md5 = match field("md5").and_then(ValueRef::scalar) {
        Some(Scalar::String(digest)) => Some(digest.to_vec()),
        _ => None,
    };
    let command = match &*name {
        b"get" => Some(Command::Get),
        b"set" => value().map(|value| Command::Set { value }),
        b"add" => value().map(|value| Command::Add { value }),
        b"increment" => Some(Command::Increment { step }),
        b"cas" => value().map(|value| Command::Cas { md5, value }),
        b"delete" => Some(Command::Delete),
        _ => return refuse(&[b"bad cmd ", &*name].concat()),
    };
    match (key.scalar(), command) {
        (Some(key), Some(command)) => {
            Request::Command { key: key.to_key().into_bytes().into_owned(), command }
        }
        _ => Request::Failed,
    }
}

/// An `ArrayObject` can be indexed too. It keeps its array in entry 1.
fn as_array<'d, 'a>(envelope: ValueRef<'d, 'a>) -> Option<ValueRef<'d, 'a>> {
    match envelope.kind() {
        Kind::Array => Some(envelope),
        Kind::Object(class) if class.eq_ignore_ascii_case(b"ArrayObject") => envelope.field("1"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn envelope(name: &str) -> String {
        format!(r#"a:2:{{s:3:"cmd";s:{}:"{name}";s:3:"key";i:1;}}"#, name.len())
    }

    #[test]
    fn a_command_has_the_name_that_it_was_sent_under() {
        for name in ["get", "set", "add", "increment", "cas", "delete"] {
            let request = interpret(envelope(name).as_bytes());
            assert!(matches!(request, Request::Command { command, .. } if command.name() == name));
        }
    }

    /// The vectors allow a server to refuse both, so they do not hold the model to the originals here.
    #[test]
    fn of_all_objects_only_an_array_object_is_an_envelope() {
        let wrapped = |class: &str| {
            let text = format!(r#"O:11:"{class}":2:{{i:0;i:0;i:1;{}}}"#, envelope("get"));
            interpret(text.as_bytes())
        };
        assert_eq!(wrapped("ArrayObject"), interpret(envelope("get").as_bytes()));
        assert!(matches!(wrapped("OtherObject"), Request::Refused(_)));
    }
}
