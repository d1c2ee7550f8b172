//! The fixed replies.

use lockstep_php::{Lexer, Scalar, Token};

/// A missing key.
pub const NULL: &[u8] = b"N;";
/// A write that took effect.
pub const TRUE: &[u8] = b"b:1;";
/// An `add`, `increment` or `cas` that did not.
pub const FALSE: &[u8] = b"b:0;";
/// The string that refuses a request with no `cmd` or `key`.
pub const BAD_REQUEST: &[u8] = b"bad request";
/// How the string starts that refuses an unknown command. The command follows.
pub const BAD_COMMAND: &[u8] = b"bad cmd ";

/// Whether `payload` has the words of a refusal. A stored string may have them too.
pub fn is_refusal(payload: &[u8]) -> bool {
    payload.starts_with(b"s:")
        && matches!(Lexer::new(payload).token(), Ok(Token::Scalar(Scalar::String(text)))
            if *text == *BAD_REQUEST || text.starts_with(BAD_COMMAND))
}
