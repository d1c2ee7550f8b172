use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use lockstep_php::{Document, Scanner};

use super::{FromPhp, ToPhp, ValueError};

/// A serialized value, byte for byte as the server sent it.
///
/// It loses nothing: references, cycles and any depth survive being read and stored again, and it
/// is the exact old value for [`Client::cas`](crate::Client::cas).
///
/// ```
/// use lockstep_client::Raw;
///
/// let raw = Raw::encode(&("a", 1.5))?;
/// assert_eq!(raw.as_bytes(), br#"a:2:{i:0;s:1:"a";i:1;d:1.5;}"#);
/// assert_eq!(raw.decode::<(String, f64)>()?, ("a".into(), 1.5));
/// # Ok::<(), lockstep_client::ValueError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Raw(Bytes);

impl Raw {
    /// Takes what PHP's `serialize` returned, and refuses anything but one whole value.
    pub fn new(bytes: impl Into<Bytes>) -> Result<Self, ValueError> {
        let raw = Self(bytes.into());
        raw.check().map(|()| raw)
    }

    /// Serializes `value`.
    pub fn encode(value: &(impl ToPhp + ?Sized)) -> Result<Self, ValueError> {
        let mut bytes = Vec::new();
        value.write_php(1, &mut bytes)?;
        Ok(Self(bytes.into()))
    }

    /// Converts the value.
    pub fn decode<T: FromPhp>(&self) -> Result<T, ValueError> {
        T::from_php(self)
    }

    /// The serialized text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The value as a graph, for walking references without expanding them.
    pub fn document(&self) -> Result<Document<'_>, ValueError> {
        let document = Document::parse(&self.0)?;
        match document.trailing_bytes().len() {
            0 => Ok(document),
            count => Err(ValueError::new(format_args!("{count} bytes follow the value"))),
        }
    }

    pub(super) fn check(&self) -> Result<(), ValueError> {
        if scanned(&self.0, 1).is_some() { Ok(()) } else { self.document().map(drop) }
    }

    /// Every conversion checks the text, so a reply need not be parsed twice.
    pub(crate) fn unchecked(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

/// `text` numbered from `first_slot`, if a scan shows it to be one canonical value.
pub(super) fn scanned(text: &[u8], first_slot: u64) -> Option<Cow<'_, [u8]>> {
    let (moved, length) = Scanner::default().renumber(text, 1, first_slot)?;
    (length == text.len()).then_some(moved)
}

impl ToPhp for Raw {
    fn write_php(&self, first_slot: u64, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match if first_slot == 1 { Some(self.0[..].into()) } else { scanned(&self.0, first_slot) } {
            Some(text) => out.extend_from_slice(&text),
            None => self.document()?.root().write(first_slot, out)?,
        }
        Ok(())
    }
}

impl FromPhp for Raw {
    fn from_php(raw: &Raw) -> Result<Self, ValueError> {
        // A short reply that is kept must not keep the whole read buffer alive.
        const SHORT: usize = 16 << 10;
        Self::new(if raw.0.len() < SHORT { Bytes::copy_from_slice(&raw.0) } else { raw.0.clone() })
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Raw({})", self.0.escape_ascii())
    }
}
