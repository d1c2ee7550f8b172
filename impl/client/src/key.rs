use lockstep_php::Key;

/// What can name a stored value: text, bytes or an integer. As in PHP, `"5"` and `5` are one key.
pub trait ToKey {
    /// The key as PHP would have it.
    fn to_key(&self) -> Key<'_>;
}

impl<T: ToKey + ?Sized> ToKey for &T {
    fn to_key(&self) -> Key<'_> {
        T::to_key(self)
    }
}

impl ToKey for [u8] {
    fn to_key(&self) -> Key<'_> {
        Key::String(self.into())
    }
}

impl<const N: usize> ToKey for [u8; N] {
    fn to_key(&self) -> Key<'_> {
        self[..].to_key()
    }
}

impl ToKey for Key<'_> {
    fn to_key(&self) -> Key<'_> {
        match self {
            Key::Int(int) => Key::Int(*int),
            Key::String(bytes) => Key::String((**bytes).into()),
        }
    }
}

macro_rules! text_keys {
    ($($text:ty),*) => {$(
        impl ToKey for $text {
            fn to_key(&self) -> Key<'_> {
                AsRef::<[u8]>::as_ref(self).to_key()
            }
        }
    )*};
}

macro_rules! integer_keys {
    ($($int:ty),*) => {$(
        impl ToKey for $int {
            /// Beyond PHP's integers, the digits are a string.
            fn to_key(&self) -> Key<'_> {
                let digits = |_| Key::String(self.to_string().into_bytes().into());
                i64::try_from(*self).map_or_else(digits, Key::Int)
            }
        }
    )*};
}

text_keys!(str, String, Vec<u8>);
integer_keys!(i32, i64, u32, u64, usize);
