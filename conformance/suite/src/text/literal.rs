//! Serialized values as a PHP programmer would write them.

use lockstep_php::{Key, Lexer, Scalar, Token};

use super::describe::describe;
use crate::namespace::Namespace;

/// Longer values read no better for being decoded.
const MAX_BYTES: usize = 2000;
const MAX_DEPTH: usize = 32;

/// The PHP literal for `bytes`, if they are exactly one value, and a short one.
pub fn php_literal(bytes: &[u8], namespace: &Namespace) -> Option<String> {
    let mut reader = Reader { lexer: Lexer::new(bytes), namespace };
    let literal = (bytes.len() <= MAX_BYTES).then(|| reader.value(0))??;
    (reader.lexer.offset() == bytes.len()).then_some(literal)
}

/// The call of a PHP client with these arguments, if each has a literal.
pub fn php_call<'a>(
    name: &str,
    arguments: impl IntoIterator<Item = &'a [u8]>,
    namespace: &Namespace,
) -> Option<String> {
    let literals = arguments.into_iter().map(|bytes| php_literal(bytes, namespace));
    Some(format!("{name}({})", literals.collect::<Option<Vec<String>>>()?.join(", ")))
}

struct Reader<'a> {
    lexer: Lexer<'a>,
    namespace: &'a Namespace,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Option<String> {
        let name = |bytes| describe(bytes, self.namespace);
        Some(match self.lexer.token().ok().filter(|_| depth < MAX_DEPTH)? {
            Token::Scalar(Scalar::Null) => "null".to_owned(),
            Token::Scalar(Scalar::Bool(flag)) => flag.to_string(),
            Token::Scalar(Scalar::Int(int)) => int.to_string(),
            Token::Scalar(Scalar::Float(float)) => format!("{float:?}").to_uppercase(),
            Token::Scalar(Scalar::String(bytes)) => self.string(&bytes),
            Token::Array(count) => format!("[{}]", self.entries(count, depth)?),
            Token::Object { class, count } => {
                format!("{} {{{}}}", name(class), self.entries(count, depth)?)
            }
            Token::Custom { class, body } => format!("{}({})", name(class), self.string(body)),
            Token::Enum(case) => name(case).replacen(':', "::", 1),
            Token::SameObject(slot) => format!("(the object in slot {slot})"),
            Token::Reference(slot) => format!("&(slot {slot})"),
        })
    }

    fn entries(&mut self, count: u64, depth: usize) -> Option<String> {
        let (mut entries, mut is_list) = (Vec::new(), true);
        for index in 0..count {
            let key = self.lexer.key().ok()?;
            is_list &= key == Key::Int(index as i64);
            let key = match key {
                Key::Int(int) => int.to_string(),
                Key::String(bytes) => self.string(&bytes),
            };
            entries.push((key, self.value(depth + 1)?));
        }
        self.lexer.close().ok()?;
        let entry = |(key, value)| if is_list { value } else { format!("{key} => {value}") };
        Some(entries.into_iter().map(entry).collect::<Vec<String>>().join(", "))
    }

    fn string(&self, bytes: &[u8]) -> String {
        format!("'{}'", describe(bytes, self.namespace).replace('\'', "\\'"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Scope;

    #[test]
    fn values_read_as_in_php() {
        let namespace = &Namespace::fresh();
        for (text, literal) in [
            ("a:3:{i:0;N;i:1;b:0;i:2;d:2;}", Some("[null, false, 2.0]")),
            (r#"a:2:{i:1;<key k>s:1:"'";R:2;}"#, Some(r"[1 => '<prefix>k', '\'' => &(slot 2)]")),
            (
                r#"O:1:"A":1:{s:4:"<x 00>*<x 00>b";E:3:"S:H";}"#,
                Some("A {'<x 00>*<x 00>b' => S::H}"),
            ),
            ("i:1;i:2;", None),
            ("a:9999999999:{", None),
            ("the connection closed", None),
        ] {
            let bytes = Scope { namespace, round: None }.expand(text).unwrap();
            assert_eq!(php_literal(&bytes, namespace).as_deref(), literal, "{text}");
        }
    }
}
