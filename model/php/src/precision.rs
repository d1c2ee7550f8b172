//! What `serialize` writes under `serialize_precision=17`, PHP's default until 7.1.

use crate::{Lexer, Scalar, Token, float};

/// Canonical `text` with its floats in 17 digits, unless that changes nothing.
///
/// ```
/// assert_eq!(lockstep_php::with_17_digits(b"d:0.1;").unwrap(), b"d:0.10000000000000001;");
/// assert_eq!(lockstep_php::with_17_digits(b"d:0.5;"), None);
/// ```
pub fn with_17_digits(text: &[u8]) -> Option<Vec<u8>> {
    let has_float = text.starts_with(b"d")
        || !text.starts_with(b"s") && memchr::memmem::find(text, b";d:").is_some();
    let (mut out, mut copied, mut lexer) = (Vec::new(), 0, has_float.then(|| Lexer::new(text))?);
    while let start = lexer.offset()
        && start < text.len()
    {
        if text[start] == b'}' {
            lexer.close().ok()?;
        } else if let Token::Scalar(Scalar::Float(value)) = lexer.token().ok()? {
            out.extend_from_slice(&text[copied..start + b"d:".len()]);
            float::write_17_digits(value, &mut out);
            copied = lexer.offset() - b";".len();
        }
    }
    out.extend_from_slice(&text[copied..]);
    (out != text).then_some(out)
}
