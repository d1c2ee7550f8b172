//! The mistakes that ports commonly make, and how each shows.

use lockstep_php::{Document, Scalar, Token};

use super::situations::tokens;

pub const IN_CHARACTERS: &str =
    "This looks like a string's length taken in characters. Every length counts bytes.";

/// The mistake behind failures whose cause is `situation`.
pub(super) fn of_situation(situation: &str) -> Option<&'static str> {
    Some(match situation {
        "multibyte-text" => IN_CHARACTERS,
        "binary-text" => {
            "This looks like bytes decoded as UTF-8. Keys and strings may hold any bytes."
        }
        "cas-on-respelled-value" => {
            "This looks like a digest of the bytes as they were sent. It is taken over what `get` would reply."
        }
        "command-on-stored-null" | "set-to-null" => {
            "This looks like a null that counts as present. To every command, a key that holds null is missing."
        }
        "increment-on-missing" => {
            "Unlike in Redis, an `increment` of a missing key replies false and creates nothing."
        }
        "frame-in-pieces" => {
            "This looks like a short read. One read may return any part of a frame, so read until all of it is there."
        }
        "pipeline" => {
            "This looks like one request handled for each read. A read may hold many frames, and all need replies."
        }
        "unordered-array" => {
            "This looks like a sorted map. An array keeps the order of its entries."
        }
        _ if situation.ends_with("-on-falsy") => {
            "This looks like a test for truth in place of one for null. False, 0, \"\" and [] all exist."
        }
        _ => return None,
    })
}

/// The mistake behind the reply `came`, where `due` was right.
pub fn of_reply(due: &[u8], came: &[u8]) -> Option<&'static str> {
    let is_in_characters = |token: Token<'_>| {
        let Token::Scalar(Scalar::String(bytes)) = token else { return false };
        str::from_utf8(&bytes).is_ok_and(|text| {
            let miscounted = format!("s:{}:\"{text}\";", text.chars().count());
            !text.is_ascii() && memchr::memmem::find(came, miscounted.as_bytes()).is_some()
        })
    };
    if tokens(due).take(100).any(is_in_characters) {
        return Some(IN_CHARACTERS);
    }
    let floats = |text| {
        tokens(text).filter_map(|token| match token {
            Token::Scalar(Scalar::Float(float)) if float.is_finite() => Some(float),
            _ => None,
        })
    };
    let rounded = |float: f64, digits: usize| format!("{float:.0$e}", digits - 1);
    if let Some((due, came)) = floats(due).zip(floats(came)).find(|(due, came)| due != came) {
        let is_rounded = (6..=16).any(|digits| rounded(due, digits).parse() == Ok(came));
        return is_rounded.then_some(
            "This looks like a float cut to 14 digits or so, as PHP's `echo` prints it. `serialize` writes as many as the number needs.",
        );
    }
    let canonical = Document::parse(came).ok().and_then(|value| value.root().serialize().ok());
    (canonical.as_deref() == Some(due)).then_some(())?;
    let digits = String::from_utf8_lossy(came).replace('.', "");
    let is_in_17_digits = |float: f64| {
        let long = rounded(float.abs(), 17).replace('.', "");
        !long[..17].ends_with('0') && digits.contains(&long[..17])
    };
    Some(if floats(due).any(is_in_17_digits) {
        "The floats have 17 digits, as under serialize_precision=17 in php.ini. The protocol has -1, PHP's default, and `cas` works only if client and server agree."
    } else {
        "The value is right, but not in canonical text. A reply is spelled as PHP's `serialize` would, not as it was sent, nor as another language prints floats."
    })
}
