//! The situations that one key or one value makes.

use lockstep_php::{Lexer, Number, Scalar, Token};

/// Takes the name of a situation.
pub type Note<'n> = &'n mut dyn FnMut(&str);

pub(super) fn when(holds: bool, situation: &str, note: Note<'_>) {
    if holds {
        note(situation);
    }
}

const KEYWORDS: [&str; 9] =
    ["null", "none", "nil", "undefined", "true", "false", "nan", "infinity", "array"];

/// The tokens of serialized text, keys among them, up to its end or its first error.
pub fn tokens(text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || {
        while text.get(lexer.offset()) == Some(&b'}') {
            lexer.close().ok()?;
        }
        lexer.token().ok()
    })
}

/// What a stored value is, in each way that a command could care about.
pub(super) fn kinds_of(stored: &[u8], note: Note<'_>) {
    const FALSY: [&[u8]; 6] = [b"b:0;", b"i:0;", b"d:0;", b"s:0:\"\";", b"s:1:\"0\";", b"a:0:{}"];
    when(FALSY.contains(&stored), "falsy", note);
    when(stored.len() > 1_000_000, "huge", note);
    note(match tokens(stored).next() {
        Some(Token::Scalar(Scalar::Null)) => "missing",
        Some(Token::Scalar(Scalar::Bool(true))) => "true",
        Some(Token::Scalar(Scalar::Bool(false))) => "false",
        Some(Token::Scalar(Scalar::Int(_))) => "integer",
        Some(Token::Scalar(Scalar::Float(_))) => "float",
        Some(Token::Scalar(text)) if text.numeric().is_some() => "numeric-string",
        Some(Token::Scalar(_)) => "string",
        Some(Token::Array(0)) => "empty-array",
        Some(Token::Array(_)) => "array",
        _ => "object",
    });
}

/// `text` is how the request spells the key, if it is a stock one.
pub fn of_key(key: &[u8], text: Option<&[u8]>, note: Note<'_>) {
    // The run's prefix ends with its second colon.
    let own = key.splitn(3, |byte| *byte == b':').nth(2);
    let (name, has) = (own.unwrap_or(key), |is: fn(&u8) -> bool| key.iter().any(is));
    when(own.is_none(), "key-without-prefix", note);
    when(text.is_some_and(|text| !b"is".contains(&text[0])), "coerced-key", note);
    when(Scalar::string(key).operand().is_some() && own.is_none(), "key-like-a-number", note);
    when(key.len() > 128, "long-key", note);
    when(key.contains(&0), "key-with-nul", note);
    when(has(u8::is_ascii_uppercase), "key-with-upper-case", note);
    when(has(u8::is_ascii_whitespace), "key-with-white-space", note);
    when(name.iter().any(u8::is_ascii_punctuation), "key-with-punctuation", note);
    when(str::from_utf8(key).is_err(), "binary-key", note);
    when(text.is_some_and(|text| text[0] == b'i'), "integer-key", note);
    of_bytes(key, note);
}

fn of_bytes(bytes: &[u8], note: Note<'_>) {
    if !bytes.is_ascii() {
        note(if str::from_utf8(bytes).is_ok() { "multibyte-text" } else { "binary-text" });
    }
}

pub fn of_value(value: &[u8], note: Note<'_>) {
    for (bytes, name) in [
        (100, "100-bytes"),
        (1000, "1-kb"),
        (4000, "4-kb"),
        (16_000, "16-kb"),
        (65_000, "65-kb"),
        (1_000_000, "1-mb"),
        (4_000_000, "4-mb"),
    ] {
        if value.len() > bytes {
            note(&format!("value-over-{name}"));
        }
    }
    when(value.ends_with(&[b'}'; 32]), "deep-value", note);
    when(matches!(value, [b'a', .., b'}']) && has_unordered_keys(value), "unordered-array", note);
    // A value's first thousand tokens tell enough.
    for token in tokens(value).take(1000) {
        match token {
            Token::Scalar(Scalar::Int(int)) => of_number(Number::Int(int), note),
            Token::Scalar(Scalar::Float(float)) => of_number(Number::Float(float), note),
            Token::Scalar(Scalar::String(bytes)) => {
                let start = &bytes[..bytes.len().min(64)];
                when(memchr::memmem::find(&bytes, b"\r\n").is_some(), "string-with-crlf", note);
                let is_keyword =
                    KEYWORDS.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(&bytes));
                when(is_keyword, "string-like-a-keyword", note);
                when(start.iter().any(u8::is_ascii_control), "string-with-control-byte", note);
                when(start.iter().any(|it| b"\";{}\\".contains(it)), "string-like-syntax", note);
                let words = [&b"ping"[..], b"bad "];
                when(
                    words.iter().any(|word| bytes.starts_with(word)),
                    "string-like-protocol",
                    note,
                );
                of_bytes(&bytes, note);
            }
            Token::Scalar(_) => {}
            Token::Array(count) => note(if count > 1000 { "wide-array" } else { "array" }),
            Token::Object { .. } | Token::Custom { .. } | Token::Enum(_) => note("object"),
            Token::SameObject(_) | Token::Reference(_) => note("reference"),
        }
    }
}

/// Whether any array in `value` has an integer key after a greater one.
fn has_unordered_keys(value: &[u8]) -> bool {
    // For each open container: how many keys and values are left, and its last integer key.
    let mut open: Vec<(u64, i64)> = Vec::new();
    for token in tokens(value) {
        while open.pop_if(|(left, _)| *left == 0).is_some() {}
        if let Some((left, last)) = open.last_mut() {
            if let (0, Token::Scalar(Scalar::Int(key))) = (*left % 2, &token)
                && std::mem::replace(last, *key) > *key
            {
                return true;
            }
            *left -= 1;
        }
        if let Token::Array(count) | Token::Object { count, .. } = token {
            open.push((count.saturating_mul(2), i64::MIN));
        }
    }
    false
}

fn of_number(number: Number, note: Note<'_>) {
    match number {
        Number::Int(int) => {
            when(i32::try_from(int).is_err(), "integer-over-32-bits", note);
            when(int.unsigned_abs() > 1 << 53, "integer-over-53-bits", note);
        }
        Number::Float(float) => {
            let in_digits = |digits: usize| format!("{float:.0$e}", digits - 1);
            note("float");
            when(
                !float.is_finite() || float == 0.0 && float.is_sign_negative(),
                "special-float",
                note,
            );
            when(float.fract() == 0.0, "whole-float", note);
            when(float != 0.0 && !(1e-4..1e15).contains(&float.abs()), "float-with-exponent", note);
            when(
                float.is_finite() && in_digits(14).parse() != Ok(float),
                "float-over-14-digits",
                note,
            );
            when(float.is_finite() && !in_digits(17).contains("0e"), "inexact-float", note);
        }
    }
}

pub(super) fn of_sum(stored: &[u8], step: Option<Number>, sum: &[u8], note: Note<'_>) {
    let is_integer_step = matches!(step, Some(Number::Int(_)));
    when(step == Some(Number::Int(0)), "zero-step", note);
    when(sum[2] == b'-', "negative-sum", note);
    when(stored[0] == b'i' && is_integer_step && sum[0] == b'd', "overflow", note);
    let mut note_sum =
        |name: &str| [name, &format!("sum-is-{name}")].into_iter().for_each(&mut *note);
    of_value(sum, &mut note_sum);
}
