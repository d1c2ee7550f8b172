//! Read, change and `cas`, until no other writer gets in between.

use std::convert::Infallible;
use std::time::Duration;

use crate::{Client, Error, FromPhp, ToKey, ToPhp};

const LONGEST_PAUSE: Duration = Duration::from_millis(64);

impl Client {
    /// Replaces the value of `key` with what `change` makes of it, atomically, and returns the new
    /// value. `change` gets `None` for a missing key, and runs again if another writer was faster.
    ///
    /// The comparison is with the very bytes that the server returned, so it holds however `T`
    /// would write them. The new value is only what `T` holds: to keep classes, references and
    /// fields that you do not know of, use [`Value`](crate::Value).
    ///
    /// Only a lost race is tried again, after a short random pause, and at most
    /// [`update_attempts`](crate::Options::update_attempts) times. Any error ends the call.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = lockstep_server::BackgroundServer::start()?;
    /// # let client = lockstep_client::Client::new(server.address())?;
    /// let join = |online: Option<Vec<u32>>| [online.unwrap_or_default(), vec![7]].concat();
    /// assert_eq!(client.update("online", join).await?, [7]);
    /// # Ok(()) }
    /// ```
    pub async fn update<T: FromPhp + ToPhp>(
        &self,
        key: impl ToKey,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T, Error> {
        let Ok(new) = self.try_update(key, |old| Ok::<_, Infallible>(change(old))).await?;
        Ok(new)
    }

    /// Like [`update`](Self::update), but an `Err` from `change` is passed on, and nothing is stored.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = lockstep_server::BackgroundServer::start()?;
    /// # let client = lockstep_client::Client::new(server.address())?;
    /// client.set("seats", &1).await?;
    /// let book = |seats: Option<u32>| seats.unwrap_or(0).checked_sub(1).ok_or("sold out");
    /// assert_eq!(client.try_update("seats", book).await?, Ok(0));
    /// assert_eq!(client.try_update("seats", book).await?, Err("sold out"));
    /// # Ok(()) }
    /// ```
    pub async fn try_update<T: FromPhp + ToPhp, E>(
        &self,
        key: impl ToKey,
        mut change: impl FnMut(Option<T>) -> Result<T, E>,
    ) -> Result<Result<T, E>, Error> {
        let attempts = self.options.update_attempts;
        let mut pause = Duration::from_millis(1);
        for attempt in 0..attempts {
            if attempt >= 2 {
                tokio::time::sleep(pause.mul_f32(fastrand::f32())).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            let old = self.fetch(key.to_key()).await?;
            let decoded = old.as_ref().map(T::from_php).transpose().map_err(Error::Decode)?;
            let new = match change(decoded) {
                Ok(new) => new,
                Err(declined) => return Ok(Err(declined)),
            };
            let is_stored = match &old {
                Some(old) => self.cas(&key, old, &new).await?,
                // Some forks of the server never let a `cas` match a missing key.
                None => self.add(&key, &new).await?,
            };
            if is_stored {
                return Ok(Ok(new));
            }
        }
        Err(Error::Contended { attempts })
    }
}
