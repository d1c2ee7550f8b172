//! How the command line names a container: what follows `image:`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// The official image.
pub const DEFAULT_FDB_IMAGE: &str = "foundationdb/foundationdb:7.3.78";
/// Where a server listens inside its container, unless told otherwise.
pub const DEFAULT_PORT: u16 = 8008;

/// A FoundationDB cluster: `[IMAGE][,processes=1|3]`.
#[derive(Debug, Clone, PartialEq)]
pub struct ClusterSpec {
    /// Any image with `fdbserver`, `fdbcli` and `sleep` on its path.
    pub image: String,
    /// One, or three with double redundancy.
    pub processes: usize,
}

/// A server: `IMAGE`, then what it is.
#[derive(Debug, Clone, PartialEq)]
pub struct ImageSpec {
    /// The image.
    pub image: String,
    /// How to start it.
    pub role: Role,
}

/// What an image is started as.
#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    /// `[,port=N]`: as it is, serving on that port.
    Serves(u16),
    /// `,localzet=AUTOLOADER` or `,globaldata=AUTOLOADER`: PHP, with that installation mounted.
    Php(&'static str, PathBuf),
    /// `,fdb[=IMAGE][,processes=3]`: `lockstep-server`, on a cluster of its own.
    OnCluster(ClusterSpec),
}

impl FromStr for ClusterSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (image, processes) = match text.split_once(',') {
            None => (text, 1),
            Some((image, "processes=1")) => (image, 1),
            Some((image, "processes=3")) => (image, 3),
            Some((_, other)) => {
                return Err(format!("expected processes=1 or processes=3, found {other:?}"));
            }
        };
        Ok(Self {
            image: if image.is_empty() { DEFAULT_FDB_IMAGE } else { image }.to_owned(),
            processes,
        })
    }
}

impl FromStr for ImageSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (image, option) = text.split_once(',').unwrap_or((text, ""));
        let (name, value) = option.split_at(option.find(['=', ',']).unwrap_or(option.len()));
        let role = match (name, value.trim_prefix('=')) {
            _ if image.is_empty() => return Err("the image has no name".to_owned()),
            ("", "") => Role::Serves(DEFAULT_PORT),
            ("port", port) => {
                Role::Serves(port.parse().map_err(|_| format!("{port:?} is not a port"))?)
            }
            ("localzet", path) if !path.is_empty() => Role::Php("localzet", path.into()),
            ("globaldata", path) if !path.is_empty() => Role::Php("globaldata", path.into()),
            ("fdb", cluster) => Role::OnCluster(cluster.parse()?),
            _ => {
                return Err(format!(
                    "expected port=N, localzet=AUTOLOADER, globaldata=AUTOLOADER or fdb, found {option:?}"
                ));
            }
        };
        Ok(Self { image: image.to_owned(), role })
    }
}

impl fmt::Display for ClusterSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{},processes={}", self.image, self.processes)
    }
}

impl fmt::Display for ImageSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.image)?;
        match &self.role {
            Role::Serves(DEFAULT_PORT) => Ok(()),
            Role::Serves(port) => write!(out, ",port={port}"),
            Role::Php(product, autoloader) => write!(out, ",{product}={}", autoloader.display()),
            Role::OnCluster(cluster) => write!(out, ",fdb={cluster}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_back_from_its_spelling() {
        for (text, spelled) in [
            ("a:1", "a:1"),
            ("a,port=9", "a,port=9"),
            ("php:8,localzet=a,b=c/autoload.php", "php:8,localzet=a,b=c/autoload.php"),
            ("a,fdb", "a,fdb=foundationdb/foundationdb:7.3.78,processes=1"),
            ("a,fdb,processes=3", "a,fdb=foundationdb/foundationdb:7.3.78,processes=3"),
            ("a,fdb=b:1", "a,fdb=b:1,processes=1"),
        ] {
            let spec: ImageSpec = text.parse().unwrap();
            assert_eq!((spec.to_string(), spelled.parse()), (spelled.to_owned(), Ok(spec)));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "no name"),
            ("a,port=x", "not a port"),
            ("a,localzet", "AUTOLOADER"),
            ("a,fdb,processes=2", "processes=3"),
        ] {
            assert!(text.parse::<ImageSpec>().unwrap_err().contains(cause), "{text}");
        }
    }
}
