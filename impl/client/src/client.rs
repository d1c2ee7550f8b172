use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use lockstep_php::{Key, Number, Scalar};
use lockstep_wire::encode::{self, CAS_VALUE_SLOT, VALUE_SLOT};
use lockstep_wire::frame::HEADER_BYTES;
use lockstep_wire::reply;
use md5::{Digest, Md5};

use crate::connection::{Connection, Expects, number_in};
use crate::{Error, FromPhp, Options, Raw, ToKey, ToPhp};

/// Room for a key or a small value, so that most need one allocation.
const SMALL: usize = 128;

/// A handle to one server, or to several that share the keys between them.
///
/// Clones are cheap and share one connection to each server. Calls that are made at the same time
/// are pipelined. A connection opens on first use, on the tokio runtime of that call, opens again
/// when it is lost, and closes with the last clone.
#[derive(Debug, Clone)]
pub struct Client {
    shards: Arc<[Connection]>,
    pub(crate) options: Options,
}

impl Client {
    /// A client of the server at `HOST:PORT` or `unix:PATH`. It does not connect yet.
    pub fn new(address: impl Display) -> Result<Self, Error> {
        Self::sharded([address])
    }

    /// A client of several servers. It finds each key where a PHP client does that was given the
    /// same addresses in the same order.
    pub fn sharded(addresses: impl IntoIterator<Item = impl Display>) -> Result<Self, Error> {
        Self::with_options(addresses, Options::default())
    }

    /// A client of one server or several, with other settings.
    pub fn with_options(
        addresses: impl IntoIterator<Item = impl Display>,
        options: Options,
    ) -> Result<Self, Error> {
        let connect = |address| Connection::new(address, options);
        let shards = addresses.into_iter().map(|address| address.to_string().parse().map(connect));
        let shards: Arc<[_]> = shards.collect::<Result<_, _>>()?;
        if shards.is_empty() { Err(Error::NoAddress) } else { Ok(Self { shards, options }) }
    }

    /// The value of `key`. The protocol does not tell a stored null from a missing key.
    pub async fn get<T: FromPhp>(&self, key: impl ToKey) -> Result<Option<T>, Error> {
        self.fetch(key.to_key()).await?.map(|raw| raw.decode().map_err(Error::Decode)).transpose()
    }

    /// Whether `key` holds anything but null. Like PHP's `isset`, it fetches the value.
    pub async fn exists(&self, key: impl ToKey) -> Result<bool, Error> {
        Ok(self.fetch(key.to_key()).await?.is_some())
    }

    /// Stores `value`.
    pub async fn set(&self, key: impl ToKey, value: &(impl ToPhp + ?Sized)) -> Result<(), Error> {
        let request = Request::new(&key, |key, out| encode::set(key, b"", out));
        self.call_with(request, Some((value, VALUE_SLOT)), Expects::True).await.map(drop)
    }

    /// Stores `value` unless `key` exists, and says whether it did.
    pub async fn add(&self, key: impl ToKey, value: &(impl ToPhp + ?Sized)) -> Result<bool, Error> {
        let request = Request::new(&key, |key, out| encode::add(key, b"", out));
        Ok(self.call_with(request, Some((value, VALUE_SLOT)), Expects::Flag).await? == reply::TRUE)
    }

    /// Adds `step` and returns the sum, or `None` if `key` is missing, which it then stays.
    ///
    /// As in PHP, a value that is not numeric counts as 0, and a sum that overflows is a float.
    pub async fn increment(
        &self,
        key: impl ToKey,
        step: impl Into<Number>,
    ) -> Result<Option<Number>, Error> {
        let step = Scalar::from(step.into()).serialize();
        let request = Request::new(&key, |key, out| encode::increment(key, &step, out));
        Ok(number_in(&self.call(request, Expects::NumberOrFalse).await?))
    }

    /// Stores `new` if `key` holds `old`, and says whether it did. `&()` stands for a missing key.
    ///
    /// The server compares serialized text, so the order of keys counts, and `1` is not `1.0`. Pass
    /// the [`Raw`] that [`get`](Self::get) returned, or use [`update`](Self::update).
    ///
    /// ```
    /// # use lockstep_client::{Client, Raw};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = lockstep_server::BackgroundServer::start()?;
    /// # let client = Client::new(server.address())?;
    /// client.set("state", "open").await?;
    /// let seen: Option<Raw> = client.get("state").await?;
    /// let seen = seen.ok_or("missing")?;
    /// assert!(client.cas("state", &seen, "closed").await?);
    /// assert!(!client.cas("state", &seen, "closed twice").await?);
    /// # Ok(()) }
    /// ```
    pub async fn cas(
        &self,
        key: impl ToKey,
        old: &(impl ToPhp + ?Sized),
        new: &(impl ToPhp + ?Sized),
    ) -> Result<bool, Error> {
        let digest = hex::encode(Md5::digest(Raw::encode(old).map_err(Error::Encode)?.as_bytes()));
        let digest = Scalar::string(digest.as_bytes()).serialize();
        let request = Request::new(&key, |key, out| encode::cas(key, &digest, b"", out));
        Ok(self.call_with(request, Some((new, CAS_VALUE_SLOT)), Expects::Flag).await?
            == reply::TRUE)
    }

    /// Removes `key`, whether or not it exists.
    pub async fn delete(&self, key: impl ToKey) -> Result<(), Error> {
        self.call(Request::new(&key, encode::delete), Expects::True).await.map(drop)
    }

    pub(crate) async fn fetch(&self, key: Key<'_>) -> Result<Option<Raw>, Error> {
        let payload = self.call(Request::new(&key, encode::get), Expects::Value).await?;
        Ok((payload != reply::NULL).then(|| Raw::unchecked(payload)))
    }

    async fn call(&self, request: Request<'_>, expects: Expects) -> Result<Bytes, Error> {
        self.call_with(request, None::<(&(), u64)>, expects).await
    }

    /// `value`, with its slot, is written where the envelope left it out, just before the closing
    /// brace, so that a large one is not copied again.
    async fn call_with(
        &self,
        Request { key, mut frame }: Request<'_>,
        value: Option<(&(impl ToPhp + ?Sized), u64)>,
        expects: Expects,
    ) -> Result<Bytes, Error> {
        let make = || {
            if let Some((value, slot)) = value {
                let closing = frame.pop();
                value.write_php(slot, &mut frame).map_err(Error::Encode)?;
                frame.extend(closing);
            }
            let (size, limit) = (frame.len(), self.options.max_request_size);
            if size > limit {
                return Err(Error::RequestTooLarge { size, limit });
            }
            frame[..HEADER_BYTES]
                .copy_from_slice(&self.options.framing.header(size - HEADER_BYTES));
            Ok(frame)
        };
        let shard = match self.shards.len() {
            1 => 0,
            count => crc32fast::hash(&key.into_bytes()) as usize % count,
        };
        self.shards[shard].call(make, value.is_some(), expects).await
    }
}

struct Request<'k> {
    key: Key<'k>,
    /// The header is filled in last.
    frame: Vec<u8>,
}

impl<'k> Request<'k> {
    fn new(key: &'k impl ToKey, envelope: impl FnOnce(&[u8], &mut Vec<u8>)) -> Self {
        let (key, mut serialized_key) = (key.to_key(), Vec::with_capacity(SMALL));
        key.write(&mut serialized_key);
        let mut frame = Vec::with_capacity(2 * SMALL);
        frame.resize(HEADER_BYTES, 0);
        envelope(&serialized_key, &mut frame);
        Self { key, frame }
    }
}
