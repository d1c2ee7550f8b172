//! A socket's address, as PHP's streams and Lockstep's commands name it.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

/// Where a server listens: `HOST:PORT` or `unix:PATH`. PHP's `tcp://` and `unix://` are read too.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Address {
    /// `HOST:PORT`, not yet resolved.
    Tcp(String),
    /// The path of a unix socket.
    Unix(PathBuf),
}

/// Text that is not an [`Address`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address: write HOST:PORT or unix:PATH")]
pub struct AddressError(String);

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(given: &str) -> Result<Self, AddressError> {
        let text = given.trim();
        let address = if let Some(path) = text.strip_prefix("unix:") {
            let path = path.trim_prefix("//");
            (!path.is_empty()).then(|| Address::Unix(path.into()))
        } else {
            let text = text.trim_prefix("tcp://");
            let is_valid = |(host, port): (&str, &str)| {
                !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
            };
            text.rsplit_once(':').is_some_and(is_valid).then(|| Address::Tcp(text.to_owned()))
        };
        address.ok_or_else(|| AddressError(given.to_owned()))
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Address::Tcp(address.to_string())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(address) => out.write_str(address),
            Address::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_kinds_as_people_type_them() {
        for (given, shown) in [
            (" localhost:80\n", "localhost:80"),
            ("tcp://[::1]:8008", "[::1]:8008"),
            ("unix:///run/a", "unix:/run/a"),
            ("unix:a", "unix:a"),
        ] {
            assert_eq!(given.parse::<Address>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn rejects_what_is_neither() {
        for given in ["", "8008", ":8008", "host:", "host:65536", "unix:", "http://host:80"] {
            assert_eq!(given.parse::<Address>(), Err(AddressError(given.to_owned())));
        }
    }
}
