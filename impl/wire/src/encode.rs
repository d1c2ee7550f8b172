//! Request payloads, byte for byte as the stock PHP clients write them.
//!
//! Every argument is serialized text. References in a value must be numbered for its place in the
//! request: from [`VALUE_SLOT`], or from [`CAS_VALUE_SLOT`].

/// The slot that the value takes in `set` and `add`.
pub const VALUE_SLOT: u64 = 4;
/// The slot that the value takes in `cas`.
pub const CAS_VALUE_SLOT: u64 = 5;

pub(crate) const GET: &[u8] = br#"a:2:{s:3:"cmd";s:3:"get";s:3:"key";"#;
pub(crate) const DELETE: &[u8] = br#"a:2:{s:3:"cmd";s:6:"delete";s:3:"key";"#;
pub(crate) const SET: &[u8] = br#"a:3:{s:3:"cmd";s:3:"set";s:3:"key";"#;
pub(crate) const ADD: &[u8] = br#"a:3:{s:3:"cmd";s:3:"add";s:3:"key";"#;
pub(crate) const INCREMENT: &[u8] = br#"a:3:{s:3:"cmd";s:9:"increment";s:3:"key";"#;
pub(crate) const CAS: &[u8] = br#"a:4:{s:3:"cmd";s:3:"cas";s:3:"md5";"#;
pub(crate) const KEY: &[u8] = br#"s:3:"key";"#;
pub(crate) const VALUE: &[u8] = br#"s:5:"value";"#;
pub(crate) const STEP: &[u8] = br#"s:4:"step";"#;

fn envelope(parts: &[&[u8]], out: &mut Vec<u8>) {
    out.reserve(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    for part in parts {
        out.extend_from_slice(part);
    }
    out.push(b'}');
}

/// Appends a `get`.
pub fn get(key: &[u8], out: &mut Vec<u8>) {
    envelope(&[GET, key], out);
}

/// Appends a `delete`.
pub fn delete(key: &[u8], out: &mut Vec<u8>) {
    envelope(&[DELETE, key], out);
}

/// Appends a `set`.
pub fn set(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    envelope(&[SET, key, VALUE, value], out);
}

/// Appends an `add`.
pub fn add(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    envelope(&[ADD, key, VALUE, value], out);
}

/// Appends an `increment`.
pub fn increment(key: &[u8], step: &[u8], out: &mut Vec<u8>) {
    envelope(&[INCREMENT, key, STEP, step], out);
}

/// Appends a `cas`. `md5` is a serialized string too: `s:32:"…";`.
pub fn cas(key: &[u8], md5: &[u8], value: &[u8], out: &mut Vec<u8>) {
    envelope(&[CAS, md5, KEY, key, VALUE, value], out);
}
