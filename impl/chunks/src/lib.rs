//! Large values on FoundationDB, stored in the `FDBCK1` format of fdb-php.
//!
//! [`Database`] runs each call in transactions of its own. The functions [`get`], [`get_snapshot`],
//! [`set`] and [`delete`] work inside a transaction of the caller's. Both run on any [`Engine`]:
//! [`Memory`], or a real cluster with the feature `fdb`.
//!
//! ```
//! use lockstep_chunks::{Database, Memory, Mode};
//!
//! # #[tokio::main] async fn main() -> Result<(), lockstep_chunks::Error> {
//! let database = Database::new(Memory::new());
//! let video = vec![7; 12_000_000];
//! database.set(b"video", &video, Mode::Swap).await?;
//! assert_eq!(database.get(b"video").await?, Some(video));
//! assert_eq!(database.get(b"audio").await?, None);
//! # Ok(()) }
//! ```

mod database;
mod engine;
mod error;
mod faults;
#[cfg(feature = "fdb")]
pub mod fdb;
mod layout;
pub mod limits;
mod memory;
mod occupancy;
mod read;
mod retry;
mod staged;
mod sweep;
mod write;

pub use database::{Database, Mode, Options};
pub use engine::{Engine, EngineError, Isolation, Page, Row, Transaction, read_range};
pub use error::{Corruption, Error, InvalidArgument};
pub use faults::Faulty;
pub use memory::Memory;
pub use read::{Reading, get, get_at_most, get_snapshot};
pub use retry::{Attempts, OnUnknown};
pub use staged::Staged;
pub use sweep::Swept;
pub use write::{Write, delete, delete_unchecked, fence, set};
